"""What the rest of the program tells the tracker about a picture."""

import math
from dataclasses import dataclass

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.matte.body import BodyShape
from nreal_observer.bridge.matte.learned.crop import Crop
from nreal_observer.bridge.matte.learned.depth import crop_under
from nreal_observer.bridge.scene.matte_style import MatteStyle
from nreal_observer.calibration.markers.pnp import Located

STAGE_DEPTH = 2.0  # metres behind the anchor, within which everyone matters


@dataclass(frozen=True)
class Hints:
    """Where outlines are needed, and where people are likely to be, in the picture's own pixels."""

    wanted: Rectangle
    style: MatteStyle
    wearers: tuple[Crop, ...] = ()  # from their head poses
    stage_px_per_m: float = math.inf  # the picture's scale at the back of the stage, if the camera is located
    blobs: tuple[Crop, ...] = ()  # round the people whom only a foreground mask showed in the last picture

    @staticmethod
    def of(
        width: int, wanted: Rectangle, style: MatteStyle, located: Located | None, bodies: list[BodyShape]
    ) -> "Hints":
        if located is None:
            return Hints(wanted, style)
        wearers = tuple(crop_under(body).scaled(width / body.view.lens.width) for body in bodies)
        distance = math.hypot(*located.anchor_from_camera.position) + STAGE_DEPTH
        return Hints(wanted, style, wearers, located.lens.fx * width / located.lens.width / distance)

    def scaled(self, scale: float) -> "Hints":
        """Returns the same hints for a resized picture."""
        wanted = Rectangle(*(round(side * scale) for side in self.wanted))
        wearers, blobs = (tuple(crop.scaled(scale) for crop in crops) for crops in (self.wearers, self.blobs))
        return Hints(wanted, self.style, wearers, self.stage_px_per_m * scale, blobs)
