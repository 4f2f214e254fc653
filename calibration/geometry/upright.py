"""Puts right a picture that a camera mirrors, or that comes from a camera which hangs upside down."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose

HALF_ROLL = Pose(rotation=(0.0, 0.0, 1.0, 0.0))


@dataclass(frozen=True)
class PictureFlip:
    """What a camera's pictures need, to show the room as it is."""

    is_mirrored: bool = False
    is_upside_down: bool = False

    def applied_to(self, picture: Image) -> Image:
        across, down = self.is_mirrored != self.is_upside_down, self.is_upside_down
        if not (across or down):
            return picture
        return np.asarray(cv2.flip(picture, -1 if across and down else int(across)), np.uint8)


def half_turned(lens: Lens) -> Lens:
    """Returns the lens for pictures that are turned by 180°."""
    odd = (2, 3, *range(8, 14)) if lens.model == "pinhole" else ()
    distortion = tuple(-term if index in odd else term for index, term in enumerate(lens.distortion))
    return replace(lens, cx=lens.width - 1 - lens.cx, cy=lens.height - 1 - lens.cy, distortion=distortion)
