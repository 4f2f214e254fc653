"""Observations: the pixels at which a frame shows features and fiducials.

A feature is a natural corner, and its id is 0 or more. A fiducial is a corner of a marker or of a ChArUco board, and
its id is negative.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats, Ints

NEXT_CORNER = np.array([1, 2, 3, 0])
FIRST_CHESS_CORNER = 1 << 24  # above the corners of any dictionary's markers


def corner_ids(markers: Iterable[int]) -> Ints:
    return -1 - (4 * np.array(list(markers), dtype=np.int64)[:, None] + np.arange(4)).ravel()


def chess_ids(corners: Ints) -> Ints:
    return -1 - FIRST_CHESS_CORNER - corners


@dataclass(frozen=True)
class Observations:
    """The observations of one frame, as parallel arrays. A marker's four corners are always adjacent and in order."""

    ids: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    pixels: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    noise: Floats = field(default_factory=lambda: np.zeros(0))  # standard deviations, in pixels

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: Flags) -> "Observations":
        if which.all():
            return self
        return Observations(self.ids[which], self.pixels.compress(which, axis=0), self.noise[which])

    @staticmethod
    def joined(*parts: "Observations") -> "Observations":
        return Observations(
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.pixels for part in parts]),
            np.concatenate([part.noise for part in parts]),
        )

    @property
    def features(self) -> "Observations":
        return self[self.ids >= 0]

    @cached_property
    def is_marker_corner(self) -> Flags:
        return (self.ids < 0) & (self.ids >= -FIRST_CHESS_CORNER)

    @cached_property
    def markers(self) -> list[int]:
        return [(-1 - corner) // 4 for corner in self.ids[self.is_marker_corner][::4].tolist()]

    @cached_property
    def quads(self) -> Floats:
        """The four corner pixels of each marker in `markers`."""
        return self.pixels[self.is_marker_corner].reshape(-1, 4, 2)

    def without_marker(self, marker: int) -> "Observations":
        return self[(-1 - self.ids) // 4 != marker]


def side_lengths(quads: Floats) -> Floats:
    sides = quads - quads.take(NEXT_CORNER, 1)
    return np.hypot(sides[..., 0], sides[..., 1])


def upper_median(values: Floats) -> float:
    """Returns the median, or the upper of the two middle values. `np.median` takes ten times as long on so few."""
    ordered = values.copy()
    ordered.sort()
    return float(ordered[len(ordered) // 2])


def is_in(ids: Ints, others: Ints) -> Flags:
    """Does what `np.isin` does, without its overhead."""
    return rows_of(ids, np.sort(others)) >= 0


def rows_of(wanted: Ints, ascending: Ints) -> Ints:
    """Returns the index of each wanted id in the sorted array, or -1."""
    if not len(ascending):
        return np.full(len(wanted), -1)
    rows = ascending.searchsorted(wanted)
    rows[ascending.take(rows, mode="clip") != wanted] = -1
    return rows
