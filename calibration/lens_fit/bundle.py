"""Adjusts a lens, the board's flaws and every view's pose together, by Levenberg and Marquardt's method.

OpenCV's calibration is not used: it takes the board to be exact, has no robust loss, and for a fisheye often fails to
start. Its projections and their derivatives are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from nreal_observer.calibration.lens import Floats, Lens, LensModel

# A lens is nine numbers: fx, fy - fx, cx, cy, and five of distortion in OpenCV's order. A fisheye has no fifth.
FOCAL, ASPECT, CX, CY, DISTORTION, LENS_TERMS = 0, 1, 2, 3, 4, 9
# Loose expectations, which only keep what the views say nothing about from wandering.
ASPECT_SPREAD, CENTRE_SPREAD, DISTORTION_SPREAD = 0.3, 0.2, 10.0
MIN_NOISE_PX = 0.02
ROBUST_DEVIATIONS = 2.5
MAX_STEPS = 60
JACKKNIFE_NEEDS = 6  # views; from fewer, its figure is mostly chance


@dataclass(frozen=True, eq=False)
class Sight:
    points: Floats
    flaws: Floats
    pixels: Floats


@dataclass(frozen=True, eq=False)
class Bundle:
    size: tuple[int, int]
    model: LensModel
    free: tuple[int, ...]  # which of `shared` are fitted
    sights: Sequence[Sight]
    shared: Floats  # the lens, then the amount of each flaw
    poses: Floats  # OpenCV's rvec and tvec for each sight

    @property
    def lens(self) -> Lens:
        focal, extra, cx, cy, *distortion = self.shared[: LENS_TERMS - (self.model == "fisheye")].tolist()
        return Lens(*self.size, focal, focal + extra, cx, cy, self.model, tuple(distortion))

    @property
    def flaw_terms(self) -> tuple[int, ...]:
        return tuple(range(LENS_TERMS, len(self.shared)))

    def points_of(self, sight: Sight) -> Floats:
        return np.asarray(sight.points + sight.flaws @ self.shared[LENS_TERMS:])

    def errors(self) -> list[Floats]:
        """For each sight, every corner's distance from where it should be."""
        return [_distances(misses) for misses, _, _ in _linearised(self)]

    def noise(self) -> float:
        """The deviation of one coordinate, unmoved by outliers."""
        return _noise(np.concatenate(self.errors()))


Linearised = list[tuple[Floats, Floats, Floats]]  # for each sight: misses, and their slopes by shared terms and by pose


def adjusted(bundle: Bundle, steps: int = MAX_STEPS) -> Bundle:
    damping, rows = 1e-3, _linearised(bundle)
    for _ in range(steps):
        noise = _noise(np.concatenate([_distances(misses) for misses, _, _ in rows]))
        cost = _cost(bundle, rows, noise)
        while True:
            trial = _stepped(bundle, rows, noise, damping)
            trial_rows = _linearised(trial)
            gain = cost - _cost(trial, trial_rows, noise)
            if gain > 0:
                break
            damping *= 10
            if damping > 1e6:
                return bundle
        bundle, rows, damping = trial, trial_rows, max(damping / 10, 1e-10)
        if gain < 0.01 and damping < 1e-5:
            break
    return bundle


def deviations(bundle: Bundle) -> Floats:
    """The standard deviations of fx, fy, cx and cy.

    Least squares takes every corner's error to be its own, but a view's corners err together. So this is the larger
    of that figure and the jackknife's, which is from how the lens moves as each view in turn is left out.
    """
    rows, noise = _linearised(bundle), bundle.noise()
    parts = [_without_pose(*row, noise, 0.0)[:2] for row in rows]
    prior, _ = _prior(bundle)
    total = sum((curvature for curvature, _ in parts), np.diag(prior))
    count = sum(len(misses) for misses, _, _ in rows)
    spare = max(count - 6 * len(rows) - len(bundle.free), 1)
    covariances = [_solve(total, np.eye(len(total))) * count / spare]
    if len(rows) >= JACKKNIFE_NEEDS:
        moves = np.array([_solve(total - curvature, slope) for curvature, slope in parts])
        covariances.append(np.cov(moves.T, bias=True) * (len(rows) - 1))
    reading = np.eye(len(bundle.shared))[:4]
    reading[ASPECT, FOCAL] = 1
    reading = reading[:, bundle.free]
    return np.asarray(np.sqrt(np.max([np.abs(np.diag(reading @ each @ reading.T)) for each in covariances], axis=0)))


def _linearised(bundle: Bundle) -> Linearised:
    lens = bundle.lens
    rows: Linearised = []
    matrix, distortion = lens.matrix, np.array(lens.distortion)
    for sight, pose in zip(bundle.sights, bundle.poses, strict=True):
        points = bundle.points_of(sight)[:, None]
        if bundle.model == "fisheye":
            pixels, slopes = cv2.fisheye.projectPoints(points, pose[:3], pose[3:], matrix, distortion)
            by_lens, by_pose = np.column_stack([slopes[:, :8], np.zeros(len(slopes))]), slopes[:, 8:14]
        else:
            pixels, slopes = cv2.projectPoints(points, pose[:3], pose[3:], matrix, distortion)
            by_lens, by_pose = slopes[:, 6:15].copy(), slopes[:, :6]
        by_lens[:, FOCAL] += by_lens[:, ASPECT]
        by_point = (by_pose[:, 3:] @ cv2.Rodrigues(pose[:3])[0]).reshape(-1, 2, 3)
        by_flaw = (by_point @ sight.flaws).reshape(len(by_lens), sight.flaws.shape[2])
        misses = np.ravel(pixels) - sight.pixels.ravel()
        rows.append((misses, np.hstack([by_lens, by_flaw])[:, bundle.free], np.asarray(by_pose, np.float64)))
    return rows


def _prior(bundle: Bundle) -> tuple[Floats, Floats]:
    """For each fitted term, the weight of what is expected of it, and how far it is from that."""
    spreads, expected, side = np.ones(len(bundle.shared)), np.zeros(len(bundle.shared)), max(bundle.size)
    spreads[:DISTORTION] = np.inf, ASPECT_SPREAD * side, CENTRE_SPREAD * side, CENTRE_SPREAD * side
    spreads[DISTORTION:LENS_TERMS] = DISTORTION_SPREAD
    expected[[CX, CY]] = (np.array(bundle.size) - 1) / 2
    return spreads.take(bundle.free) ** -2.0, (bundle.shared - expected).take(bundle.free)


def _cost(bundle: Bundle, rows: Linearised, noise: float) -> float:
    """Huber's: it grows only in proportion for a corner that is far out."""
    errors = np.concatenate([_distances(misses) for misses, _, _ in rows]) / noise
    near = np.minimum(errors, ROBUST_DEVIATIONS)
    weights, offsets = _prior(bundle)
    cost = float(np.sum(near * (2 * errors - near)) + weights @ offsets**2)
    return cost if math.isfinite(cost) and min(bundle.lens.fx, bundle.lens.fy) > 1 else math.inf


def _stepped(bundle: Bundle, rows: Linearised, noise: float, damping: float) -> Bundle:
    parts = [_without_pose(*row, noise, damping) for row in rows]
    weights, offsets = _prior(bundle)
    curvature = sum((part[0] for part in parts), np.diag(weights))
    step = -_solve(curvature + damping * np.diag(np.diag(curvature)), sum((p[1] for p in parts), weights * offsets))
    shared = bundle.shared.copy()
    shared[list(bundle.free)] += step
    return replace(bundle, shared=shared, poses=bundle.poses - [part[2] @ np.append(step, 1) for part in parts])


def _without_pose(
    misses: Floats, by_shared: Floats, by_pose: Floats, noise: float, damping: float
) -> tuple[Floats, Floats, Floats]:
    """One sight's curvature and slope in the shared terms, with its pose following them; and how it follows."""
    trust = np.minimum(1, ROBUST_DEVIATIONS * noise / np.maximum(_distances(misses), 1e-12))
    weighted = np.column_stack([by_pose, by_shared, misses]) * (np.repeat(np.sqrt(trust), 2) / noise)[:, None]
    normal = weighted.T @ weighted
    follows = _solve(normal[:6, :6] * (1 + damping * np.eye(6)), normal[:6, 6:])
    reduced = normal[6:-1, 6:] - normal[6:-1, :6] @ follows
    return reduced[:, :-1], reduced[:, -1], follows


def _solve(matrix: Floats, right: Floats) -> Floats:
    try:
        return np.asarray(np.linalg.solve(matrix, right), np.float64)
    except np.linalg.LinAlgError:
        return np.full(right.shape, np.nan)


def _distances(misses: Floats) -> Floats:
    return np.hypot(misses[::2], misses[1::2])


def _noise(errors: Floats) -> float:
    return max(float(np.median(errors)) / math.sqrt(math.log(4)), MIN_NOISE_PX)  # the median of Rayleigh's distribution
