"""Keeps where the printed markers were in each frame of a solved path, so that a render can paint them out."""

from bisect import bisect_right
from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.markers.marker_view import MarkerLayout, MarkerView
from nreal_observer.calibration.markers.pnp import Location

PackedCorners = dict[int, bytes]  # by marker


class StoredMarkers(Struct, frozen=True):
    """A `MarkerLog` as plain data."""

    changes: list[int]
    seen: list[PackedCorners]
    part_ends: list[int]
    layouts: list[tuple[PackedCorners, frozenset[int], Pose, Lens] | None]


class MarkerLog:
    """Frames are counted as they are added. Only changes are stored, as a camera on a tripod has few."""

    def __init__(self) -> None:
        self._frames = 0
        self._changes: list[int] = [0]
        self._seen: list[PackedCorners] = [{}]
        self._part_ends: list[int] = []
        self._layouts: list[MarkerLayout | None] = []

    @staticmethod
    def of(stored: StoredMarkers) -> "MarkerLog":
        log = MarkerLog()
        log._changes, log._seen, log._part_ends = stored.changes, stored.seen, stored.part_ends
        log._frames = max(stored.part_ends, default=0)
        log._layouts = [MarkerLayout(_unpacked(one[0]), *one[1:]) if one else None for one in stored.layouts]
        return log

    def stored(self) -> StoredMarkers:
        layouts = [
            (_packed(one.corners), one.of_anchor, one.anchor_from_board, one.lens) if one else None
            for one in self._layouts
        ]
        return StoredMarkers(self._changes, self._seen, self._part_ends, layouts)

    def add_frame(self, seen: Mapping[int, Floats]) -> None:
        if (packed := _packed(seen)) != self._seen[-1]:
            self._changes.append(self._frames)
            self._seen.append(packed)
        self._frames += 1

    def end_part(self, layout: MarkerLayout | None) -> None:
        """Gives the frames since the last part their tracker's final map."""
        self._part_ends.append(self._frames)
        self._layouts.append(layout)

    def view(self, index: int, location: Location, size: tuple[int, int]) -> MarkerView | None:
        layout = self._layouts[bisect_right(self._part_ends, index)] if index < self._frames else None
        seen = self._seen[bisect_right(self._changes, index) - 1]
        return layout.view(location, _unpacked(seen), size) if layout else None


def _packed(corners: Mapping[int, Floats]) -> PackedCorners:
    return {int(marker): np.asarray(quad, "<f8").tobytes() for marker, quad in corners.items()}


def _unpacked(packed: PackedCorners) -> dict[int, Floats]:
    return {marker: np.frombuffer(data, "<f8").reshape(-1, 3).copy() for marker, data in packed.items()}
