"""Follows the scene's own corners from a reference picture, at about 640 pixels across."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.detection import Image, shrunk
from nreal_observer.calibration.tracking.sights import Flags

LONGEST_SIDE = 900
WANTED = 150
FEWEST = 12  # with fewer, the slow slipping of each would not average out
CELLS = 400  # each holds one feature at most
WINDOW = 17
BORDER = 6
MOST_GAIN = 2.0
LIKENESS = 0.7  # the least correlation of two patches that show the same thing
FAINTEST = 2.5e-4  # a corner's strength, above what a camera's noise makes of a blank wall
PATCH = np.mgrid[-5:6:2, -5:6:2].reshape(2, -1).astype(np.float32)


@dataclass
class Shot:
    gray: Image

    @cached_property
    def factor(self) -> int:
        return math.ceil(int(max(self.gray.shape)) / LONGEST_SIDE)

    @cached_property
    def small(self) -> Image:
        """With most of the local brightness taken out, so that a change of exposure does not move the features."""
        small = shrunk(self.gray, self.factor)
        local = cv2.blur(small, (31, 31))
        gain = min(128 / (float(local[::16, ::16].mean()) + 1), MOST_GAIN)
        return np.asarray(cv2.addWeighted(small, gain, local, -0.85 * gain, 109), dtype=np.uint8)

    @cached_property
    def thumbnail(self) -> Floats:
        return shrunk(self.small, 8).astype(np.float64)

    def to_small(self, pixels: Floats) -> Floats:
        return (pixels + 0.5) / self.factor - 0.5

    def from_small(self, points: Floats) -> Floats:
        return (points + 0.5) * self.factor - 0.5


def carry(before: Shot, after: Shot, pixels: Floats, shift: Floats, levels: int = 3) -> tuple[Floats, Flags]:
    """Where each pixel has gone, and whether it looks the same there. `shift` is a guess."""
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
    alike = np.einsum("ni,ni->n", old, new) > LIKENESS
    return after.from_small(ends), (np.ravel(status) > 0) & inside & alike


def new_features(shot: Shot, present: Floats, markers: Floats) -> Floats:
    """The strongest corners of the emptiest parts of the picture, so that no one thing gets most of them."""
    half = shrunk(shot.small, 2)
    side = max(round(math.sqrt(half.size / CELLS)), 4)
    rows, columns = (half.shape[0] - 8) // side, (half.shape[1] - 8) // side
    if len(present) > 0.9 * WANTED or min(rows, columns) < 2:
        return np.zeros((0, 2))
    top, left = (half.shape[0] - rows * side) // 2, (half.shape[1] - columns * side) // 2
    strength = cv2.cornerMinEigenVal(half, 3)
    taken = np.round(shot.to_small(present) / 2).astype(int)
    for x, y in taken.tolist():
        strength[max(y - side // 2, 0) : y + side // 2 + 1, max(x - side // 2, 0) : x + side // 2 + 1] = 0
    for quad in shot.to_small(markers) / 2:  # their corners are measured better by their edges, and would drift here
        centre = quad.mean(axis=0)
        outline = np.round(centre + 1.05 * (quad - centre)).astype(np.int32)
        cv2.fillConvexPoly(strength, outline, 0)
        cv2.polylines(strength, [outline], True, 0, 3)
    strength[strength < cv2.dilate(strength, np.ones((7, 7), np.uint8))] = 0
    grid = strength[top : top + rows * side, left : left + columns * side].reshape(rows, side, columns, side)
    cells = grid.transpose(0, 2, 1, 3).reshape(rows * columns, -1)
    best, places = cells.max(axis=1), cells.argmax(axis=1)
    order = np.argsort(-best, kind="stable")[: np.count_nonzero(best > FAINTEST)]
    corners = np.column_stack([order % columns, order // columns]) * side + (left, top)
    corners += np.column_stack([places[order] % side, places[order] // side])

    crowding: dict[tuple[int, ...], int] = {}
    ranks = []
    for district in map(tuple, (np.concatenate([taken, corners]) // (3 * side)).tolist()):
        ranks.append(crowding.get(district, 0))
        crowding[district] = ranks[-1] + 1
    chosen = corners[np.argsort(ranks[len(taken) :], kind="stable")[: WANTED - len(present)]]
    if len(present) + len(chosen) < FEWEST:
        return np.zeros((0, 2))
    return shot.from_small(2 * chosen + 0.5)


def _patches(picture: Image, centres: Floats) -> Floats:
    x, y = centres.T.astype(np.float32)[:, :, None] + PATCH[:, None]
    patches = cv2.remap(picture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
    patches -= patches @ np.full((x.shape[1], 1), 1 / x.shape[1], np.float32)
    return np.asarray(patches / np.sqrt(np.einsum("ni,ni->n", patches, patches) + x.shape[1] / 2)[:, None])
