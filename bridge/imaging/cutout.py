"""The result that the matte gives to the renderer."""

from dataclasses import dataclass

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.geometry.pose import Vector


@dataclass(frozen=True)
class Cutout:
    """One person's alpha matte in one picture, and where they stand.

    The renderer treats it as an upright card through `standing_at` that faces the camera and hides what is behind it.
    """

    area: Rectangle
    alpha: Image  # covers `area`, in the camera's own pixels; 255 is the person
    standing_at: Vector  # a point on their body's vertical axis, in the anchor frame
