"""The wearer's view as a small picture in a corner of the programme."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.calibration.base.arrays import Image

USUAL_HEIGHT, MARGIN = 0.3, 0.03  # of the picture's shorter side
MAX_USUAL_WIDTH = 0.4  # of the picture's width, which limits it in a tall or square picture
MIN_HEIGHT_PX = 8
BORDER_RGB = (233, 238, 244)


@dataclass(frozen=True)
class Inset:
    """Where the inset lies, and how large it is."""

    corner: str = "top-right"
    width: float | None = None  # as a share of the picture's width; None suits the picture's shape

    def area(self, width: int, height: int) -> Rectangle:
        """Returns its place in a picture of this size, with its border."""
        side = min(width, height)
        margin, line = round(MARGIN * side), _border_px(side)
        usual = min(USUAL_HEIGHT * side, MAX_USUAL_WIDTH * width * 9 / 16)
        wanted = usual if self.width is None else self.width * width * 9 / 16
        around = 2 * (margin + line)
        inner = max(min(round(wanted), height - around, (width - around) * 9 // 16), 0)
        across, down = inner * 16 // 9 + 2 * line, inner + 2 * line
        left = margin if self.corner.endswith("left") else width - margin - across
        top = margin if self.corner.startswith("top") else height - margin - down
        return Rectangle(left, top, left + across, top + down)

    def draw_onto(self, rgb: Image, draw_view: Callable[[tuple[int, int]], Image | None]) -> None:
        """`draw_view` gets the size that is wanted, and returns None if there is no head to see from."""
        area, line = self.area(rgb.shape[1], rgb.shape[0]), _border_px(min(rgb.shape[:2]))
        width, height = (length - 2 * line for length in area.size)
        if height >= MIN_HEIGHT_PX and (view := draw_view((width, height))) is not None:
            rgb[area.slices] = cv2.copyMakeBorder(view, line, line, line, line, cv2.BORDER_CONSTANT, value=BORDER_RGB)


def _border_px(side: int) -> int:
    return max(side // 360, 1)
