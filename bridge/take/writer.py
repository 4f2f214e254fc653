"""Writes a take on a thread of its own. It drops nothing, and its failure costs the video nothing."""

import queue
import threading
import traceback
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path

import av

from nreal_observer.bridge.outputs.disk_sync import DiskSync
from nreal_observer.bridge.take.camera_writer import CameraWriter
from nreal_observer.bridge.take.checksums import checksums_of
from nreal_observer.bridge.take.folder import LOG, Manifest, start_folder
from nreal_observer.bridge.take.log import LogFramer
from nreal_observer.bridge.take.records import FilesStored, Record
from nreal_observer.calibration.errors import UserError, cannot_write
from nreal_observer.devices.cameras.camera import Picture, Sound
from nreal_observer.devices.phone.packets import Video

MAX_JOBS = 4000
MAX_PICTURES = 12  # a kill loses these too
FLUSH_EVERY_JOBS = 50

Job = Callable[[], object]


class TakeWriter:
    """Any thread may call it. When a queue is full, the caller waits. After `close`, calls are ignored."""

    def __init__(self, folder: Path, manifest: Manifest, warn: Callable[[str], None]) -> None:
        start_folder(folder, manifest)
        self.folder = folder
        self._warn = warn
        self._log = (folder / LOG).open("xb")
        self._sync = DiskSync(folder / LOG)
        self._has_failed = self._is_closed = False
        self._faults: set[type[Exception]] = set()
        self._framer = LogFramer()
        self._cameras = {
            number: CameraWriter(folder, number, camera.has_sound, self._append, camera.is_stereo)
            for number, camera in enumerate(manifest.cameras, 1)
        }
        self._jobs: queue.Queue[Job | None] = queue.Queue(MAX_JOBS)
        self._room_for_pictures = threading.Semaphore(MAX_PICTURES)
        self._copier = ThreadPoolExecutor(1, "take files")
        self._thread = threading.Thread(target=self._run, name="take")
        self._thread.start()

    def log(self, record: Record) -> None:
        self._do(partial(self._append, record))

    def log_all(self, records: Iterable[Record]) -> None:
        self._do(partial(self._append, *records))

    def add_phone_frame(self, camera: int, header: Video, payload: bytes) -> None:
        self._do(partial(self._cameras[camera].add_phone_frame, header, payload))

    def add_picture(self, camera: int, picture: Picture, rate: Fraction, file: tuple[Path, int] | None = None) -> None:
        """`file` is where it came from, with the time of that file's first picture."""
        if self._is_closed:
            return
        writer, clean = self._cameras[camera], replace(picture, rgb=picture.rgb.copy())
        self._room_for_pictures.acquire()
        self._do(partial(writer.copy_file, *file, clean, rate) if file else partial(writer.add_picture, clean, rate))
        self._jobs.put(self._room_for_pictures.release)

    def add_sound(self, camera: int, sound: Sound) -> None:
        self._do(partial(self._cameras[camera].add_sound, sound))

    def write_file(self, what: str, write: Job, is_checked: bool = True) -> None:
        """Writes a file that may take long, such as a model, without holding up the log and the video.

        The log gets a checksum of each file that `render` reads, which `is_checked` says this one is.
        """

        def run() -> None:
            try:
                write()
                if is_checked:
                    self.log(FilesStored(0, checksums_of(self.folder)))
            except Exception as error:  # a pool would keep it to itself
                self._warn(f"The take lacks its {what}. {self._explain(error)}")

        with suppress(RuntimeError):  # the take has been closed
            self._copier.submit(run)

    def close(self) -> None:
        self._copier.shutdown()
        self._is_closed = True
        self._jobs.put(None)
        self._thread.join()

    def _append(self, *records: Record) -> None:
        self._log.writelines(map(self._framer.frame, records))

    def _flush(self) -> None:
        self._log.flush()
        self._sync.check()

    def _do(self, job: Job) -> None:
        if not self._is_closed:
            self._jobs.put(partial(self._attempt, job))

    def _attempt(self, job: Job) -> None:
        try:
            if not self._has_failed:
                job()
        except (OSError, av.FFmpegError) as error:
            self._has_failed = True
            self._warn(f"The take ends here, and what it has so far is kept. {self._explain(error)}")
        except Exception as error:  # a fault in one record must not cost the rest of the take
            if type(error) not in self._faults:
                self._faults.add(type(error))
                self._warn(f"A piece of the take could not be stored, and the take goes on. {self._explain(error)}")

    def _explain(self, error: Exception) -> str:
        if isinstance(error, UserError):
            return str(error)
        if isinstance(error, OSError | av.FFmpegError):
            return str(cannot_write(self.folder, error))
        traceback.print_exception(error)
        return (
            f"This is a fault in nreal-observer ({type(error).__name__}: {error}). "
            "Please report it, with the details that the terminal shows."
        )

    def _run(self) -> None:
        unflushed = 0
        while (job := self._jobs.get()) is not None:
            job()
            unflushed += 1
            if self._jobs.empty() or unflushed >= FLUSH_EVERY_JOBS:
                self._attempt(self._flush)
                unflushed = 0
        self._attempt(lambda: self._log.write(self._framer.remaining()))
        for closer in (*(camera.close for camera in self._cameras.values()), self._log.close):
            self._attempt(closer)
            with suppress(OSError, av.FFmpegError):  # after a failure, they must be closed all the same
                closer()
        self._sync.close()
        self._attempt(self._sync.check)
