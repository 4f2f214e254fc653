"""Initialises a lens fit, and selects the simplest distortion model that the views need."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.lens import Lens, LensModel
from nreal_observer.calibration.lens_fit.bundle import (
    ASPECT,
    CX,
    CY,
    FOCAL,
    LENS_TERMS,
    LensBundle,
    ViewPoints,
    adjusted,
    deviations,
)
from nreal_observer.calibration.lens_fit.views import solve_pose

FIRST_FOCALS = (0.35, 0.5, 0.75, 1.1, 1.8, 3.0, 6.0)  # in picture widths
RADIAL: dict[LensModel, tuple[int, ...]] = {"pinhole": (4, 5, 8), "fisheye": (4, 5, 6, 7)}
TANGENTIAL: dict[LensModel, tuple[int, ...]] = {"pinhole": (6, 7), "fisheye": ()}
MEASUREMENTS_PER_VIEW = 20  # a view's errors are correlated, so its corners count as at most this many measurements
MUCH_WORSE = 1.5  # as a ratio of RMS errors
WIDEST_RAY = math.radians(88)  # a `Lens` sees only what is in front of it


def fit_full_model(observations: Sequence[ViewPoints], size: tuple[int, int], model: LensModel) -> LensBundle | None:
    """Returns the fit with every term free, or None if no starting lens gives every view a pose."""
    starts, deformations = [], range(LENS_TERMS, LENS_TERMS + observations[0].deformations.shape[2])
    for focal in FIRST_FOCALS:
        shared = np.zeros(deformations.stop)
        shared[[FOCAL, CX, CY]] = focal * max(size), (size[0] - 1) / 2, (size[1] - 1) / 2
        if start := _with_initial_poses(
            LensBundle(size, model, (FOCAL, RADIAL[model][0], *deformations), observations, shared, np.empty(0))
        ):
            starts.append(start)
    if not starts:
        return None
    rough = adjusted(min(starts, key=LensBundle.noise), steps=12)
    # A flat board has two poses that look alike, and the first lens may have chosen the wrong one.
    if again := _with_initial_poses(rough):
        again = adjusted(again, steps=2)
        is_better = [new.sum() < old.sum() for new, old in zip(again.errors(), rough.errors(), strict=True)]
        rough = replace(again, poses=np.where(np.array(is_better)[:, None], again.poses, rough.poses))
    return adjusted(replace(rough, free=(FOCAL, ASPECT, CX, CY, *RADIAL[model], *TANGENTIAL[model], *deformations)))


def simplest_model(full: LensBundle) -> LensBundle | None:
    """Drops the terms that do not improve the BIC. Returns None if no good fit is invertible."""
    for terms in filter(None, (full.deformation_terms, TANGENTIAL[full.model], (ASPECT,))):
        full = min(_without(full, terms), full, key=bic)
    fits = [full]
    for term in RADIAL[full.model][:0:-1]:
        fits.append(_without(fits[-1], (term,)))
    return min((fit for fit in fits if _is_usable(fit, full)), key=bic, default=None)


def fit_by_opencv(rival: LensBundle, observations: Sequence[ViewPoints]) -> LensBundle | None:
    """Returns OpenCV's usual five-term calibration on an exact board, or None if `rival` is much better."""
    start = Lens.centred(*rival.size, rival.lens.fx).matrix
    points = [observed.points.astype(np.float32) for observed in observations]
    pixels = [observed.pixels.astype(np.float32) for observed in observations]
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 300, 1e-12)
    try:
        _, matrix, distortion, rvecs, tvecs = cv2.calibrateCamera(
            points, pixels, rival.size, start, np.zeros(5), flags=cv2.CALIB_USE_INTRINSIC_GUESS, criteria=stop
        )
    except cv2.error:
        return None
    (fx, _, cx), (_, fy, cy), _ = np.asarray(matrix).tolist()
    shared = np.zeros_like(rival.shared)
    shared[:LENS_TERMS] = [fx, fy - fx, cx, cy, *np.ravel(distortion)]
    poses = np.hstack([np.reshape(rvecs, (-1, 3)), np.reshape(tvecs, (-1, 3))]).astype(np.float64)
    fit = LensBundle(rival.size, "pinhole", tuple(range(LENS_TERMS)), observations, shared, poses)
    return fit if _is_usable(fit, rival) else None


def intrinsic_sigmas(fit: LensBundle) -> Floats:
    """Returns the deviations of fx, fy, cx and cy. The usual terms count as free, as a dropped one may not be zero."""
    usual = {*RADIAL[fit.model][:2], *TANGENTIAL[fit.model]}
    return deviations(replace(fit, free=tuple(sorted(usual.union(fit.free)))))


def rms(bundle: LensBundle) -> float:
    return float(np.sqrt(np.mean(np.concatenate(bundle.errors()) ** 2)))


def bic(bundle: LensBundle) -> float:
    """Returns the Bayesian information criterion. Lower is better."""
    measurements = sum(min(observed.pixels.size - 6, MEASUREMENTS_PER_VIEW) for observed in bundle.observations)
    return 2 * measurements * math.log(max(rms(bundle), 1e-3)) + len(bundle.free) * math.log(measurements)


def is_invertible(lens: Lens) -> bool:
    """Whether each pixel out to the picture's corners sees one ray. A polynomial may fold back before it gets there."""
    corners = np.array([(x, y) for x in (0, lens.width - 1) for y in (0, lens.height - 1)], np.float64)
    farthest = np.hypot(*((corners - (lens.cx, lens.cy)) / (lens.fx, lens.fy)).T).max()
    angles = np.linspace(0, WIDEST_RAY, 400)
    k = lens.distortion
    radii, terms = (angles, k) if lens.model == "fisheye" else (np.tan(angles), (k[0], k[1], k[4]))
    bent = radii * np.polyval([*terms[::-1], 1], radii**2)
    if (np.diff(bent)[np.maximum.accumulate(bent)[:-1] < farthest] <= 0).any():
        return False
    return bool(bent.max() < farthest or np.isfinite(lens.unproject(corners)).all())


def _is_usable(fit: LensBundle, rival: LensBundle) -> bool:
    return rms(fit) < MUCH_WORSE * rms(rival) and is_invertible(fit.lens)


def _without(bundle: LensBundle, terms: tuple[int, ...]) -> LensBundle:
    shared = bundle.shared.copy()
    shared[list(terms)] = 0
    return adjusted(replace(bundle, free=tuple(term for term in bundle.free if term not in terms), shared=shared))


def _with_initial_poses(bundle: LensBundle) -> LensBundle | None:
    poses: list[Floats] = []
    for observed in bundle.observations:
        pose = solve_pose(bundle.points_of(observed), bundle.lens.unproject(observed.pixels))
        if pose is None:
            return None
        poses.append(pose)
    return replace(bundle, poses=np.array(poses))
