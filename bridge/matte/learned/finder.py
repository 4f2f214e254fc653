"""The interface through which the matte gets the models' outlines, live or in a render."""

from typing import Protocol

from nreal_observer.bridge.matte.learned.hints import Hints
from nreal_observer.bridge.matte.learned.outline import Outline
from nreal_observer.calibration.base.arrays import Image

LEAST_EFFORT = 0.12
MAX_REQUESTS = 16  # more than may wait in the pipeline, so the oldest of so many will never be asked for


class OutlineFinder(Protocol):
    """Gives the outlines of the people in one camera's pictures. `effort`, up to 1, scales the work on a picture."""

    @property
    def worker_ms(self) -> float | None:
        """The recent time that its own thread spends on a picture, if it has one."""

    def request(self, rgb: Image, t_ns: int, hints: Hints, *, effort: float) -> None:
        """Says that this picture will be asked for, so that work on it can start."""

    def is_ready(self, t_ns: int) -> bool:
        """Tells whether any work that was requested for this picture is over."""

    def outlines(self, rgb: Image, t_ns: int, hints: Hints, *, effort: float) -> list[Outline]:
        """Returns a picture's outlines, with refined edges. It waits for them if it must."""
