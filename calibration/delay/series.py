"""A sequence of poses as arrays, and two numeric helpers of the offset searches."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.base.arrays import Flags, Floats
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.pose import Pose

MIN_SPACING_NS = 4 * MILLISECOND  # a curve through samples closer than this would swing with their noise


class PoseSeries:
    """Sorted poses as 3 by 4 matrices, with their times in seconds from `origin_ns`."""

    def __init__(self, samples: Iterable[tuple[int, Pose]], origin_ns: int | None = None) -> None:
        kept: list[tuple[int, Pose]] = []
        for t_ns, pose in sorted(samples, key=lambda sample: sample[0]):
            if not kept or t_ns - kept[-1][0] >= MIN_SPACING_NS:
                kept.append((t_ns, pose))
        self.origin_ns = (kept[0][0] if kept else 0) if origin_ns is None else origin_ns
        matrices = np.array([pose.rows()[:3] for _, pose in kept]).reshape(-1, 3, 4)
        is_valid = np.isfinite(matrices).all(axis=(1, 2))
        self.times: Floats = np.array([(t_ns - self.origin_ns) / SECOND for t_ns, _ in kept])[is_valid]
        self.matrices: Floats = matrices[is_valid]

    def covers(self, times: Floats, longest_gap: float) -> Flags:
        """Returns whether each time lies between two samples that are at most `longest_gap` seconds apart."""
        gaps = np.diff(self.times, prepend=-np.inf, append=np.inf)
        return np.asarray(gaps[np.searchsorted(self.times, times)] <= longest_gap)


def local_minima(costs: Floats) -> NDArray[np.intp]:
    """Returns the indices of the finite local minima, the lowest first."""
    padded = np.pad(costs, 1, constant_values=np.inf)
    indices = np.flatnonzero((costs < padded[:-2]) & (costs <= padded[2:]))
    return indices[np.argsort(costs[indices], kind="stable")]


def nearest_rotation(matrix: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right)
