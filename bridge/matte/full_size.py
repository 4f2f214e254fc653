"""Between the small picture's masks and the camera's own pixels."""

from collections.abc import Iterable

import cv2
import numpy as np

from nreal_observer.bridge.matte.cutout import Cutout
from nreal_observer.bridge.matte.people import Figure
from nreal_observer.bridge.matte.view import Pixels, u8
from nreal_observer.bridge.render.layer import Rectangle

NEAR_PX = 12  # of the small picture: a hole in someone may be filled this far from what was found of them


def are_clear(masks: Iterable[Pixels | None], wanted: Rectangle, scale: float) -> bool:
    left, top, right, bottom = (round(side * scale) for side in wanted)
    window = np.s_[max(top - NEAR_PX, 0) : bottom + NEAR_PX, max(left - NEAR_PX, 0) : right + NEAR_PX]
    return not any(mask is not None and mask[window].any() for mask in masks)


def enlarged(figure: Figure, rgb: Pixels, wanted: Rectangle) -> Cutout | None:
    (full_height, full_width), matte = rgb.shape[:2], figure.matte
    x, y = full_width / matte.shape[1], full_height / matte.shape[0]
    left, top, width, height = cv2.boundingRect(matte)
    around = Rectangle(
        int((left - 1) * x), int((top - 1) * y), int((left + width + 1) * x), int((top + height + 1) * y)
    )
    area = around.within(Rectangle(0, 0, full_width, full_height))
    if not (width and area and (area := area.within(wanted))):
        return None
    small_from_area = np.array([[1 / x, 0, (area.left + 0.5) / x - 0.5], [0, 1 / y, (area.top + 0.5) / y - 0.5]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    alpha = cv2.warpAffine(matte, small_from_area, area.size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    # Enlarging spreads an edge over several pixels; this draws it together again, and clears faint noise.
    alpha = cv2.addWeighted(alpha, 1.6, alpha, 0, -0.3 * 255)
    return Cutout(area, u8(alpha), figure.standing_at) if cv2.countNonZero(alpha) else None
