"""Encodes an MP4 on a thread of its own, so that the next frame can be drawn meanwhile."""

import logging
import queue
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nreal_observer.bridge.encoding.faststart import start_faststart
from nreal_observer.bridge.encoding.mp4 import Mp4Writer
from nreal_observer.bridge.encoding.result import Recorded
from nreal_observer.calibration.base.errors import UserError, cannot_write, internal_error
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.media.frames import CameraFrame, Sound

QUEUE_S, QUEUE_FRAMES = Fraction(1, 5), 6  # the queue is short, because a kill loses the frames in it
RENDER_QUEUE_FRAMES = 2  # a render can wait, and each 1080p frame with its layers takes some 15 MB
MAX_QUEUED_SOUNDS = 30_000  # over five minutes, which is the longest that a video waits for a phone

logger = logging.getLogger(__name__)


class _Hold(NamedTuple):
    until_ns: int
    stand_in: CameraFrame | None


class Recorder:
    """Queues frames and sound from any thread for an `Mp4Writer`.

    It drops no frame: when the queue is full, the caller waits. Adding sound never waits. After a failure, `add` and
    `finish` raise a UserError that gives the cause.
    """

    def __init__(
        self,
        path: Path,
        rate: Fraction,
        has_sound: bool = False,
        *,
        best: bool = False,
        start_ns: int | None = None,
        is_stereo: bool = False,
        warn: Callable[[str], None] = print,
    ) -> None:
        """The video starts at `start_ns`, or else with the first frame. `Mp4Writer` explains the rest."""
        self._new_writer = partial(
            Mp4Writer, path, rate, has_sound=has_sound, best=best, is_stereo=is_stereo, warn=warn
        )
        self._warn = warn
        self._path = path
        self._rate = rate
        self._start_ns = start_ns
        self._writer: Mp4Writer | None = None
        self._sounds: deque[Sound] = deque(maxlen=MAX_QUEUED_SOUNDS)  # sound that is ahead of the video
        self._failure: UserError | None = None
        self._is_finished = False
        self._jobs: queue.SimpleQueue[CameraFrame | Sound | _Hold | None] = queue.SimpleQueue()
        slots = min(int(QUEUE_S * rate), RENDER_QUEUE_FRAMES if best else QUEUE_FRAMES)
        self._free_slots = threading.Semaphore(max(slots, 1))
        self._thread = threading.Thread(target=self._run, name="recorder")
        self._thread.start()

    @property
    def seconds(self) -> float:
        return self._writer.seconds if self._writer else 0.0

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    def add(self, item: CameraFrame | Sound) -> None:
        """Queues a frame or a sound. A frame is not copied, so the caller must not change it."""
        if self._is_finished:
            return
        if isinstance(item, CameraFrame):
            self._free_slots.acquire()
        self._jobs.put(item)
        self._raise_failure()

    def hold_until(self, t_ns: int, stand_in: CameraFrame | None = None) -> None:
        """Repeats the last frame up to this time. If there has been none, the video starts with `stand_in`."""
        self._jobs.put(_Hold(t_ns, stand_in))

    def hold_through(self, t_ns: int, stand_in: CameraFrame) -> None:
        """Like `hold_until`, but the frame at this time is included."""
        self.hold_until(t_ns + round(SECOND / self._rate), stand_in)

    def finish(self) -> Recorded:
        """Writes all that is queued, and closes the file."""
        self._is_finished = True
        self._jobs.put(None)
        self._thread.join()
        self._raise_failure()
        if self._writer is None:
            return Recorded(self._path)
        return Recorded(self._path, self._writer.frames, self.seconds, self._writer.repeated, self._writer.skipped)

    def start_faststart(self) -> None:
        """Moves a finished live file's index to the front, in the background. Release the file's name first."""
        start_faststart(self._writer.paths if self._writer else [], self._warn)

    def _raise_failure(self) -> None:
        if self._failure:
            raise UserError(str(self._failure))  # a new one each time, as several threads may raise it at once

    def _run(self) -> None:
        while (job := self._jobs.get()) is not None:
            if isinstance(job, CameraFrame):
                self._free_slots.release()
            if not self._failure:
                self._attempt(partial(self._handle, job))
        if self._writer:
            self._attempt(self._writer.close)

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            logger.exception("Writing %s failed", self._path)
            if isinstance(error, OSError):
                self._failure = self._failure or cannot_write(self._path, error)
            else:
                self._failure = self._failure or internal_error(f"Writing {self._path}", error)

    def _handle(self, job: CameraFrame | Sound | _Hold) -> None:
        if isinstance(job, Sound):
            self._sounds.append(job)
        elif isinstance(job, CameraFrame):
            self._hold(writer := self._writer or self._open(job), job.t_ns)
            writer.write(job)
        elif self._writer:
            self._hold(self._writer, job.until_ns)
        elif job.stand_in:
            self._hold(self._open(job.stand_in), job.until_ns)
        self._write_due_sounds()

    def _open(self, first: CameraFrame) -> Mp4Writer:
        self._writer = self._new_writer(first if self._start_ns is None else replace(first, t_ns=self._start_ns))
        return self._writer

    def _hold(self, writer: Mp4Writer, until_ns: int) -> None:
        """Repeats frames a second at a time, so that the sound of a long gap is interleaved with them."""
        for t_ns in range(writer.end_ns + SECOND, until_ns, SECOND):
            writer.hold_until(t_ns)
            self._write_due_sounds()
        writer.hold_until(until_ns)

    def _write_due_sounds(self) -> None:
        while self._writer and self._sounds and self._sounds[0].t_ns < self._writer.end_ns:
            self._writer.write_sound(self._sounds.popleft())
