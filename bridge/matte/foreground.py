"""The foreground mask that every matte method gives, and the operations on binary masks that they share."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.matte.view import MatteView, u8
from nreal_observer.calibration.base.arrays import Image

Contour = NDArray[np.int32]  # the x and y of each pixel around a blob, in order

SQUARE_3, SQUARE_5 = np.ones((3, 3), np.uint8), np.ones((5, 5), np.uint8)
MIN_BLOB_PX = 12
MIN_EDGE_LEVELS = 8
SMALL_HOLE = 0.015  # of the area of the blob around it; the gap under an arm is larger


@dataclass(frozen=True)
class Foreground:
    """What background subtraction, a chroma key or a model says of each pixel, before people are picked out."""

    picture: Image  # the camera's picture at the working size, which all the masks have too
    mask: Image  # 255 where the pixel is not background
    score: Image  # grows with the fraction of a pixel that is covered, which gives sub-pixel edges
    unknown: Image | None = None  # where the method cannot tell
    background: Image | None = None  # the clean plate at the picture's exposure, if the method has one
    noise: float = 0.0  # the standard deviation of one channel, in levels
    baked_in: Image | None = None  # the part of `unknown` where the plate probably shows a person; None for all


def above(image: Image, level: float) -> Image:
    """Returns the mask of the pixels that are greater than `level`."""
    return u8(cv2.threshold(image, level, 255, cv2.THRESH_BINARY)[1])


def largest_channel(rgb: object) -> Image:
    red, green, blue = cv2.split(u8(rgb))
    return u8(cv2.max(cv2.max(red, green), blue))


def despeckled(mask: Image) -> Image:
    return u8(cv2.medianBlur(mask, 3))


def coverage(region: Image, mask: Image) -> float:
    """Returns the fraction of `region` that `mask` covers."""
    return cv2.countNonZero(region & mask) / max(cv2.countNonZero(region), 1)


def union(view: MatteView, masks: list[Image]) -> Image:
    """Returns the mask of the pixels that are above 0 in any of `masks`."""
    joined = view.blank()
    for mask in masks:
        joined |= above(mask, 0)
    return joined


def blobs(mask: Image, min_area: float = MIN_BLOB_PX) -> Iterator[tuple[Image, Contour]]:
    """Yields the mask and the outer contour of each connected component."""
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        if cv2.contourArea(contour) >= min_area:
            filled = np.zeros_like(mask)
            cv2.drawContours(filled, [contour], -1, 255, cv2.FILLED)
            yield filled & mask, np.asarray(contour, dtype=np.int32).reshape(-1, 2)


def contour_of(mask: Image) -> Contour:
    """Returns the contours of all of a mask's components as one array, without those of specks."""
    pieces = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    contours = [piece for piece in pieces if cv2.contourArea(piece) >= 3 * MIN_BLOB_PX]
    return np.concatenate([np.empty((0, 1, 2), np.int32), *contours]).astype(np.int32).reshape(-1, 2)


def arrival_score(contour: Contour, picture: Image, background: Image) -> float:
    """Tells a real object from a ghost, by which image has an edge along the contour.

    The score is near 1 if the edge is in the picture, so something has arrived. It is near -1 if the edge is in the
    background, so something that the plate shows has left.
    """
    along = np.roll(contour, -2, axis=0) - np.roll(contour, 2, axis=0)
    across = np.round(2.5 * along[:, ::-1] * (1, -1) / np.maximum(np.hypot(*along.T), 1)[:, None]).astype(np.int32)
    ends = np.stack([contour + across, contour - across])
    x, y = np.moveaxis(ends[:, ((ends >= 0) & (ends < picture.shape[1::-1])).all(axis=(0, 2))], -1, 0)
    if not x.size:
        return 0.0
    picture_step, background_step = (
        np.abs(np.diff(image[y, x].astype(np.int16), axis=0)).max(axis=-1) for image in (picture, background)
    )
    return float(
        np.mean(picture_step > background_step + MIN_EDGE_LEVELS)
        - np.mean(background_step > picture_step + MIN_EDGE_LEVELS)
    )


def alpha_from_mask(mask: Image, score: Image) -> Image:
    """Turns a binary mask into an alpha matte: fills its small holes, and gives each edge pixel its coverage."""
    left, top, width, height = cv2.boundingRect(mask)
    window = np.s_[max(top - 4, 0) : top + height + 4, max(left - 4, 0) : left + width + 4]
    solid, score = u8(cv2.morphologyEx(mask[window], cv2.MORPH_CLOSE, SQUARE_3)), score[window]
    contours, hierarchy = cv2.findContours(solid, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    small = SMALL_HOLE * cv2.countNonZero(solid)
    holes = [hole for at, hole in enumerate(contours) if hierarchy[0, at, 3] >= 0 and cv2.contourArea(hole) < small]
    cv2.drawContours(solid, holes, -1, 255, cv2.FILLED)

    low = cv2.erode(score, SQUARE_5)
    span = u8(cv2.subtract(cv2.dilate(score, SQUARE_5), low))
    covered = u8(cv2.divide(cv2.subtract(score, low), span, scale=255))
    is_clear = above(span, MIN_EDGE_LEVELS)
    edge = (covered & is_clear & u8(cv2.dilate(solid, SQUARE_3))) | (solid & ~is_clear)
    matte = np.zeros_like(mask)
    matte[window] = edge | u8(cv2.erode(solid, SQUARE_3))
    return matte
