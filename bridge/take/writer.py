"""Writes a take on a thread of its own. It drops nothing, and its failure does not affect the live video."""

import logging
import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import count
from pathlib import Path

import av
import numpy as np

from nreal_observer.bridge.storage.disk_sync import DiskSync
from nreal_observer.bridge.take.app_streams import AppStreamWriter
from nreal_observer.bridge.take.camera_writer import CameraWriter
from nreal_observer.bridge.take.checksums import FileChecksums
from nreal_observer.bridge.take.folder import LOG, Manifest, start_folder
from nreal_observer.bridge.take.log import LogFramer
from nreal_observer.bridge.take.records import AppStream, FilesStored, Record
from nreal_observer.calibration.base.errors import UserError, cannot_write, internal_error
from nreal_observer.devices.app_view.layers import LayerHistory, StreamItem
from nreal_observer.devices.media.frames import CameraFrame, Sound
from nreal_observer.devices.phone.packets import Video

logger = logging.getLogger(__name__)

MAX_JOBS = 4000
MAX_RAW_FRAMES = 12  # that wait to be encoded. They are large, and a kill loses them
FLUSH_EVERY_JOBS = 50

Job = Callable[[], object]


class TakeWriter:
    """Writes one take's log, videos and files.

    Any thread may call it. When a queue is full, the caller waits. After `close`, calls are ignored.
    """

    def __init__(self, folder: Path, manifest: Manifest, warn: Callable[[str], None]) -> None:
        start_folder(folder, manifest)
        self.folder = folder
        self._warn = warn
        self._log = (folder / LOG).open("xb")
        self._sync = DiskSync(folder / LOG)
        self._has_failed = self._is_closed = False
        self._reported_errors: set[type[Exception]] = set()
        self._framer = LogFramer()
        self._checksums = FileChecksums(folder)
        self._cameras = {
            number: CameraWriter(folder, number, camera, self._append)
            for number, camera in enumerate(manifest.cameras, 1)
        }
        self._apps: dict[int, AppStreamWriter] = {}  # by sender
        self._app_numbers = count(1)
        self._jobs: queue.Queue[Job | None] = queue.Queue(MAX_JOBS)
        self._room_for_frames = threading.Semaphore(MAX_RAW_FRAMES)
        self._copier = ThreadPoolExecutor(1, "take files")
        self._thread = threading.Thread(target=self._run, name="take")
        self._thread.start()
        logger.info("Writing the take %s", folder)

    def log(self, record: Record) -> None:
        self._submit(partial(self._append, record))

    def log_all(self, records: Iterable[Record]) -> None:
        self._submit(partial(self._append, *records))

    def add_phone_frame(self, camera: int, header: Video, payload: bytes) -> None:
        self._submit(partial(self._cameras[camera].add_phone_frame, header, payload))

    def add_frame(self, camera: int, frame: CameraFrame, rate: Fraction, file: tuple[Path, int] | None = None) -> None:
        """Stores a decoded frame. If it was played from a file, `file` gives the path and its first frame's time."""
        if self._is_closed:
            return
        is_drawn_on = isinstance(frame.pixels, np.ndarray) and not frame.jpeg
        writer, clean = self._cameras[camera], replace(frame, pixels=frame.rgb.copy() if is_drawn_on else frame.pixels)
        self._room_for_frames.acquire()
        self._submit(partial(writer.copy_file, *file, clean, rate) if file else partial(writer.add_frame, clean, rate))
        self._jobs.put(self._room_for_frames.release)

    def add_sound(self, camera: int, sound: Sound) -> None:
        self._submit(partial(self._cameras[camera].add_sound, sound))

    def add_app_item(self, source: LayerHistory, item: StreamItem, zero_ns: int) -> None:
        """Stores a picture, a header or a sound of an app. `zero_ns` is a time before all the sound that is needed."""

        def add() -> None:
            if source.sender not in self._apps:
                stream = AppStream(zero_ns, next(self._app_numbers), source.sender, source.headset, source.kind)
                self._apps[source.sender] = AppStreamWriter(self.folder, stream)
                self._append(stream)
            self._apps[source.sender].add(item)

        self._submit(add)

    def end_app(self, sender: int) -> None:
        """Closes the files of a sender that has left."""
        self._submit(partial(self._end_app, sender))

    def write_file(self, what: str, write: Job, is_checked: bool = True) -> None:
        """Runs `write` on a second thread, so that a large file does not hold up the log and the video.

        `what` names the file in a warning. `is_checked` means that `render` reads it, so the log gets its checksum.
        """

        def run() -> None:
            try:
                write()
                if is_checked and (checksums := self._checksums.of_new_files()):
                    self.log(FilesStored(0, checksums))
            except Exception as error:  # the executor would not report it
                self._warn(f"The take lacks its {what}. {self._explain(error)}")

        with suppress(RuntimeError):  # the take has been closed
            self._copier.submit(run)

    def close(self) -> None:
        self._copier.shutdown()
        self._is_closed = True
        self._jobs.put(None)
        self._thread.join()
        logger.info("Closed the take %s%s", self.folder, ", which ended early" if self._has_failed else "")

    def _append(self, *records: Record) -> None:
        self._log.writelines(map(self._framer.frame, records))

    def _end_app(self, sender: int) -> None:
        if writer := self._apps.pop(sender, None):
            self._append(writer.close())

    def _flush(self) -> None:
        self._log.flush()
        self._sync.check()

    def _submit(self, job: Job) -> None:
        if not self._is_closed:
            self._jobs.put(partial(self._attempt, job))

    def _attempt(self, job: Job, *, even_after_failure: bool = False) -> None:
        """Runs a job, and reports its error. After an error of the disk or of FFmpeg, later jobs are skipped."""
        try:
            if even_after_failure or not self._has_failed:
                job()
        except (OSError, av.FFmpegError) as error:
            if not self._has_failed:
                self._has_failed = True
                self._warn(f"The take ends here, and what it has so far is kept. {self._explain(error)}")
        except Exception as error:  # a fault in one record must not cost the rest of the take
            if type(error) not in self._reported_errors:
                self._reported_errors.add(type(error))
                self._warn(f"A piece of the take could not be stored, and the take goes on. {self._explain(error)}")

    def _explain(self, error: Exception) -> str:
        """Logs an error with its traceback, and returns the words for the user."""
        logger.error("Writing the take %s failed", self.folder, exc_info=error)
        if isinstance(error, UserError):
            return str(error)
        if isinstance(error, OSError):  # this includes those of FFmpeg's errors that come from the disk
            return str(cannot_write(self.folder, error))
        return str(internal_error("Writing it", error))

    def _run(self) -> None:
        unflushed = 0
        while (job := self._jobs.get()) is not None:
            job()
            unflushed += 1
            if self._jobs.empty() or unflushed >= FLUSH_EVERY_JOBS:
                self._attempt(self._flush)
                unflushed = 0
        for sender in list(self._apps):
            self._attempt(partial(self._end_app, sender), even_after_failure=True)
        self._attempt(lambda: self._log.write(self._framer.remaining()))
        for close in (*(camera.close for camera in self._cameras.values()), self._log.close, self._sync.close):
            self._attempt(close, even_after_failure=True)
        self._attempt(self._sync.check)
