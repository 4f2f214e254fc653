"""Starts a fit from nothing, and finds the simplest model of distortion that the views call for."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from nreal_observer.calibration.lens import Floats, Lens, LensModel
from nreal_observer.calibration.lens_fit.bundle import (
    ASPECT,
    CX,
    CY,
    FOCAL,
    LENS_TERMS,
    Bundle,
    Sight,
    adjusted,
    deviations,
)
from nreal_observer.calibration.lens_fit.views import solve_pose

FIRST_FOCALS = (0.35, 0.5, 0.75, 1.1, 1.8, 3.0, 6.0)  # in picture widths
RADIAL: dict[LensModel, tuple[int, ...]] = {"pinhole": (4, 5, 8), "fisheye": (4, 5, 6, 7)}
TANGENTIAL: dict[LensModel, tuple[int, ...]] = {"pinhole": (6, 7), "fisheye": ()}
FACTS_PER_VIEW = 20  # its corners err together, so a hundred of them are not two hundred separate measurements
MUCH_WORSE = 1.5  # in RMS
WIDEST_RAY = math.radians(88)  # a `Lens` sees only what is in front of it


def richest(sights: Sequence[Sight], size: tuple[int, int], model: LensModel) -> Bundle | None:
    """The fit with every term free. None if there is no lens under which every sight has a pose."""
    starts, flaws = [], range(LENS_TERMS, LENS_TERMS + sights[0].flaws.shape[2])
    for focal in FIRST_FOCALS:
        shared = np.zeros(flaws.stop)
        shared[[FOCAL, CX, CY]] = focal * max(size), (size[0] - 1) / 2, (size[1] - 1) / 2
        if start := _posed(Bundle(size, model, (FOCAL, RADIAL[model][0], *flaws), sights, shared, np.empty(0))):
            starts.append(start)
    if not starts:
        return None
    rough = adjusted(min(starts, key=Bundle.noise), steps=12)
    # A flat board has two poses that look alike, and the first lens may have chosen the wrong one.
    if again := _posed(rough):
        again = adjusted(again, steps=2)
        is_better = [new.sum() < old.sum() for new, old in zip(again.errors(), rough.errors(), strict=True)]
        rough = replace(again, poses=np.where(np.array(is_better)[:, None], again.poses, rough.poses))
    return adjusted(replace(rough, free=(FOCAL, ASPECT, CX, CY, *RADIAL[model], *TANGENTIAL[model], *flaws)))


def simplest(rich: Bundle) -> Bundle | None:
    """Drops each part of the model that does not earn its place. None if no fit that is any good is invertible."""
    for terms in filter(None, (rich.flaw_terms, TANGENTIAL[rich.model], (ASPECT,))):
        rich = min(_without(rich, terms), rich, key=score)
    fits = [rich]
    for term in RADIAL[rich.model][:0:-1]:
        fits.append(_without(fits[-1], (term,)))
    return min((fit for fit in fits if _is_sound(fit, rich)), key=score, default=None)


def conventional(rival: Bundle, sights: Sequence[Sight]) -> Bundle | None:
    """OpenCV's usual calibration: five terms, an exact board and every corner. None if the rival is much better."""
    start = Lens.centred(*rival.size, rival.lens.fx).matrix
    points = [sight.points.astype(np.float32) for sight in sights]
    pixels = [sight.pixels.astype(np.float32) for sight in sights]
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
    fit = Bundle(rival.size, "pinhole", tuple(range(LENS_TERMS)), sights, shared, poses)
    return fit if _is_sound(fit, rival) else None


def doubts(fit: Bundle) -> Floats:
    """The deviations of fx, fy, cx and cy. A dropped term is not known to be zero, so the usual ones count as free."""
    usual = {*RADIAL[fit.model][:2], *TANGENTIAL[fit.model]}
    return deviations(replace(fit, free=tuple(sorted(usual.union(fit.free)))))


def rms(bundle: Bundle) -> float:
    return float(np.sqrt(np.mean(np.concatenate(bundle.errors()) ** 2)))


def score(bundle: Bundle) -> float:
    """The Bayesian information criterion: lower is better."""
    facts = sum(min(sight.pixels.size - 6, FACTS_PER_VIEW) for sight in bundle.sights)
    return 2 * facts * math.log(max(rms(bundle), 1e-3)) + len(bundle.free) * math.log(facts)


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


def _is_sound(fit: Bundle, rival: Bundle) -> bool:
    return rms(fit) < MUCH_WORSE * rms(rival) and is_invertible(fit.lens)


def _without(bundle: Bundle, terms: tuple[int, ...]) -> Bundle:
    shared = bundle.shared.copy()
    shared[list(terms)] = 0
    return adjusted(replace(bundle, free=tuple(term for term in bundle.free if term not in terms), shared=shared))


def _posed(bundle: Bundle) -> Bundle | None:
    poses: list[Floats] = []
    for sight in bundle.sights:
        pose = solve_pose(bundle.points_of(sight), bundle.lens.unproject(sight.pixels))
        if pose is None:
            return None
        poses.append(pose)
    return replace(bundle, poses=np.array(poses))
