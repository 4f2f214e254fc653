"""Plays a video file at its own speed, as a camera."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.media.frames import MAX_SOUNDS, CameraFrame, Sound, drained
from nreal_observer.devices.media.video_file import VideoFile


class FileCamera:
    """Plays a file as though it were being filmed now, starting at the first `read`."""

    is_live = False

    def __init__(self, path: Path, warn: Callable[[str], None], from_ns: int = 0) -> None:
        self._warn = warn
        self._file = VideoFile(path)
        self._frames = self._file.pictures(from_ns)
        self._file_sounds = (sound for sound in self._file.sounds() if sound.t_ns >= from_ns)
        self._next_sound = next(self._file_sounds, None)
        self._sounds: deque[Sound] = deque(maxlen=MAX_SOUNDS)
        self._start_ns: int | None = None
        self.name = path.name
        self.rate = self._file.rate
        self.has_sound = self._next_sound is not None
        self.is_stereo = self._file.is_stereo

    def read(self) -> CameraFrame | None:
        frame = next(self._frames, None)
        if frame is None:
            if self._file.damage_warning:
                self._warn(self._file.damage_warning)
            return None
        if self._start_ns is None:
            self._start_ns = time.perf_counter_ns() - frame.t_ns
        while self._next_sound and self._next_sound.t_ns < frame.t_ns + SECOND / self.rate:
            self._sounds.append(replace(self._next_sound, t_ns=self._start_ns + self._next_sound.t_ns))
            self._next_sound = next(self._file_sounds, None)
        t_ns = self._start_ns + frame.t_ns
        time.sleep(max(t_ns - time.perf_counter_ns(), 0) / SECOND)
        return replace(frame, t_ns=t_ns)

    def drain_sounds(self) -> list[Sound]:
        """Removes and returns the sound up to the end of the last frame that was read."""
        return drained(self._sounds)

    def close(self) -> None:
        self._file.close()
