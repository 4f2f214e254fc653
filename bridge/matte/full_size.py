"""Scales between masks at the working size and the camera's own pixels."""

from collections.abc import Iterable

import cv2
import numpy as np

from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.matte.people import PersonMask
from nreal_observer.bridge.matte.view import u8
from nreal_observer.calibration.base.arrays import Image

NEAR_PX = 12  # at the working size; filling a hole can extend a person this far beyond their mask


def are_masks_empty(masks: Iterable[Image | None], wanted: Rectangle, scale: float) -> bool:
    """Tells whether no mask has anything in or near `wanted`. `scale` is the working size over the camera's."""
    left, top, right, bottom = (round(side * scale) for side in wanted)
    window = np.s_[max(top - NEAR_PX, 0) : bottom + NEAR_PX, max(left - NEAR_PX, 0) : right + NEAR_PX]
    return not any(mask is not None and mask[window].any() for mask in masks)


def to_cutout(person: PersonMask, rgb: Image, wanted: Rectangle) -> Cutout | None:
    """Scales a person's matte up to the camera's picture. Returns None if none of it lies within `wanted`."""
    (full_height, full_width), matte = rgb.shape[:2], person.matte
    x, y = full_width / matte.shape[1], full_height / matte.shape[0]
    left, top, width, height = cv2.boundingRect(matte)
    bounds = Rectangle(
        int((left - 1) * x), int((top - 1) * y), int((left + width + 1) * x), int((top + height + 1) * y)
    )
    area = bounds.within(Rectangle(0, 0, full_width, full_height))
    if not (width and area and (area := area.within(wanted))):
        return None
    small_from_area = np.array([[1 / x, 0, (area.left + 0.5) / x - 0.5], [0, 1 / y, (area.top + 0.5) / y - 0.5]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    alpha = cv2.warpAffine(matte, small_from_area, area.size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    # Scaling up spreads an edge over several pixels. More contrast sharpens it again, and clears faint noise.
    alpha = cv2.addWeighted(alpha, 1.6, alpha, 0, -0.3 * 255)
    return Cutout(area, u8(alpha), person.standing_at) if cv2.countNonZero(alpha) else None
