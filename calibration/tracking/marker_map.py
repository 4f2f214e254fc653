"""Where the markers lie: fixed ones as the board says, and the others as far as they have been measured."""

from dataclasses import dataclass, field

import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.sights import Ints, chess_ids, corner_ids, rows_of
from nreal_observer.calibration.tracking.view import cross, turn

# A marker's unknowns: shifts along its right, its top and its normal, turns about those, and its size's logarithm.
MARKER_TERMS = 7
LAID_BY_HAND = np.array([0.01, 0.01, 0.0005, 0.004, 0.004, 0.035, 0.001])
FOUND_ANYWHERE = np.array([0.3, 0.3, 0.3, 0.5, 0.5, 0.5, 0.3])
MOST_MOVABLE = 40  # each adds to the cost of every adjustment


@dataclass
class Movable:
    marker: int
    doubt: Floats  # of where it was first put
    offset: Floats = field(default_factory=lambda: np.zeros(MARKER_TERMS))  # from there


def axes_of(corners: Floats) -> Floats:
    """For each square of corners, its right, top and normal as columns."""
    right = corners[:, 1] + corners[:, 2] - corners[:, 0] - corners[:, 3]
    top = corners[:, 0] + corners[:, 1] - corners[:, 2] - corners[:, 3]
    axes = np.stack([right, top, cross(right, top)], axis=2)
    return np.asarray(axes / np.linalg.norm(axes, axis=1, keepdims=True))


class MarkerMap:
    def __init__(self, corners: dict[int, Floats], loose: frozenset[int], chess_corners: Floats) -> None:
        self.corners = dict(corners)
        self.of_anchor = set(corners)  # the rest are extra, and give way to these
        self.movable = [Movable(marker, LAID_BY_HAND) for marker in sorted(loose & set(corners))[:MOST_MOVABLE]]
        self.has_loose = bool(self.movable)
        self.chess_corners = chess_corners
        self._index()

    def rows(self, ids: Ints) -> Ints:
        """Into `points` and `slots`; -1 for what is not mapped."""
        return rows_of(ids, self._ids)

    def add(self, marker: int, corners: Floats) -> None:
        self.corners[marker] = corners
        self.movable.append(Movable(marker, FOUND_ANYWHERE))
        self._index()

    def loosen(self) -> int:
        """Lets the anchor's markers be measured too. Returns how many more are movable."""
        new = [Movable(marker, LAID_BY_HAND) for marker in sorted(self.of_anchor) if self.slot(marker) is None]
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
        for movable, axes, centre, step in zip(self.movable, self.axes, self.centres, steps, strict=True):
            arms = (self.corners[movable.marker] - centre) @ turn(axes @ step[3:6]).T
            self.corners[movable.marker] = centre + axes @ step[:3] + arms * np.exp(step[6])
            movable.offset = movable.offset + step
        if self.movable:
            self._place()

    def _index(self) -> None:
        ids = np.concatenate([corner_ids(self.corners), chess_ids(np.arange(len(self.chess_corners)))])
        self._order = np.argsort(ids)
        self._ids = ids[self._order]
        slots = {movable.marker: slot for slot, movable in enumerate(self.movable)}
        of_corners = [slots.get(marker, -1) for marker in self.corners for _ in range(4)]
        self.slots = np.array(of_corners + [-1] * len(self.chess_corners), dtype=np.int64)[self._order]
        self._place()

    def _place(self) -> None:
        self.points = np.concatenate([*self.corners.values(), self.chess_corners])[self._order]
        squares = np.array([self.corners[movable.marker] for movable in self.movable]).reshape(-1, 4, 3)
        self.centres, self.axes = squares.mean(axis=1), axes_of(squares)
