"""Encodes an MP4 on a thread of its own, beside the drawing of the next picture."""

import queue
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av

from nreal_observer.bridge.outputs.mp4 import Mp4Writer
from nreal_observer.bridge.reports import Recorded
from nreal_observer.calibration.errors import cannot_write
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import Picture, Sound

# A kill loses the pictures that wait, so they are few.
QUEUE_S, QUEUE_PICTURES = Fraction(1, 5), 6
MAX_WAITING_SOUNDS = 30_000  # over five minutes, which is the longest that a video waits for a phone


class _Hold(NamedTuple):
    until_ns: int
    stand_in: Picture | None


class Recorder:
    """Any thread may call it. It drops no picture: when too many wait, the caller waits. Sound never waits."""

    def __init__(
        self,
        path: Path,
        rate: Fraction,
        has_sound: bool = False,
        best: bool = False,
        start_ns: int | None = None,
        is_stereo: bool = False,
        warn: Callable[[str], None] = print,
    ) -> None:
        """The video starts at `start_ns`, or else with the first picture."""
        self._best = best
        self._has_sound = has_sound
        self._is_stereo = is_stereo
        self._warn = warn
        self._path = path
        self._rate = rate
        self._start_ns = start_ns
        self._writer: Mp4Writer | None = None
        self._sounds: deque[Sound] = deque(maxlen=MAX_WAITING_SOUNDS)  # that are ahead of the pictures
        self._failure: Exception | None = None
        self._is_finished = False
        self._jobs: queue.SimpleQueue[Picture | Sound | _Hold | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(max(min(int(QUEUE_S * rate), QUEUE_PICTURES), 1))
        self._thread = threading.Thread(target=self._run, name="recorder")
        self._thread.start()

    @property
    def seconds(self) -> float:
        return self._writer.seconds if self._writer else 0.0

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    def add(self, piece: Picture | Sound) -> None:
        """A picture is not copied, so leave it as it is."""
        if self._is_finished:
            return
        if isinstance(piece, Picture):
            self._room.acquire()
        self._jobs.put(piece)
        self._raise_failure()

    def hold_until(self, t_ns: int, stand_in: Picture | None = None) -> None:
        """Repeats the last picture up to this time. If there has been none, the video starts with `stand_in`."""
        self._jobs.put(_Hold(t_ns, stand_in))

    def hold_through(self, t_ns: int, stand_in: Picture) -> None:
        """Like `hold_until`, but the frame at this time is included."""
        self.hold_until(t_ns + round(SECOND / self._rate), stand_in)

    def finish(self) -> Recorded:
        self._is_finished = True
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

    def _do(self, job: Picture | Sound | _Hold) -> None:
        if isinstance(job, Sound):
            self._sounds.append(job)
        elif isinstance(job, Picture):
            self._hold(writer := self._writer or self._open(job), job.t_ns)
            writer.write(job.rgb, job.t_ns)
        elif self._writer:
            self._hold(self._writer, job.until_ns)
        elif job.stand_in:
            self._hold(self._open(job.stand_in), job.until_ns)
        self._write_due_sounds()

    def _open(self, first: Picture) -> Mp4Writer:
        first = first if self._start_ns is None else replace(first, t_ns=self._start_ns)
        self._writer = Mp4Writer(
            self._path, self._rate, first, self._has_sound, self._best, self._is_stereo, self._warn
        )
        return self._writer

    def _hold(self, writer: Mp4Writer, until_ns: int) -> None:
        """A long hold goes a second at a time, so that its sound lies beside its pictures in the file."""
        for t_ns in range(writer.end_ns + SECOND, until_ns, SECOND):
            writer.hold_until(t_ns)
            self._write_due_sounds()
        writer.hold_until(until_ns)

    def _write_due_sounds(self) -> None:
        while self._writer and self._sounds and self._sounds[0].t_ns < self._writer.end_ns:
            self._writer.write_sound(self._sounds.popleft())
