"""The finished video's shape: how pictures are scaled and fitted to it, and what part of them it shows."""

from dataclasses import dataclass
from fractions import Fraction

import cv2
import numpy as np

from nreal_observer.bridge.render.layer import Rectangle
from nreal_observer.bridge.studio.pipeline import Image
from nreal_observer.calibration.errors import UserError

MAX_SIDE = 8192
SAME_SHAPE = 0.01

Size = tuple[int, int]


@dataclass(frozen=True)
class Canvas:
    """Content is drawn at the size of the output, so that it is sharp however the camera's picture is scaled."""

    whole: Size
    shown: Size

    @staticmethod
    def planned(source: Size, size: tuple[int | None, int] | None, crop: Fraction | None) -> "Canvas":
        if size and size[0]:
            if crop and abs(size[0] / size[1] / crop - 1) > SAME_SHAPE:
                shape = f"{crop.numerator}:{crop.denominator}"
                raise UserError(f"--size {size[0]}x{size[1]} is not {shape}, as --crop is. Give the height alone.")
            crop = Fraction(size[0], size[1])
        shape_ratio = float(crop or Fraction(*source))
        height = size[1] if size else min(source[1], source[0] / shape_ratio + 1e-6)
        shown = (_even(size[0] if size and size[0] else height * shape_ratio + 1e-6), _even(height))
        if crop is None or abs(source[0] / source[1] / shape_ratio - 1) <= SAME_SHAPE / 2:
            whole = shown
        else:
            scale = max(shown[0] / source[0], shown[1] / source[1]) if size else 1
            whole = (max(round(source[0] * scale), shown[0]), max(round(source[1] * scale), shown[1]))
        if max(whole) > MAX_SIDE:
            raise UserError(f"--size needs pictures of {whole[0]}x{whole[1]}, and {MAX_SIDE} a side is the most.")
        return Canvas(whole, shown)

    def place_for(self, size: Size) -> Rectangle:
        """A picture of another shape, as after a phone was turned, lies between black bars."""
        scale = min(self.whole[0] / size[0], self.whole[1] / size[1])
        width, height = (
            side if side - own * scale <= 2 else max(round(own * scale), 1)
            for side, own in zip(self.whole, size, strict=True)
        )
        left, top = (self.whole[0] - width) // 2, (self.whole[1] - height) // 2
        return Rectangle(left, top, left + width, top + height)

    def crop_from(self, left: int, top: int) -> Rectangle:
        left, top = min(left, self.whole[0] - self.shown[0]), min(top, self.whole[1] - self.shown[1])
        return Rectangle(left, top, left + self.shown[0], top + self.shown[1])

    def laid_out(self, image: Image, place: Rectangle) -> Image:
        if place.size == self.whole:
            return image
        whole = np.zeros((self.whole[1], self.whole[0], *image.shape[2:]), np.uint8)
        whole[place.slices] = image
        return whole


def scaled(rgb: Image, size: Size) -> Image:
    if is_trim(rgb.shape[1::-1], size):
        return np.ascontiguousarray(rgb[: size[1], : size[0]])
    method = cv2.INTER_AREA if size[0] < rgb.shape[1] else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(rgb, size, interpolation=method), dtype=np.uint8)


def is_trim(own: tuple[int, ...], size: Size) -> bool:
    """An odd last row or column is cut off, as scaling by one pixel would blur the rest."""
    return all(0 <= have - want <= 1 for have, want in zip(own, size, strict=True))


def _even(length: float) -> int:
    return max(int(length) // 2 * 2, 2)
