"""What one way of seeing people says about each pixel, before anyone is picked out."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.matte.view import Pixels, View, u8

Outline = NDArray[np.int32]  # x and y of each pixel around a blob, in order

SQUARE_3, SQUARE_5 = np.ones((3, 3), np.uint8), np.ones((5, 5), np.uint8)
MIN_BLOB_PX = 12
MIN_EDGE_LEVELS = 8
SMALL_HOLE = 0.015  # of the blob around it; the gap under an arm is larger


@dataclass(frozen=True)
class Evidence:
    picture: Pixels
    mask: Pixels  # what is not background
    strength: Pixels  # grows with the share of a pixel that is covered, which places edges within a pixel
    unknown: Pixels | None = None  # where this way cannot tell
    room: Pixels | None = None  # the picture as it would be with nobody there
    noise: float = 0.0  # of one channel, in levels
    lodged: Pixels | None = None  # the part of `unknown` where the room is likely to hold a person; None for all


def above(image: Pixels, level: float) -> Pixels:
    return u8(cv2.threshold(image, level, 255, cv2.THRESH_BINARY)[1])


def largest_channel(rgb: object) -> Pixels:
    red, green, blue = cv2.split(u8(rgb))
    return u8(cv2.max(cv2.max(red, green), blue))


def despeckled(mask: Pixels) -> Pixels:
    return u8(cv2.medianBlur(mask, 3))


def share_of(region: Pixels, mask: Pixels) -> float:
    return cv2.countNonZero(region & mask) / max(cv2.countNonZero(region), 1)


def union(view: View, masks: list[Pixels]) -> Pixels:
    joined = view.blank()
    for mask in masks:
        joined |= above(mask, 0)
    return joined


def blobs(mask: Pixels, least: float = MIN_BLOB_PX) -> Iterator[tuple[Pixels, Outline]]:
    for outline in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        if cv2.contourArea(outline) >= least:
            filled = np.zeros_like(mask)
            cv2.drawContours(filled, [outline], -1, 255, cv2.FILLED)
            yield filled & mask, np.asarray(outline, dtype=np.int32).reshape(-1, 2)


def outline_of(mask: Pixels) -> Outline:
    """Of all its pieces but specks."""
    pieces = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    outlines = [piece for piece in pieces if cv2.contourArea(piece) >= 3 * MIN_BLOB_PX]
    return np.concatenate([np.empty((0, 1, 2), np.int32), *outlines]).astype(np.int32).reshape(-1, 2)


def presence(outline: Outline, picture: Pixels, room: Pixels) -> float:
    """1 if the outline is an edge in the picture, so something has come; -1 if in the room, so something has gone."""
    along = np.roll(outline, -2, axis=0) - np.roll(outline, 2, axis=0)
    across = np.round(2.5 * along[:, ::-1] * (1, -1) / np.maximum(np.hypot(*along.T), 1)[:, None]).astype(np.int32)
    ends = np.stack([outline + across, outline - across])
    x, y = np.moveaxis(ends[:, ((ends >= 0) & (ends < picture.shape[1::-1])).all(axis=(0, 2))], -1, 0)
    if not x.size:
        return 0.0
    now, then = (np.abs(np.diff(image[y, x].astype(np.int16), axis=0)).max(axis=-1) for image in (picture, room))
    return float(np.mean(now > then + MIN_EDGE_LEVELS) - np.mean(then > now + MIN_EDGE_LEVELS))


def matte_of(mask: Pixels, strength: Pixels) -> Pixels:
    """Fills small holes, and gives each pixel on the edge the share of it that is covered."""
    left, top, width, height = cv2.boundingRect(mask)
    window = np.s_[max(top - 4, 0) : top + height + 4, max(left - 4, 0) : left + width + 4]
    solid, strength = u8(cv2.morphologyEx(mask[window], cv2.MORPH_CLOSE, SQUARE_3)), strength[window]
    outlines, nesting = cv2.findContours(solid, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    small = SMALL_HOLE * cv2.countNonZero(solid)
    holes = [hole for at, hole in enumerate(outlines) if nesting[0, at, 3] >= 0 and cv2.contourArea(hole) < small]
    cv2.drawContours(solid, holes, -1, 255, cv2.FILLED)

    low = cv2.erode(strength, SQUARE_5)
    span = u8(cv2.subtract(cv2.dilate(strength, SQUARE_5), low))
    covered = u8(cv2.divide(cv2.subtract(strength, low), span, scale=255))
    is_clear = above(span, MIN_EDGE_LEVELS)
    edge = (covered & is_clear & u8(cv2.dilate(solid, SQUARE_3))) | (solid & ~is_clear)
    matte = np.zeros_like(mask)
    matte[window] = edge | u8(cv2.erode(solid, SQUARE_3))
    return matte
