"""Bundle adjustment of a lens, the board's deformations and every view's pose, by Levenberg-Marquardt.

It uses OpenCV's projections and their Jacobians, but not OpenCV's calibration. That takes the board to be exact, has no
robust loss, and often fails to start for a fisheye.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.lens import Lens, LensModel

# A lens is nine numbers: fx, fy - fx, cx, cy, and five of distortion in OpenCV's order. A fisheye has no fifth.
FOCAL, ASPECT, CX, CY, DISTORTION, LENS_TERMS = 0, 1, 2, 3, 4, 9
# Weak priors, which only hold the terms that the views do not determine.
ASPECT_SPREAD, CENTRE_SPREAD, DISTORTION_SPREAD = 0.3, 0.2, 10.0
MIN_NOISE_PX = 0.02
ROBUST_DEVIATIONS = 2.5
MAX_STEPS = 60
MIN_JACKKNIFE_VIEWS = 6  # with fewer, its result is mostly chance


@dataclass(frozen=True, eq=False)
class ViewPoints:
    """The corners of one view: their nominal 3D points, how each deformation moves them, and their pixels."""

    points: Floats
    deformations: Floats
    pixels: Floats


@dataclass(frozen=True, eq=False)
class LensBundle:
    """The observations of a lens fit, and the current values of its unknowns."""

    size: tuple[int, int]
    model: LensModel
    free: tuple[int, ...]  # which of `shared` are fitted
    observations: Sequence[ViewPoints]
    shared: Floats  # the lens, then the amount of each deformation
    poses: Floats  # OpenCV's rvec and tvec for each view

    @property
    def lens(self) -> Lens:
        focal, extra, cx, cy, *distortion = self.shared[: LENS_TERMS - (self.model == "fisheye")].tolist()
        return Lens(*self.size, focal, focal + extra, cx, cy, self.model, tuple(distortion))

    @property
    def deformation_terms(self) -> tuple[int, ...]:
        return tuple(range(LENS_TERMS, len(self.shared)))

    def points_of(self, observed: ViewPoints) -> Floats:
        return np.asarray(observed.points + observed.deformations @ self.shared[LENS_TERMS:])

    def errors(self) -> list[Floats]:
        """Returns, for each view, every corner's reprojection error in pixels."""
        return [_distances(residuals) for residuals, _, _ in _linearised(self)]

    def noise(self) -> float:
        """Returns a robust estimate of the standard deviation of one pixel coordinate."""
        return _noise(np.concatenate(self.errors()))


# for each view: the residuals, and their Jacobians by the shared terms and by the pose
Linearised = list[tuple[Floats, Floats, Floats]]


def adjusted(bundle: LensBundle, steps: int = MAX_STEPS) -> LensBundle:
    """Returns the bundle after at most `steps` steps of Levenberg-Marquardt."""
    damping, rows = 1e-3, _linearised(bundle)
    for _ in range(steps):
        noise = _noise(np.concatenate([_distances(residuals) for residuals, _, _ in rows]))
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


def deviations(bundle: LensBundle) -> Floats:
    """Returns the standard deviations of fx, fy, cx and cy.

    Least squares assumes independent errors, but the errors of one view's corners are correlated. So this is the larger
    of that estimate and the jackknife's, which leaves out each view in turn.
    """
    rows, noise = _linearised(bundle), bundle.noise()
    parts = [_schur_complement(*row, noise, 0.0)[:2] for row in rows]
    prior, _ = _prior(bundle)
    total = sum((hessian for hessian, _ in parts), np.diag(prior))
    count = sum(len(residuals) for residuals, _, _ in rows)
    spare = max(count - 6 * len(rows) - len(bundle.free), 1)
    covariances = [_solve(total, np.eye(len(total))) * count / spare]
    if len(rows) >= MIN_JACKKNIFE_VIEWS:
        moves = np.array([_solve(total - hessian, gradient) for hessian, gradient in parts])
        covariances.append(np.cov(moves.T, bias=True) * (len(rows) - 1))
    selection = np.eye(len(bundle.shared))[:4]
    selection[ASPECT, FOCAL] = 1
    selection = selection[:, bundle.free]
    return np.asarray(
        np.sqrt(np.max([np.abs(np.diag(selection @ each @ selection.T)) for each in covariances], axis=0))
    )


def _linearised(bundle: LensBundle) -> Linearised:
    lens = bundle.lens
    rows: Linearised = []
    matrix, distortion = lens.matrix, np.array(lens.distortion)
    for observed, pose in zip(bundle.observations, bundle.poses, strict=True):
        points = bundle.points_of(observed)[:, None]
        if bundle.model == "fisheye":
            pixels, jacobian = cv2.fisheye.projectPoints(points, pose[:3], pose[3:], matrix, distortion)
            by_lens, by_pose = np.column_stack([jacobian[:, :8], np.zeros(len(jacobian))]), jacobian[:, 8:14]
        else:
            pixels, jacobian = cv2.projectPoints(points, pose[:3], pose[3:], matrix, distortion)
            by_lens, by_pose = jacobian[:, 6:15].copy(), jacobian[:, :6]
        by_lens[:, FOCAL] += by_lens[:, ASPECT]
        by_point = (by_pose[:, 3:] @ cv2.Rodrigues(pose[:3])[0]).reshape(-1, 2, 3)
        by_deformation = (by_point @ observed.deformations).reshape(len(by_lens), observed.deformations.shape[2])
        residuals = np.ravel(pixels) - observed.pixels.ravel()
        rows.append((residuals, np.hstack([by_lens, by_deformation])[:, bundle.free], np.asarray(by_pose, np.float64)))
    return rows


def _prior(bundle: LensBundle) -> tuple[Floats, Floats]:
    """Returns the prior's weight for each fitted term, and the term's distance from its expected value."""
    spreads, expected, side = np.ones(len(bundle.shared)), np.zeros(len(bundle.shared)), max(bundle.size)
    spreads[:DISTORTION] = np.inf, ASPECT_SPREAD * side, CENTRE_SPREAD * side, CENTRE_SPREAD * side
    spreads[DISTORTION:LENS_TERMS] = DISTORTION_SPREAD
    expected[[CX, CY]] = (np.array(bundle.size) - 1) / 2
    return spreads.take(bundle.free) ** -2.0, (bundle.shared - expected).take(bundle.free)


def _cost(bundle: LensBundle, rows: Linearised, noise: float) -> float:
    """Returns the Huber cost of the reprojection errors, plus the prior's cost."""
    errors = np.concatenate([_distances(residuals) for residuals, _, _ in rows]) / noise
    near = np.minimum(errors, ROBUST_DEVIATIONS)
    weights, offsets = _prior(bundle)
    cost = float(np.sum(near * (2 * errors - near)) + weights @ offsets**2)
    return cost if math.isfinite(cost) and min(bundle.lens.fx, bundle.lens.fy) > 1 else math.inf


def _stepped(bundle: LensBundle, rows: Linearised, noise: float, damping: float) -> LensBundle:
    parts = [_schur_complement(*row, noise, damping) for row in rows]
    weights, offsets = _prior(bundle)
    hessian = sum((part[0] for part in parts), np.diag(weights))
    step = -_solve(hessian + damping * np.diag(np.diag(hessian)), sum((p[1] for p in parts), weights * offsets))
    shared = bundle.shared.copy()
    shared[list(bundle.free)] += step
    return replace(bundle, shared=shared, poses=bundle.poses - [part[2] @ np.append(step, 1) for part in parts])


def _schur_complement(
    residuals: Floats, by_shared: Floats, by_pose: Floats, noise: float, damping: float
) -> tuple[Floats, Floats, Floats]:
    """Eliminates one view's pose. Returns the reduced Hessian and gradient, and the matrix for back-substitution."""
    huber_weights = np.minimum(1, ROBUST_DEVIATIONS * noise / np.maximum(_distances(residuals), 1e-12))
    weighted = (
        np.column_stack([by_pose, by_shared, residuals]) * (np.repeat(np.sqrt(huber_weights), 2) / noise)[:, None]
    )
    normal = weighted.T @ weighted
    pose_update = _solve(normal[:6, :6] * (1 + damping * np.eye(6)), normal[:6, 6:])
    reduced = normal[6:-1, 6:] - normal[6:-1, :6] @ pose_update
    return reduced[:, :-1], reduced[:, -1], pose_update


def _solve(matrix: Floats, right: Floats) -> Floats:
    try:
        return np.asarray(np.linalg.solve(matrix, right), np.float64)
    except np.linalg.LinAlgError:
        return np.full(right.shape, np.nan)


def _distances(residuals: Floats) -> Floats:
    return np.hypot(residuals[::2], residuals[1::2])


def _noise(errors: Floats) -> float:
    return max(float(np.median(errors)) / math.sqrt(math.log(4)), MIN_NOISE_PX)  # the median of Rayleigh's distribution
