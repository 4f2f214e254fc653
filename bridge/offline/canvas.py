"""The shape of a render's output: how frames are scaled and fitted to it, and which part of them it shows."""

from dataclasses import dataclass
from fractions import Fraction

import cv2
import numpy as np

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.pipeline.frame_pipeline import Composite
from nreal_observer.bridge.take.edit import CropPlace
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.errors import UserError

MAX_SIDE = 8192
SAME_SHAPE = 0.01
USUAL_SHORT_SIDE = 1080  # of a crop, as the sites that want these shapes expect it

Size = tuple[int, int]
Shares = tuple[float, float, float, float]  # an area's left, top, right and bottom, as shares of a canvas


@dataclass(frozen=True)
class OutputCanvas:
    """The area that a camera's frames are scaled to fit, and the size of the output that is cropped from it.

    Content is drawn at this scale, so that it is sharp however much the camera's frame is enlarged.
    """

    whole: Size
    shown: Size

    @staticmethod
    def planned(source: Size, size: tuple[int | None, int] | None, crop: Fraction | None) -> "OutputCanvas":
        """Returns the canvas for a camera's size and the options --size and --crop."""
        if crop and not size:
            size = (None, round(USUAL_SHORT_SIDE / min(float(crop), 1)))
        if size and size[0]:
            if crop and abs(size[0] / size[1] / crop - 1) > SAME_SHAPE:
                shape = f"{crop.numerator}:{crop.denominator}"
                raise UserError(f"--size {size[0]}x{size[1]} is not {shape}, as --crop is. Give the height alone.")
            crop = Fraction(size[0], size[1])
        shape_ratio = float(crop or Fraction(*source))
        height = size[1] if size else source[1]
        shown = (_even(size[0] if size and size[0] else height * shape_ratio + 1e-6), _even(height))
        if crop is None or abs(source[0] / source[1] / shape_ratio - 1) <= SAME_SHAPE / 2:
            whole = shown
        else:
            scale = max(shown[0] / source[0], shown[1] / source[1])
            whole = (max(round(source[0] * scale), shown[0]), max(round(source[1] * scale), shown[1]))
        if max(whole) > MAX_SIDE:
            raise UserError(f"--size needs pictures of {whole[0]}x{whole[1]}, and {MAX_SIDE} a side is the most.")
        return OutputCanvas(whole, shown)

    def place_for(self, size: Size) -> Rectangle:
        """Returns where a frame lies. One of another shape, as after a phone was turned, lies between black bars."""
        scale = min(self.whole[0] / size[0], self.whole[1] / size[1])
        width, height = (
            side if side - own * scale <= 2 else max(round(own * scale), 1)
            for side, own in zip(self.whole, size, strict=True)
        )
        left, top = (self.whole[0] - width) // 2, (self.whole[1] - height) // 2
        return Rectangle(left, top, left + width, top + height)

    def crop_at(self, place: CropPlace) -> Rectangle:
        """Returns the part of the canvas that the output shows."""
        (width, height), (across, down) = self.whole, self.shown
        left, top = round(place.x * (width - across)), round(place.y * (height - down))
        return Rectangle(left, top, left + across, top + down)

    def shares_of(self, area: Rectangle) -> Shares:
        width, height = self.whole
        return area.left / width, area.top / height, area.right / width, area.bottom / height

    def reduced_to(self, max_side: int) -> "OutputCanvas":
        """Returns the same canvas, made smaller if its output has a longer side than this."""
        scale = min(max_side / max(self.shown), 1)
        whole, shown = ((max(round(x * scale), 2), max(round(y * scale), 2)) for x, y in (self.whole, self.shown))
        return OutputCanvas(whole, shown)


@dataclass(frozen=True)
class Framing:
    """Where one composite lies on the canvas, and which part of the canvas the output shows."""

    canvas: OutputCanvas
    place: Rectangle
    crop_place: CropPlace

    @property
    def crop(self) -> Rectangle:
        return self.canvas.crop_at(self.crop_place)

    def cut_out(self, image: Image) -> Image:
        """Returns a copy of the output's part of an image that has the composite's size."""
        if self.place.size == self.canvas.whole:
            return np.array(image[self.crop.slices], order="C")
        whole = np.zeros((*self.canvas.whole[::-1], *image.shape[2:]), np.uint8)
        whole[self.place.slices] = image
        return np.ascontiguousarray(whole[self.crop.slices])

    def reframe(self, composite: Composite) -> tuple[Image, Rectangle | None]:
        """Returns the output's part of a composite, and its area that lies between the camera's black bars."""
        area = composite.between_bars
        area = area and area.moved(self.place.left, self.place.top).within(self.crop)
        return self.cut_out(composite.rgb), area and area.moved(-self.crop.left, -self.crop.top)


def scaled(rgb: Image, size: Size) -> Image:
    if is_trim(rgb.shape[1::-1], size):
        return np.ascontiguousarray(rgb[: size[1], : size[0]])
    method = cv2.INTER_AREA if size[0] < rgb.shape[1] else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(rgb, size, interpolation=method), dtype=np.uint8)


def is_trim(own: tuple[int, ...], size: Size) -> bool:
    """Returns whether a size only lacks an odd last row or column. That is cut off, as scaling would blur the rest."""
    return all(0 <= have - want <= 1 for have, want in zip(own, size, strict=True))


def _even(length: float) -> int:
    return max(int(length) // 2 * 2, 2)
