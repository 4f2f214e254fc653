"""The turned square of a picture that a model is shown."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.matte.view import u8
from nreal_observer.calibration.base.arrays import Floats, Image

SIDE_PER_RADIUS = 2.5  # as the landmark models were trained
MAX_ALIASED_STEP = 3.5  # picture pixels to one of the crop's. Averaging costs four times as much


@dataclass(frozen=True)
class Crop:
    """A square in a picture, in that picture's pixels."""

    x: float  # its centre
    y: float
    side: float
    angle: float = 0.0  # radians clockwise, from the picture's up to its own
    is_mirrored: bool = False

    @staticmethod
    def around(hips: Floats, top: Floats) -> "Crop":
        """Returns the crop that shows a person upright. `top` is above their head, on a circle round all of them."""
        across, down = (top - hips).tolist()
        return Crop(
            float(hips[0]), float(hips[1]), SIDE_PER_RADIUS * math.hypot(across, down), math.atan2(across, -down)
        )

    def picture_from_crop(self, size: int) -> Floats:
        """Returns the affine map from the pixels of this crop, at `size` pixels a side, to the picture's."""
        cos, sin, flip = math.cos(self.angle), math.sin(self.angle), -1 if self.is_mirrored else 1
        linear = self.side / size * np.array([[flip * cos, -sin], [flip * sin, cos]])
        return np.column_stack([linear, (self.x, self.y) - linear @ np.full(2, (size - 1) / 2)])

    def to_picture(self, points: Floats, size: int) -> Floats:
        matrix = self.picture_from_crop(size)
        return np.asarray(points @ matrix[:, :2].T + matrix[:, 2])

    def from_picture(self, points: Floats, size: int) -> Floats:
        matrix = cv2.invertAffineTransform(self.picture_from_crop(size))
        return np.asarray(points @ matrix[:, :2].T + matrix[:, 2])

    def map_from(self, other: "Crop", size: int) -> Floats:
        """Returns the affine map from another crop's pixels to this one's."""
        crop_from_picture = cv2.invertAffineTransform(self.picture_from_crop(size))
        return np.asarray(crop_from_picture @ np.vstack([other.picture_from_crop(size), (0, 0, 1)]))

    def scaled(self, scale: float) -> "Crop":
        """Returns the same crop in a resized picture."""
        return replace(self, x=(self.x + 0.5) * scale - 0.5, y=(self.y + 0.5) * scale - 0.5, side=self.side * scale)

    def is_near(self, area: Rectangle) -> bool:
        """Tells whether a person in this crop could reach into an area."""
        across, down = max(area.left - self.x, self.x - area.right, 0), max(area.top - self.y, self.y - area.bottom, 0)
        return math.hypot(across, down) < 0.6 * self.side

    def misfit(self, other: "Crop") -> float:
        """Measures how two crops differ. Above 1, a model would see a person clearly worse in the wrong one."""
        shift = math.hypot(self.x - other.x, self.y - other.y) / max(self.side, 1)
        growth = abs(math.log(max(other.side, 1) / max(self.side, 1)))
        return max(shift / 0.1, growth / 0.2, abs(math.remainder(self.angle - other.angle, math.tau)) / 0.6)

    def cut_from(self, rgb: Image, size: int, border: int = cv2.BORDER_CONSTANT) -> Image:
        """Returns the crop's pixels. A much larger crop is averaged down, as a model takes aliasing for detail."""
        larger = 2 * size if self.side > MAX_ALIASED_STEP * size else size
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        pixels = cv2.warpAffine(rgb, self.picture_from_crop(larger), (larger, larger), flags=flags, borderMode=border)
        return u8(pixels if larger == size else cv2.resize(pixels, (size, size), interpolation=cv2.INTER_AREA))
