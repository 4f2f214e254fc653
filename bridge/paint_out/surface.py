"""Continues a surface's texture across the part that paper covers."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.paint_out.light import spread
from nreal_observer.bridge.paint_out.masks import connected_to, contrast, grown, log_colours, mask, samples, shrunk
from nreal_observer.calibration.base.arrays import Flags, Floats, Image

NEAR_PX = 10  # the surface's own colour is measured this near to the paper
LEAST_BRIGHTNESS_RANGE, LEAST_HUE_RANGE, DEVIATIONS = 0.16, 0.035, 5.0
MIN_SURFACE_PX = 150
MIN_RUN_PX = 4
MARK_CONTRAST, MIN_MARK = 2.5, 30.0
SEARCHED_DEGREES = np.linspace(-4, 4, 17)


def visible_surface(picture: Image, usable: Image, hole: Image) -> Image | None:
    """Returns where a rectified picture shows the surface under the paper, and not a thing or the floor beyond."""
    near = grown(hole, NEAR_PX) & ~hole & usable
    if cv2.countNonZero(near) < MIN_SURFACE_PX:
        return None
    colours = log_colours(cv2.medianBlur(picture, 5))
    brightness, hue = contrast(colours - _commonest(samples(colours, near)))
    brightness_range = max(DEVIATIONS * float(np.percentile(np.abs(brightness[near > 0]), 30)), LEAST_BRIGHTNESS_RANGE)
    hue_range = max(DEVIATIONS * float(np.percentile(hue[near > 0], 30)), LEAST_HUE_RANGE)
    other = mask((np.abs(brightness) > brightness_range) | (hue > hue_range))
    other = grown(shrunk(other, 2), 4) | mask(hue > 2 * hue_range)  # a thin line, as between planks, belongs to it
    surface = connected_to(usable & ~hole & ~other, near)
    return surface if cv2.countNonZero(surface) >= MIN_SURFACE_PX else near


def _commonest(colours: Floats) -> Floats:
    """Returns the log colour that has the most others near it. Near a table's edge, a median would be a mixture."""
    colours = colours[:: len(colours) // 300 + 1]
    brightness, hue = contrast(colours[:, None] - colours)
    is_near = (np.abs(brightness) < LEAST_BRIGHTNESS_RANGE) & (hue < LEAST_HUE_RANGE)
    return np.asarray(colours[is_near[is_near.sum(axis=1).argmax()]].mean(axis=0))


def continued(picture: Image, surface: Image) -> Image:
    """Returns the picture with all but the `surface` replaced by reflections of it along its grain."""
    height, width = surface.shape
    side = math.ceil(math.hypot(width, height))
    smooth = spread(picture.astype(np.float32), surface / np.float32(255), blur_px=16)
    detail = cv2.subtract(picture, smooth, dtype=cv2.CV_32F, mask=surface)

    def turn(degrees: float) -> Floats:
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
        matrix[:, 2] += (side - width) / 2, (side - height) / 2
        return np.asarray(matrix)

    gray = cv2.cvtColor(detail, cv2.COLOR_RGB2GRAY)
    rough = _grain_degrees(gray, shrunk(surface, 2))
    # Lines must meet again beyond the paper, so the angle is refined until the rows differ most.
    level = max(
        (turn(rough + more) for more in SEARCHED_DEGREES),
        key=lambda matrix: float(cv2.reduce(cv2.warpAffine(gray, matrix, (side, side)), 1, cv2.REDUCE_SUM).var()),
    )
    is_surface = cv2.warpAffine(surface, level, (side, side)) == 255
    levelled: NDArray[Any] = cv2.warpAffine(detail, level, (side, side), flags=cv2.INTER_CUBIC)
    rows = _reflected(levelled, is_surface & _is_plain(levelled, is_surface))
    filled = cv2.warpAffine(rows, level, (width, height), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
    return np.asarray(cv2.copyTo(picture, surface, cv2.add(smooth, filled, dtype=cv2.CV_8U)), np.uint8)


def _grain_degrees(gray: cv2.typing.MatLike, where: Image) -> float:
    """Returns the direction along which a texture changes least, from its structure tensor."""
    across, down = (np.asarray(cv2.Sobel(gray, cv2.CV_32F, *order))[where > 0] for order in ((1, 0), (0, 1)))
    return math.degrees(0.5 * math.atan2(2 * float(across @ down), float(across @ across - down @ down))) + 90


def _is_plain(detail: Floats, is_surface: Flags) -> Flags:
    """Leaves out marks that cross the grain, such as writing or a ruler's edge, as their copies would be noticed."""
    change = cv2.blur(np.abs(cv2.Sobel(cv2.cvtColor(detail, cv2.COLOR_RGB2GRAY), cv2.CV_32F, 1, 0, ksize=5)), (5, 5))
    usual = np.median(change[is_surface]) if is_surface.any() else 0
    return np.asarray(grown(mask(change > MARK_CONTRAST * usual + MIN_MARK), 2) == 0)


def _reflected(detail: Floats, is_known: Flags) -> Floats:
    """Fills the gaps of each row with a blend of the reflections of the known runs at their two ends."""
    known = cv2.morphologyEx(mask(is_known), cv2.MORPH_OPEN, np.ones((1, MIN_RUN_PX + 1), np.uint8)) > 0
    from_left, left_weight = _from_the_left(detail, known)
    from_right, right_weight = (part[:, ::-1] for part in _from_the_left(detail[:, ::-1], known[:, ::-1]))
    return np.asarray(cv2.blendLinear(from_left, from_right, left_weight, right_weight))


def _from_the_left(detail: Floats, known: Flags) -> tuple[Floats, Floats]:
    """Returns the reflection of the last known run before each pixel, and a weight that falls with the distance."""
    columns = np.broadcast_to(np.arange(known.shape[1], dtype=np.int32), known.shape)
    last = np.maximum.accumulate(np.where(known, columns, -1), axis=1)
    first = np.take_along_axis(np.maximum.accumulate(np.where(known, -1, columns), axis=1) + 1, last.clip(0), axis=1)
    length, distance = np.maximum(last - first, 1), columns - last
    source = last - length + np.abs(distance % (2 * length) - length)
    rows = np.broadcast_to(np.arange(len(known), dtype=np.float32)[:, None], known.shape)
    reflection = cv2.remap(np.ascontiguousarray(detail), source.astype(np.float32), rows.copy(), cv2.INTER_NEAREST)
    return np.asarray(reflection), (1e3 * (last >= 0) * length / (1.0 + distance) ** 2).astype(np.float32)
