"""The operations on masks and colours that the parts of the paint-out share. A mask is 255 inside and 0 outside."""

import cv2
import numpy as np
from cv2.typing import MatLike

from nreal_observer.calibration.base.arrays import Flags, Floats, Image

DARK_OFFSET = 16.0  # is added to colours before they are divided, as the darkest levels are mostly noise
MAX_SAMPLES = 1500


def mask(flags: Flags) -> Image:
    return np.asarray(flags.view(np.uint8) * np.uint8(255))


def grown(picture: MatLike, radius: float) -> Image:
    return np.asarray(cv2.dilate(picture, _square(radius)), np.uint8)


def shrunk(picture: MatLike, radius: float) -> Image:
    return np.asarray(cv2.erode(picture, _square(radius)), np.uint8)


def connected_to(region: Image, seeds: Image) -> Image:
    """Returns the parts of a region that touch the seeds."""
    count, found = cv2.connectedComponents(region, connectivity=4)
    labels = np.asarray(found, np.int32)
    kept = np.zeros(count, np.uint8)
    kept[labels[seeds > 0]] = 255
    kept[0] = 0
    return np.asarray(kept.take(labels))


def without_holes(region: Image, largest_px: float = np.inf) -> Image:
    """Fills the holes whose area is below `largest_px`."""
    contours, hierarchy = cv2.findContours(region, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    holes = [one for at, one in enumerate(contours) if hierarchy[0, at, 3] >= 0 and cv2.contourArea(one) < largest_px]
    return np.asarray(cv2.drawContours(region.copy(), holes, -1, 255, cv2.FILLED), np.uint8)


def remapped(
    picture: Image, places: Floats, method: int = cv2.INTER_LINEAR, border: int = cv2.BORDER_CONSTANT
) -> Image:
    """Returns the picture at these places, which are pairs of x and y."""
    return np.asarray(cv2.remap(picture, places, None, method, borderMode=border), np.uint8)


def samples(picture: MatLike, where: Image) -> Floats:
    """Returns an even selection of the colours inside a mask."""
    places = np.flatnonzero(where)
    return np.asarray(np.reshape(picture, (-1, 3))[places[:: len(places) // MAX_SAMPLES + 1]], np.float32)


def log_colours(picture: MatLike) -> Floats:
    return np.asarray(cv2.log(np.asarray(picture, np.float32) + np.float32(DARK_OFFSET)))


def contrast(log_ratios: MatLike) -> tuple[Floats, Floats]:
    """Splits log ratios of two colours into the change of brightness, and the size of the change of hue."""
    axes = np.array([[1 / 3, 1 / 3, 1 / 3], [0.5, 0, -0.5], [-0.29, 0.58, -0.29]], np.float32)
    brightness, red, green = cv2.split(cv2.transform(log_ratios, axes))
    return np.asarray(brightness), np.asarray(cv2.magnitude(red, green))


def _square(radius: float) -> Image:
    return np.ones((2 * max(round(radius), 0) + 1,) * 2, np.uint8)
