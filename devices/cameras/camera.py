"""What every source of pictures offers."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

USUAL_RATE = Fraction(30)


@dataclass(frozen=True)
class Picture:
    rgb: NDArray[np.uint8]  # upright, rows first
    t_ns: int  # when it was captured
    pixel_aspect: Fraction = Fraction(1)  # a pixel's width over its height


@dataclass(frozen=True)
class Sound:
    samples: NDArray[np.int16]  # mono
    rate: int
    t_ns: int  # of the first sample


class CameraLostError(Exception):
    """A live camera stopped giving pictures. It may come back."""


class Camera(Protocol):
    name: str
    rate: Fraction  # frames a second, as the source declares it
    is_live: bool  # a file can wait for a slow reader; a live camera cannot

    def read(self) -> Picture | None:
        """Waits for the next picture. None at the end of a file."""

    def close(self) -> None: ...


def plausible_rate(*declared: Fraction | float | None) -> Fraction:
    """The first believable rate. Drivers and containers report 0, -1 or their time base when they do not know."""
    for rate in declared:
        if rate and 1 <= rate <= 240:
            return Fraction(rate).limit_denominator(1001)
    return USUAL_RATE
