"""Keeps where the printed markers were in each frame of a solved path, so that a render can paint them out."""

from bisect import bisect_right
from collections.abc import Mapping

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.markers.marker_view import MarkerLayout, MarkerView
from nreal_observer.calibration.markers.pnp import Location


class MarkerLog:
    """Frames are counted as they are added. Only changes are stored, as a camera on a tripod has few."""

    def __init__(self) -> None:
        self._frames = 0
        self._changes: list[int] = [0]
        self._seen: list[Mapping[int, Floats]] = [{}]
        self._part_ends: list[int] = []
        self._layouts: list[MarkerLayout | None] = []

    def add_frame(self, seen: Mapping[int, Floats]) -> None:
        last = self._seen[-1]
        if seen.keys() != last.keys() or not all(np.array_equal(seen[marker], last[marker]) for marker in seen):
            self._changes.append(self._frames)
            self._seen.append(seen)
        self._frames += 1

    def end_part(self, layout: MarkerLayout | None) -> None:
        """Gives the frames since the last part their tracker's final map."""
        self._part_ends.append(self._frames)
        self._layouts.append(layout)

    def view(self, index: int, location: Location, size: tuple[int, int]) -> MarkerView | None:
        layout = self._layouts[bisect_right(self._part_ends, index)] if index < self._frames else None
        return layout.view(location, self._seen[bisect_right(self._changes, index) - 1], size) if layout else None
