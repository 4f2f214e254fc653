"""One person's outline in one picture."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.render.layer import Rectangle
from nreal_observer.calibration.pose import Vector


@dataclass(frozen=True)
class Cutout:
    """It stands upright through `standing_at`, facing the camera, and hides only what is behind that."""

    area: Rectangle
    alpha: NDArray[np.uint8]  # over the area, in the camera's own pixels; 255 is the person
    standing_at: Vector  # a point on their body's vertical axis, in the anchor frame
