"""A camera's look: its exposure time, rolling shutter, softness and grain."""

import math
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from nreal_observer.bridge.imaging.layer import Layer, Rectangle
from nreal_observer.bridge.look.grain import Grain
from nreal_observer.calibration.base.arrays import Floats

# In square pixels: the blur that comes from averaging over a pixel, and from one bilinear resampling.
PIXEL_VARIANCE, RESAMPLING_VARIANCE = 1 / 12, 1 / 6
MIN_ADDED_VARIANCE = 0.04  # less cannot be seen


@dataclass(frozen=True)
class CameraLook:
    """What was measured of one camera. The default is a perfect camera, which changes nothing."""

    exposure_s: float = 0.0
    readout_s: tuple[float, float] = (0.0, 0.0)  # from the picture's left to its right, and from its top to its bottom
    softness_px: float = 0.0  # the Gaussian sigma of a still edge
    grain: Grain = field(default_factory=Grain)

    @property
    def shows_motion(self) -> bool:
        return bool(self.exposure_s or any(self.readout_s))

    def scaled(self, factor: float) -> "CameraLook":
        """Returns the look of the camera's pictures once they are resized by this factor."""
        return replace(self, softness_px=self.softness_px * factor, grain=self.grain.scaled(factor))


@dataclass(frozen=True, eq=False)
class FrameLook:
    """A camera's look in one frame."""

    camera: CameraLook
    # 4 by 4. It gives the velocity that the camera's own motion lends to a still point. Both are in the anchor frame.
    velocity_from_anchor: Floats
    seed: int  # of the grain

    def finish(self, layer: Layer, picture: Rectangle, own_variance: float) -> Layer:
        """Returns a layer with the camera's softness and grain. `own_variance` is the blur that it already has."""
        if (variance := self.camera.softness_px**2 - own_variance) > MIN_ADDED_VARIANCE:
            layer = _blurred(layer, variance, picture)
        self.camera.grain.add_to(layer, self.seed)
        return layer


def _blurred(layer: Layer, variance: float, picture: Rectangle) -> Layer:
    radius = math.ceil(2.5 * math.sqrt(variance))
    area = layer.area.grown(radius).within(picture) or layer.area
    rgba = np.zeros((*area.size[::-1], 4), np.uint8)
    rgba[layer.area.slices_in(area)] = layer.rgba
    # A sampled Gaussian that is narrower than a pixel has less than its variance.
    is_narrow = variance < 0.4
    kernel = (
        np.array([variance / 2, 1 - variance, variance / 2])
        if is_narrow
        else cv2.getGaussianKernel(2 * radius + 1, math.sqrt(variance))
    )
    return Layer(area, np.asarray(cv2.sepFilter2D(rgba, -1, kernel, kernel, borderType=cv2.BORDER_REPLICATE), np.uint8))
