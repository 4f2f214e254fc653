"""Finds the time offset between two cameras on one rig, from their paths round the anchor."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.delay.series import PoseSeries, local_minima
from nreal_observer.calibration.geometry.pose import Pose

# In seconds. Movements are compared, not positions, because a rough lens bends a path but hardly changes its movements.
TICK, SMOOTHING, MOVE, LONGEST_GAP = 0.02, 0.06, 0.3, 0.35
MIN_OVERLAP, MAX_LENGTH = 2.0, 6 * 3600.0
MIN_OVERLAP_SHARE = 0.2  # of the shorter path
MIN_MOVE = 0.004  # metres, or radians
OUTLIER_STEPS = 3.0  # a pose this many usual steps from its neighbours is a misreading
CANDIDATES, DISTINCT = 6, 0.4
MAX_UNEXPLAINED, MIN_CONFIDENCE = 0.25, 0.5
MAX_COMPARED = 3000
NO_MATCH = (
    "The two clips' camera motion has no clear match. The cameras must be fixed to each other, and move unevenly "
    "for some seconds while both see the anchor."
)


@dataclass(frozen=True)
class _Path:
    origin_ns: int
    poses: Floats  # 3 by 4, at each tick
    moves: Floats  # from each pose to the pose MOVE seconds later
    is_known: Flags


@dataclass(frozen=True)
class _Match:
    ticks: float
    unexplained: float  # 0 if the moves are those of one rig, and about 1 if they are unrelated
    overlap: int


def offset_between_paths(a: Iterable[tuple[int, Pose]], b: Iterable[tuple[int, Pose]]) -> tuple[int, float]:
    """Returns what to add to `b`'s times to get `a`'s, and a confidence up to 1. Both hold `(t_ns,
    anchor_from_camera)`.
    """
    from scipy.optimize import minimize_scalar

    first, second = _resampled(a), _resampled(b)
    matches = []
    for lag in _likely_lags(first, second):
        found = minimize_scalar(
            lambda ticks: _match(first, second, ticks).unexplained, bounds=(lag - 8, lag + 8), options={"xatol": 0.01}
        )
        matches.append(_match(first, second, float(found.x)))
    if not matches:
        raise UserError(NO_MATCH)
    # A short overlap of smooth motion can match by chance.
    best = min(matches, key=lambda match: math.log(match.unexplained + 1e-3) * math.sqrt(match.overlap))
    rivals = [match for match in matches if abs(match.ticks - best.ticks) * TICK > DISTINCT]
    rivals = [match for match in rivals if 2 * match.overlap >= best.overlap]
    rivals += [_match(first, second, best.ticks + side * 2 * DISTINCT / TICK) for side in (-1, 1)]
    confidence = 1 - (best.unexplained + 1e-3) / (min(rival.unexplained for rival in rivals) + 1e-3)
    if best.unexplained > MAX_UNEXPLAINED or confidence < MIN_CONFIDENCE:
        raise UserError(NO_MATCH)
    return first.origin_ns - second.origin_ns + round(best.ticks * TICK * SECOND), confidence


def _resampled(samples: Iterable[tuple[int, Pose]]) -> _Path:
    """Returns the path without outliers, smoothed and sampled at every TICK."""
    from scipy.ndimage import gaussian_filter1d, median_filter, minimum_filter1d

    series, span = PoseSeries(samples), round(MOVE / TICK)
    length = series.times[-1] if len(series.times) else 0.0
    if length > MAX_LENGTH:
        raise UserError(f"A clip is over {MAX_LENGTH / 3600:.0f} hours long, which is too long to sync by motion.")
    times = np.arange(0, length, TICK)
    is_known = minimum_filter1d(series.covers(times, LONGEST_GAP), span + 12, mode="constant")[span // 2 :][
        : -span // 2
    ]
    if is_known.sum() * TICK < MIN_OVERLAP:
        raise UserError("One clip shows the anchor too briefly to be synced by its motion. It needs 3 s or more.")
    entries = series.matrices.reshape(-1, 12)
    deviations = np.linalg.norm(entries - median_filter(entries, (7, 1), mode="nearest"), axis=1)
    is_inlier = (
        deviations <= OUTLIER_STEPS * np.quantile(np.linalg.norm(np.diff(entries, axis=0), axis=1), 0.75) + MIN_MOVE
    )
    poses = np.column_stack([np.interp(times, series.times[is_inlier], entry) for entry in entries[is_inlier].T])
    # Smoothing the matrices' entries keeps the rigid transform between the two cameras exact.
    poses = gaussian_filter1d(poses, SMOOTHING / TICK, axis=0).reshape(-1, 3, 4)
    moves = poses[span:] - poses[:-span]
    if np.sum(np.linalg.norm(moves[is_known], axis=(1, 2)) > MIN_MOVE) * TICK < 0.5:
        raise UserError("A camera moves too little to be synced by its motion. Sway the rig, or sync by sound.")
    return _Path(series.origin_ns, poses[:-span], moves, is_known)


def _likely_lags(first: _Path, second: _Path) -> list[int]:
    """Returns lags in ticks, by correlating rotations (equal all over a rig) and translations (nearly equal)."""
    from scipy.signal import fftconvolve

    def correlated(one: Floats, other: Floats) -> Floats:
        return np.asarray(fftconvolve(one, other[::-1], axes=0).sum(axis=1))

    signals, knowns = [], []
    for path in (first, second):
        rotations = np.cross(path.poses[..., :3], path.moves[..., :3], axis=1).sum(axis=2) / 2
        signal = np.column_stack([rotations, path.moves[..., 3] / 2])
        sizes = np.linalg.norm(signal, axis=1, keepdims=True)
        most = max(np.quantile(sizes[path.is_known], 0.9), MIN_MOVE)  # a cap, so that a few outliers do not decide
        knowns.append(path.is_known[:, None].astype(float))
        signals.append(signal * most / np.maximum(sizes, most) * knowns[-1])
    powers = [np.sum(signal**2, axis=1, keepdims=True) for signal in signals]
    overlaps = correlated(*knowns)
    power = correlated(powers[0], knowns[1]) + correlated(knowns[0], powers[1])
    unexplained = 1 - 2 * correlated(*signals) / (np.abs(power) + 1e-9)
    least = max(MIN_OVERLAP / TICK, MIN_OVERLAP_SHARE * min(known.sum() for known in knowns))
    scores = np.log(np.abs(unexplained) + 0.02) * np.sqrt(np.abs(overlaps))
    positions = local_minima(np.where(overlaps > least - 0.5, scores, np.inf))[:CANDIDATES]
    return [int(position) - (len(second.poses) - 1) for position in positions]


def _match(first: _Path, second: _Path, ticks: float) -> _Match:
    """Measures how well one rigid mount explains both cameras' movements at this lag."""
    whole, part = math.floor(ticks), ticks % 1
    own = np.arange(max(-whole, 0), min(len(second.poses), len(first.poses) - whole - 1))
    own = own[second.is_known[own] & first.is_known[own + whole] & first.is_known[own + whole + 1]]
    overlap, own = len(own), own[:: len(own) // MAX_COMPARED + 1]
    if overlap * TICK < MIN_OVERLAP / 2:
        return _Match(ticks, 1.0, overlap)
    poses, moves = (
        (1 - part) * rows[own + whole] + part * rows[own + whole + 1] for rows in (first.poses, first.moves)
    )
    apart = second.poses[own].copy()
    apart[..., 3] -= poses[..., 3]
    mount = np.vstack([np.median(poses[..., :3].transpose(0, 2, 1) @ apart, axis=0), (0, 0, 0, 1)])
    expected, seen = moves @ mount, second.moves[own]
    sizes = np.sum(expected**2 + seen**2, axis=(1, 2)) + 1e-12
    weights = np.minimum(sizes, max(np.quantile(sizes, 0.8), MIN_MOVE**2 * 25))
    return _Match(
        ticks, float(np.average(np.sum((expected - seen) ** 2, axis=(1, 2)) / sizes, weights=weights)), overlap
    )
