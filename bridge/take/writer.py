"""Writes a take on a thread of its own. It drops nothing, and its failure costs the video nothing."""

import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path

import av

from nreal_observer.bridge.outputs.files import cannot_write
from nreal_observer.bridge.take.camera_writer import CameraWriter
from nreal_observer.bridge.take.folder import LOG, Manifest, start_folder
from nreal_observer.bridge.take.log import framed
from nreal_observer.bridge.take.records import Record
from nreal_observer.calibration.errors import UserError
from nreal_observer.devices.cameras.camera import Picture, Sound
from nreal_observer.devices.phone.packets import Video

MAX_JOBS = 4000
MAX_PICTURES = 4  # a kill loses these too
FLUSH_EVERY_JOBS = 50

Job = Callable[[], object]


class TakeWriter:
    """May be called from any thread. When a queue is full, the caller waits."""

    def __init__(self, folder: Path, manifest: Manifest, warn: Callable[[str], None]) -> None:
        start_folder(folder, manifest)
        self.folder = folder
        self._warn = warn
        self._log = (folder / LOG).open("xb")
        self._has_failed = False
        self._cameras = {
            number: CameraWriter(folder, number, camera.has_sound, self._append)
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
        self._do(lambda: self._log.writelines(map(framed, records)))

    def add_phone_frame(self, camera: int, header: Video, payload: bytes) -> None:
        self._do(partial(self._cameras[camera].add_phone_frame, header, payload))

    def add_picture(self, camera: int, picture: Picture, rate: Fraction, file: tuple[Path, int] | None = None) -> None:
        """`file` is where it came from, with the time of that file's first picture."""
        writer, clean = self._cameras[camera], replace(picture, rgb=picture.rgb.copy())
        self._room_for_pictures.acquire()
        self._do(partial(writer.copy_file, *file, clean, rate) if file else partial(writer.add_picture, clean, rate))
        self._jobs.put(self._room_for_pictures.release)

    def add_sound(self, camera: int, sound: Sound) -> None:
        self._do(partial(self._cameras[camera].add_sound, sound))

    def keep_aside(self, what: str, write: Job) -> None:
        """For files that may take long to copy, such as models, and that the take can do without."""

        def run() -> None:
            try:
                write()
            except Exception as error:  # a pool would keep it to itself
                reason = error if isinstance(error, UserError) else cannot_write(self.folder, error)
                self._warn(f"The take lacks its {what}. {reason}")

        self._copier.submit(run)

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join()
        self._copier.shutdown()

    def _append(self, record: Record) -> None:
        self._log.write(framed(record))

    def _do(self, job: Job) -> None:
        self._jobs.put(partial(self._attempt, job))

    def _attempt(self, job: Job) -> None:
        try:
            if not self._has_failed:
                job()
        except Exception as error:  # whatever it is, the queue must keep moving
            self._has_failed = True
            self._warn(f"The take ends here, and what it has so far is kept. {cannot_write(self.folder, error)}")

    def _run(self) -> None:
        unflushed = 0
        while (job := self._jobs.get()) is not None:
            job()
            unflushed += 1
            if self._jobs.empty() or unflushed >= FLUSH_EVERY_JOBS:
                self._attempt(self._log.flush)
                unflushed = 0
        for closer in (*(camera.close for camera in self._cameras.values()), self._log.close):
            self._attempt(closer)
            with suppress(OSError, av.FFmpegError):  # after a failure, they must be closed all the same
                closer()
