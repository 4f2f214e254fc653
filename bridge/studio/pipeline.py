"""From a located picture to the composite, live and in `render` alike. It reads no clock and no socket."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.studio.compositor import Compositor, Drawing
from nreal_observer.bridge.studio.stage import Stage
from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.tracking.tracker import Location

Image = NDArray[np.uint8]

INSET_SHARE, INSET_MARGIN = 0.3, 0.03  # of the picture's shorter side
INSET_FRAME = (233, 238, 244)


@dataclass
class Pipeline:
    """`t_ns` is the time of the scene: when the picture was truly taken."""

    compositor: Compositor
    stage: Stage
    matte: bool = True
    whole_matte: bool = False  # for a layer of its own; otherwise it is found only where it may hide something

    def draw(self, rgb: Image, t_ns: int, location: Location) -> Drawing | None:
        """Leaves the picture as it is. None if the camera is not located."""
        if isinstance(location, Located):
            return self.compositor.draw(rgb, t_ns, location, self.stage, self.matte, self.whole_matte)
        self.compositor.keep_learning(rgb, t_ns)
        return None

    def with_aids(self, rgb: Image, t_ns: int, location: Location) -> Image:
        """The picture with the glasses and view cones that only the operator sees. If there are any, it is a copy."""
        if isinstance(location, Located) and (aids := self.compositor.draw_aids(rgb, t_ns, location, self.stage)):
            aids.blend_onto(rgb := rgb.copy())
        return rgb

    def wearers_view(self, t_ns: int, size: tuple[int, int]) -> Image:
        view = self.compositor.draw_wearer_view(self.stage, t_ns, size)
        return np.zeros((size[1], size[0], 3), np.uint8) if view is None else view

    def add_inset(self, rgb: Image, t_ns: int) -> None:
        """The wearer's view, in the top right corner, if there is a head to see from."""
        side = min(rgb.shape[:2])
        height, margin, line = round(INSET_SHARE * side), round(INSET_MARGIN * side), max(side // 360, 1)
        width = height * 16 // 9
        view = self.compositor.draw_wearer_view(self.stage, t_ns, (width, height)) if height >= 8 else None
        if view is not None:
            framed = cv2.copyMakeBorder(view, line, line, line, line, cv2.BORDER_CONSTANT, value=INSET_FRAME)
            left = rgb.shape[1] - margin - framed.shape[1]
            rgb[margin : margin + framed.shape[0], left : left + framed.shape[1]] = framed
