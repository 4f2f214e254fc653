"""Rectangles of pixels, and layers of premultiplied RGBA that are blended onto a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2

from nreal_observer.calibration.base.arrays import Image


class Rectangle(NamedTuple):
    """An area of whole pixels. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @staticmethod
    def around(areas: Sequence["Rectangle"]) -> "Rectangle":
        """Returns the bounding box of one or more rectangles."""
        lefts, tops, rights, bottoms = zip(*areas, strict=True)
        return Rectangle(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def size(self) -> tuple[int, int]:
        return self.right - self.left, self.bottom - self.top

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def slices_in(self, outer: "Rectangle") -> tuple[slice, slice]:
        """Returns the slices that select this area from an array that covers `outer`."""
        return self.moved(-outer.left, -outer.top).slices

    def moved(self, right: int, down: int) -> "Rectangle":
        return Rectangle(self.left + right, self.top + down, self.right + right, self.bottom + down)

    def grown(self, margin: int) -> "Rectangle":
        return Rectangle(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def within(self, other: "Rectangle") -> "Rectangle | None":
        """Returns the area that both rectangles cover, or None if they do not overlap."""
        left, top = max(self.left, other.left), max(self.top, other.top)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Rectangle(left, top, right, bottom) if left < right and top < bottom else None


@dataclass(frozen=True)
class Layer:
    """Rendered content for one area of a picture."""

    area: Rectangle
    rgba: Image  # premultiplied

    def blend_onto(self, rgb: Image) -> None:
        """Blends the layer onto a picture in place. It uses integers, which are some fifty times faster than floats."""
        behind = rgb[self.area.slices]
        transparency = cv2.cvtColor(cv2.bitwise_not(cv2.extractChannel(self.rgba, 3)), cv2.COLOR_GRAY2RGB)
        dimmed = cv2.multiply(behind, transparency, transparency, 1 / 255)
        behind[:] = cv2.add(dimmed, cv2.cvtColor(self.rgba, cv2.COLOR_RGBA2RGB), dimmed)
