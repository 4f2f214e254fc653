"""Encodes on a thread of its own, beside the drawing of the next picture."""

import queue
import threading
from collections import deque
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av

from nreal_observer.bridge.outputs.files import cannot_write
from nreal_observer.bridge.outputs.mp4 import Mp4Writer
from nreal_observer.bridge.reports import Recorded
from nreal_observer.devices.cameras.camera import MAX_SOUNDS, Picture, Sound

# A kill loses the pictures that wait, so they are few.
QUEUE_S, QUEUE_PICTURES = Fraction(1, 5), 6
QUEUE_LENGTH = 64  # with the sounds


class Recorder:
    """It drops nothing: when its queue is full, the caller waits."""

    def __init__(self, path: Path, rate: Fraction, has_sound: bool = False, best: bool = False) -> None:
        self._best = best
        self._has_sound = has_sound
        self._path = path
        self._rate = rate
        self._writer: Mp4Writer | None = None
        self._early: deque[Sound] = deque(maxlen=MAX_SOUNDS)  # that came before the first picture
        self._failure: Exception | None = None
        self._jobs: queue.Queue[Picture | Sound | int | None] = queue.Queue(QUEUE_LENGTH)
        self._room = threading.Semaphore(max(min(int(QUEUE_S * rate), QUEUE_PICTURES), 1))
        self._thread = threading.Thread(target=self._run, name="recorder")
        self._thread.start()

    @property
    def seconds(self) -> float:
        return self._writer.seconds if self._writer else 0.0

    def add(self, piece: Picture | Sound) -> None:
        """A picture is not copied, so leave it as it is."""
        if isinstance(piece, Picture):
            self._room.acquire()
        self._jobs.put(piece)
        self._raise_failure()

    def hold_until(self, t_ns: int) -> None:
        """Repeats the last picture, so that the file keeps time while the camera is away."""
        self._jobs.put(t_ns)
        self._raise_failure()

    def finish(self) -> Recorded:
        self._jobs.put(None)
        self._thread.join()
        self._raise_failure()
        if self._writer is None:
            return Recorded(self._path)
        return Recorded(self._path, self._writer.frames, self.seconds, self._writer.repeated, self._writer.skipped)

    def _raise_failure(self) -> None:
        if isinstance(self._failure, OSError | av.FFmpegError):
            raise cannot_write(self._path, self._failure)
        if self._failure:
            raise self._failure

    def _run(self) -> None:
        while (job := self._jobs.get()) is not None:
            if isinstance(job, Picture):
                self._room.release()
            try:
                if not self._failure:
                    self._do(job)
            except Exception as error:
                self._failure = error
        if self._writer and self._failure:
            with suppress(OSError, av.FFmpegError):
                self._writer.close()
        elif self._writer:
            try:
                self._writer.close()
            except Exception as error:
                self._failure = error

    def _do(self, job: Picture | Sound | int) -> None:
        if isinstance(job, Picture):
            self._writer = self._writer or Mp4Writer(self._path, self._rate, job, self._has_sound, self._best)
            self._writer.write(job.rgb, job.t_ns)
            while self._early:
                self._writer.write_sound(self._early.popleft())
        elif isinstance(job, Sound):
            (self._writer.write_sound if self._writer else self._early.append)(job)
        elif self._writer and isinstance(job, int):
            self._writer.hold_until(job)
