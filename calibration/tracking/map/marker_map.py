"""The markers' 3D corners. Fixed markers lie where the board says, and bundle adjustment moves the others."""

from dataclasses import dataclass, field

import numpy as np

from nreal_observer.calibration.base.arrays import Floats, Ints
from nreal_observer.calibration.geometry.camera_pose import cross, rotation_matrix
from nreal_observer.calibration.tracking.map.observations import chess_ids, corner_ids, rows_of

# A marker's unknowns: shifts along its right, top and normal, rotations about those axes, and the log of its size.
MARKER_TERMS = 7
HAND_LAID_SIGMA = np.array([0.01, 0.01, 0.0005, 0.004, 0.004, 0.035, 0.001])
EXTRA_MARKER_SIGMA = np.array([0.3, 0.3, 0.3, 0.5, 0.5, 0.5, 0.3])
MAX_MOVABLE = 40  # each one makes every bundle adjustment slower


@dataclass
class MovableMarker:
    """A marker whose pose and size are unknowns of bundle adjustment."""

    marker: int
    sigma: Floats  # of the prior on its first place
    offset: Floats = field(default_factory=lambda: np.zeros(MARKER_TERMS))  # from its first place


def _marker_axes(corners: Floats) -> Floats:
    """Returns each marker's right, top and normal, as the columns of a matrix."""
    right = corners[:, 1] + corners[:, 2] - corners[:, 0] - corners[:, 3]
    top = corners[:, 0] + corners[:, 1] - corners[:, 2] - corners[:, 3]
    axes = np.stack([right, top, cross(right, top)], axis=2)
    return np.asarray(axes / np.linalg.norm(axes, axis=1, keepdims=True))


class MarkerMap:
    """The corners of all mapped markers and of a ChArUco board.

    `points` has a row for each corner. `slots` gives that corner's index in `movable`, or -1 if it is fixed.
    """

    def __init__(self, corners: dict[int, Floats], loose: frozenset[int], chess_corners: Floats) -> None:
        self.corners = dict(corners)
        self.of_anchor = set(corners)  # any other marker is an extra one, and is trusted less
        self.movable = [MovableMarker(marker, HAND_LAID_SIGMA) for marker in sorted(loose & set(corners))[:MAX_MOVABLE]]
        self.has_loose = bool(self.movable)
        self.chess_corners = chess_corners
        self._index()

    def rows(self, ids: Ints) -> Ints:
        """Returns each id's row in `points` and `slots`, or -1 if it is not mapped."""
        return rows_of(ids, self._ids)

    def add(self, marker: int, corners: Floats) -> None:
        self.corners[marker] = corners
        self.movable.append(MovableMarker(marker, EXTRA_MARKER_SIGMA))
        self._index()

    def loosen(self) -> int:
        """Makes all the anchor's markers movable. Returns how many were fixed before."""
        new = [MovableMarker(marker, HAND_LAID_SIGMA) for marker in sorted(self.of_anchor) if self.slot(marker) is None]
        self.movable, self.has_loose = self.movable + new, True
        self._index()
        return len(new)

    def slot(self, marker: int) -> int | None:
        return next((slot for slot, movable in enumerate(self.movable) if movable.marker == marker), None)

    def remove(self, marker: int) -> None:
        del self.corners[marker]
        self.of_anchor.discard(marker)
        self.movable = [movable for movable in self.movable if movable.marker != marker]
        self._index()

    def move(self, steps: Floats) -> None:
        """Applies a solver's step to each movable marker."""
        for movable, axes, centre, step in zip(self.movable, self.axes, self.centres, steps, strict=True):
            offsets = (self.corners[movable.marker] - centre) @ rotation_matrix(axes @ step[3:6]).T
            self.corners[movable.marker] = centre + axes @ step[:3] + offsets * np.exp(step[6])
            movable.offset = movable.offset + step
        if self.movable:
            self._update_geometry()

    def _index(self) -> None:
        ids = np.concatenate([corner_ids(self.corners), chess_ids(np.arange(len(self.chess_corners)))])
        self._order = np.argsort(ids)
        self._ids = ids[self._order]
        slots = {movable.marker: slot for slot, movable in enumerate(self.movable)}
        of_corners = [slots.get(marker, -1) for marker in self.corners for _ in range(4)]
        self.slots = np.array(of_corners + [-1] * len(self.chess_corners), dtype=np.int64)[self._order]
        self._update_geometry()

    def _update_geometry(self) -> None:
        self.points = np.concatenate([*self.corners.values(), self.chess_corners])[self._order]
        squares = np.array([self.corners[movable.marker] for movable in self.movable]).reshape(-1, 4, 3)
        self.centres, self.axes = squares.mean(axis=1), _marker_axes(squares)
