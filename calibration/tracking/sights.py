"""What one picture shows: features, with ids from 0 up, and corners of the print, with negative ids."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.lens import Floats

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

NEXT_CORNER = np.array([1, 2, 3, 0])
FIRST_CHESS_CORNER = 1 << 24  # above the corners of any dictionary's markers


def corner_ids(markers: Iterable[int]) -> Ints:
    return -1 - (4 * np.array(list(markers), dtype=np.int64)[:, None] + np.arange(4)).ravel()


def chess_ids(corners: Ints) -> Ints:
    return -1 - FIRST_CHESS_CORNER - corners


@dataclass(frozen=True)
class Sights:
    """A marker's four corners always stand together, in order."""

    ids: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    pixels: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    noise: Floats = field(default_factory=lambda: np.zeros(0))  # standard deviations, in pixels

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: Flags) -> "Sights":
        if which.all():
            return self
        return Sights(self.ids[which], self.pixels.compress(which, axis=0), self.noise[which])

    @staticmethod
    def joined(*parts: "Sights") -> "Sights":
        return Sights(
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.pixels for part in parts]),
            np.concatenate([part.noise for part in parts]),
        )

    @property
    def features(self) -> "Sights":
        return self[self.ids >= 0]

    @cached_property
    def of_marker(self) -> Flags:
        return (self.ids < 0) & (self.ids >= -FIRST_CHESS_CORNER)

    @cached_property
    def markers(self) -> list[int]:
        return [(-1 - corner) // 4 for corner in self.ids[self.of_marker][::4].tolist()]

    @cached_property
    def quads(self) -> Floats:
        return self.pixels[self.of_marker].reshape(-1, 4, 2)

    def without(self, marker: int) -> "Sights":
        return self[(-1 - self.ids) // 4 != marker]


def side_lengths(quads: Floats) -> Floats:
    sides = quads - quads.take(NEXT_CORNER, 1)
    return np.hypot(sides[..., 0], sides[..., 1])


def middle(values: Floats) -> float:
    """The upper median. `np.median` takes ten times as long on so few."""
    ordered = values.copy()
    ordered.sort()
    return float(ordered[len(ordered) // 2])


def among(ids: Ints, others: Ints) -> Flags:
    """`np.isin`, without its overhead."""
    return rows_of(ids, np.sort(others)) >= 0


def rows_of(wanted: Ints, ascending: Ints) -> Ints:
    """Where each id stands among the sorted ones, or -1."""
    if not len(ascending):
        return np.full(len(wanted), -1)
    rows = ascending.searchsorted(wanted)
    rows[ascending.take(rows, mode="clip") != wanted] = -1
    return rows
