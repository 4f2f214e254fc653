"""Counts frames in SMPTE timecode, with or without dropped frame numbers."""

import math
import re
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from nreal_observer.devices.media.tracks import open_input


@dataclass(frozen=True)
class Timecode:
    """A frame's number since midnight. Drop-frame timecode skips some labels, so that it keeps up with the clock."""

    frames: int
    rate: Fraction
    is_drop_frame: bool = False

    @staticmethod
    def parse(text: str, rate: Fraction) -> "Timecode | None":
        """Reads HH:MM:SS:FF, in which drop-frame timecode has a semicolon before the frames."""
        if not (found := re.fullmatch(r"(\d\d):(\d\d):(\d\d)([:;.])(\d{1,3})", text)):
            return None
        zero = Timecode(0, rate, found[4] != ":" and rate.denominator == 1001 and round(rate) % 30 == 0)
        minutes = int(found[1]) * 60 + int(found[2])
        labels = (minutes * 60 + int(found[3])) * zero._per_second + int(found[5])
        return zero.later_by(labels - zero._dropped * (minutes - minutes // 10))

    def later_by(self, frames: int) -> "Timecode":
        per_day = 24 * 6 * (600 * self._per_second - 9 * self._dropped)
        return Timecode((self.frames + frames) % per_day, self.rate, self.is_drop_frame)

    @property
    def seconds(self) -> Fraction:
        return self.frames / self.rate

    def __str__(self) -> str:
        per_minute = 60 * self._per_second - self._dropped  # but every tenth minute has all of its labels
        tens, rest = divmod(self.frames, 10 * per_minute + self._dropped)
        labels = self.frames + self._dropped * (9 * tens + max(rest - self._dropped, 0) // per_minute)
        seconds, frame = divmod(labels, self._per_second)
        separator = ";" if self.is_drop_frame else ":"
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{separator}{frame:02}"

    @property
    def _per_second(self) -> int:
        return math.floor(self.rate + Fraction(1, 2))

    @property
    def _dropped(self) -> int:
        return self._per_second // 15 if self.is_drop_frame else 0


def timecode_of(path: Path, rate: Fraction) -> Timecode:
    """Returns the timecode of a video's first frame. It is zero if the file has none, as an editor shows it."""
    with closing(open_input(str(path.absolute()))) as container:
        tags = [*(track.metadata for track in container.streams), container.metadata]
    texts = (text for one in tags for name, text in one.items() if name.lower() == "timecode")
    return next(filter(None, (Timecode.parse(text, rate) for text in texts)), Timecode(0, rate))
