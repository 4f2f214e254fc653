"""What every source of pictures offers."""

from collections import deque
from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.errors import UserError

USUAL_RATE = Fraction(30)
MAX_SIDE, MAX_PIXELS = 8192, 8192 * 4320  # 8K, either way up
MAX_SOUNDS = 500  # that wait to be taken: some ten seconds. The oldest are dropped, and become silence


@dataclass(frozen=True)
class Picture:
    rgb: NDArray[np.uint8]  # upright, with square pixels, rows first
    t_ns: int  # when it was captured


@dataclass(frozen=True)
class Sound:
    samples: NDArray[np.int16]  # of the shape (count,) for mono, and (count, 2) for left and right
    rate: int
    t_ns: int  # of the first sample

    @property
    def is_stereo(self) -> bool:
        return self.samples.ndim == 2


class CameraLostError(Exception):
    """A live camera stopped giving pictures. It may come back."""


class Camera(Protocol):
    name: str
    rate: Fraction  # frames a second, as the source declares it
    is_live: bool  # a file can wait for a slow reader; a live camera cannot

    def read(self) -> Picture | None:
        """Waits for the next picture. None at the end of a file."""

    def close(self) -> None: ...


@runtime_checkable
class Hearing(Protocol):
    """A camera that may have sound too."""

    has_sound: bool
    is_stereo: bool

    def take_sounds(self) -> list[Sound]:
        """What has come since the last call, on the pictures' clock."""


def drained(sounds: deque[Sound]) -> list[Sound]:
    """Empties the queue, even while another thread adds to it."""
    return [sounds.popleft() for _ in range(len(sounds))]


def check_size(name: str, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise UserError(
            f"{name}: its {width}x{height} pictures are larger than 8K ({MAX_SIDE}x4320). Use a smaller size."
        )


def plausible_rate(*declared: Fraction | float | None) -> Fraction:
    """The first believable rate. Drivers and containers report 0, -1 or their time base when they do not know."""
    for rate in declared:
        if rate and 1 <= rate <= 240:
            return Fraction(rate).limit_denominator(1001)
    return USUAL_RATE
