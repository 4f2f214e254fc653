"""Detects features and tracks them by Lucas-Kanade optical flow, in a picture reduced to 900 pixels or less."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats, Image
from nreal_observer.calibration.markers.detection import shrunk

LONGEST_SIDE = 900
WANTED_FEATURES = 150
MIN_FEATURES = 12  # with fewer, the slow drift of each feature would not average out
GRID_CELLS = 400  # each cell gives at most one new feature
WINDOW = 17
BORDER = 6
MAX_GAIN = 2.0
MIN_CORRELATION = 0.7  # between two patches that show the same thing
MIN_CORNER_STRENGTH = 2.5e-4  # above what sensor noise gives on a blank wall
PATCH = np.mgrid[-5:6:2, -5:6:2].reshape(2, -1).astype(np.float32)


@dataclass
class TrackingFrame:
    """A grey frame, with reduced copies that are made when they are first needed."""

    gray: Image

    @cached_property
    def factor(self) -> int:
        return math.ceil(int(max(self.gray.shape)) / LONGEST_SIDE)

    @cached_property
    def small(self) -> Image:
        """The frame reduced by `factor`, less most of its local brightness, so that exposure does not move features."""
        small = shrunk(self.gray, self.factor)
        local = cv2.blur(small, (31, 31))
        gain = min(128 / (float(local[::16, ::16].mean()) + 1), MAX_GAIN)
        return np.asarray(cv2.addWeighted(small, gain, local, -0.85 * gain, 109), dtype=np.uint8)

    @cached_property
    def thumbnail(self) -> Floats:
        return shrunk(self.small, 8).astype(np.float64)

    def to_small(self, pixels: Floats) -> Floats:
        return (pixels + 0.5) / self.factor - 0.5

    def from_small(self, points: Floats) -> Floats:
        return (points + 0.5) * self.factor - 0.5


def track_points(
    before: TrackingFrame, after: TrackingFrame, pixels: Floats, shift: Floats, levels: int = 3
) -> tuple[Floats, Flags]:
    """Returns where each pixel has moved to, and whether it was tracked. `shift` is the predicted movement."""
    if not len(pixels):
        return pixels, np.zeros(0, bool)
    starts = before.to_small(pixels).astype(np.float32)
    guesses = (starts + shift / before.factor).astype(np.float32)
    found, status, _ = cv2.calcOpticalFlowPyrLK(
        before.small,
        after.small,
        starts,
        guesses,
        winSize=(WINDOW, WINDOW),
        maxLevel=levels,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW | cv2.OPTFLOW_LK_GET_MIN_EIGENVALS,
    )
    ends = np.asarray(found, dtype=np.float64).reshape(-1, 2)
    inside = ((ends > BORDER) & (ends < np.array(after.small.shape[::-1]) - 1 - BORDER)).all(axis=1)
    old, new = _patches(before.small, before.to_small(pixels)), _patches(after.small, ends)
    is_similar = np.einsum("ni,ni->n", old, new) > MIN_CORRELATION
    return after.from_small(ends), (np.ravel(status) > 0) & inside & is_similar


def detect_features(frame: TrackingFrame, present: Floats, markers: Floats) -> Floats:
    """Returns new Shi-Tomasi corners. Empty parts of the picture come first, so that no one object gets most."""
    half = shrunk(frame.small, 2)
    side = max(round(math.sqrt(half.size / GRID_CELLS)), 4)
    rows, columns = (half.shape[0] - 8) // side, (half.shape[1] - 8) // side
    if len(present) > 0.9 * WANTED_FEATURES or min(rows, columns) < 2:
        return np.zeros((0, 2))
    top, left = (half.shape[0] - rows * side) // 2, (half.shape[1] - columns * side) // 2
    strength = cv2.cornerMinEigenVal(half, 3)
    taken = np.round(frame.to_small(present) / 2).astype(int)
    for x, y in taken.tolist():
        strength[max(y - side // 2, 0) : y + side // 2 + 1, max(x - side // 2, 0) : x + side // 2 + 1] = 0
    # A marker's corners are measured better from its edges, and would drift under optical flow.
    for quad in frame.to_small(markers) / 2:
        centre = quad.mean(axis=0)
        outline = np.round(centre + 1.05 * (quad - centre)).astype(np.int32)
        cv2.fillConvexPoly(strength, outline, 0)
        cv2.polylines(strength, [outline], True, 0, 3)
    strength[strength < cv2.dilate(strength, np.ones((7, 7), np.uint8))] = 0
    grid = strength[top : top + rows * side, left : left + columns * side].reshape(rows, side, columns, side)
    cells = grid.transpose(0, 2, 1, 3).reshape(rows * columns, -1)
    best, places = cells.max(axis=1), cells.argmax(axis=1)
    order = np.argsort(-best, kind="stable")[: np.count_nonzero(best > MIN_CORNER_STRENGTH)]
    corners = np.column_stack([order % columns, order // columns]) * side + (left, top)
    corners += np.column_stack([places[order] % side, places[order] // side])

    crowding: dict[tuple[int, ...], int] = {}
    ranks = []
    for block in map(tuple, (np.concatenate([taken, corners]) // (3 * side)).tolist()):
        ranks.append(crowding.get(block, 0))
        crowding[block] = ranks[-1] + 1
    chosen = corners[np.argsort(ranks[len(taken) :], kind="stable")[: WANTED_FEATURES - len(present)]]
    if len(present) + len(chosen) < MIN_FEATURES:
        return np.zeros((0, 2))
    return frame.from_small(2 * chosen + 0.5)


def _patches(picture: Image, centres: Floats) -> Floats:
    """Returns the patch round each centre, normalised so that a dot product of two is their correlation."""
    x, y = centres.T.astype(np.float32)[:, :, None] + PATCH[:, None]
    patches = cv2.remap(picture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
    patches -= patches @ np.full((x.shape[1], 1), 1 / x.shape[1], np.float32)
    return np.asarray(patches / np.sqrt(np.einsum("ni,ni->n", patches, patches) + x.shape[1] / 2)[:, None])
