"""A rendered rectangle, and laying it over a picture."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray


class Rectangle(NamedTuple):
    """Whole pixels; the right and bottom are just outside."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> tuple[int, int]:
        return self.right - self.left, self.bottom - self.top

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def within(self, other: "Rectangle") -> "Rectangle | None":
        left, top = max(self.left, other.left), max(self.top, other.top)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Rectangle(left, top, right, bottom) if left < right and top < bottom else None


@dataclass(frozen=True)
class Layer:
    area: Rectangle
    rgba: NDArray[np.uint8]  # premultiplied

    def blend_onto(self, rgb: NDArray[np.uint8]) -> None:
        """In place and in integers, which is some fifty times quicker than NumPy's floats."""
        behind = rgb[self.area.slices]
        showing = cv2.cvtColor(cv2.bitwise_not(cv2.extractChannel(self.rgba, 3)), cv2.COLOR_GRAY2RGB)
        dimmed = cv2.multiply(behind, showing, showing, 1 / 255)
        behind[:] = cv2.add(dimmed, cv2.cvtColor(self.rgba, cv2.COLOR_RGBA2RGB), dimmed)
