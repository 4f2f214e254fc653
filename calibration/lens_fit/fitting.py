"""Fits a lens to views of a board, or explains why the views cannot determine one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.lens import Lens, LensModel
from nreal_observer.calibration.lens_fit.bundle import LensBundle, ViewPoints, adjusted
from nreal_observer.calibration.lens_fit.deformations import deformations_of
from nreal_observer.calibration.lens_fit.finder import BoardFinder
from nreal_observer.calibration.lens_fit.models import (
    fit_by_opencv,
    fit_full_model,
    intrinsic_sigmas,
    is_invertible,
    rms,
    simplest_model,
)
from nreal_observer.calibration.lens_fit.patterns import MarkerPattern
from nreal_observer.calibration.lens_fit.views import BoardView, coverage, sharp_views

ModelChoice = Literal["auto", "pinhole", "fisheye"]

MIN_VIEWS = 3
MIN_TILT_DEGREES = 8.0
ROUGH_FOCAL_DEVIATION, WEAK_FOCAL_DEVIATION = 0.01, 0.02
MAX_FOCAL_DEVIATION, MAX_CENTRE_DEVIATION = 0.05, 0.05  # of the focal length, and of the picture's longer side
MAX_RMS_SHARE = 0.002  # of the picture's longer side
OUTLIER_DEVIATIONS, OUTLIER_FLOOR_PX = 4.5, 0.4
BAD_VIEW_RATIO = 3.0
CLEARLY_BETTER = 0.85  # the ratio of RMS errors below which "auto" chooses a fisheye
MORE_VIEWS = "Show the board large, tilted by 20° to 45° in different directions, and in the picture's corners too."


@dataclass(frozen=True)
class LensFit:
    """A calibrated lens, with its reprojection error and its uncertainty."""

    lens: Lens
    rms_px: float
    deviations: tuple[float, float, float, float]  # standard deviations of fx, fy, cx and cy, in pixels
    views: int  # that were used
    coverage: float  # the share of the picture in which the board was seen
    left_out: tuple[tuple[str, str], ...] = ()  # each view's name, and why

    @property
    def focal_uncertainty(self) -> float:
        """One standard deviation, as a share of the focal length."""
        return max(self.deviations[0] / self.lens.fx, self.deviations[1] / self.lens.fy)

    @property
    def is_rough(self) -> bool:
        """Whether the user should be told to add views, although the lens is usable."""
        return self.focal_uncertainty > ROUGH_FOCAL_DEVIATION

    @property
    def figures(self) -> dict[str, float]:
        """The quality figures that are written into a lens file."""
        names = ("fx_deviation", "fy_deviation", "cx_deviation", "cy_deviation")
        return {"rms_px": self.rms_px, **dict(zip(names, self.deviations, strict=True)), "views": self.views}

    def resized(self, width: int, height: int) -> "LensFit":
        scale = width / self.lens.width
        fx, fy, cx, cy = (scale * deviation for deviation in self.deviations)
        return replace(
            self, lens=self.lens.resized(width, height), rms_px=scale * self.rms_px, deviations=(fx, fy, cx, cy)
        )


def fit_lens(finder: BoardFinder, views: Sequence[BoardView], size: tuple[int, int], choice: ModelChoice) -> LensFit:
    """Fits each model, drops outliers, and returns the simplest model that fits. Raises UserError with advice."""
    sharp = sharp_views(views)
    _require_views(len(sharp), "sharp and different")
    models: tuple[LensModel, ...] = ("pinhole", "fisheye") if choice == "auto" else (choice,)
    with np.errstate(all="ignore"):  # a diverging step overflows, and is then rejected
        full_fits = _first_fits(finder, sharp, size, models)
        reference = min(full_fits, key=LensBundle.noise)
        if isinstance(finder.pattern, MarkerPattern) and is_invertible(reference.lens):
            observations = [
                _with_refined_corners(finder.pattern, *pair, reference.lens)
                for pair in zip(sharp, reference.observations, strict=True)
            ]
            full_fits = [adjusted(replace(bundle, observations=observations)) for bundle in full_fits]
        used, whole = sharp, dict(zip(sharp, full_fits[0].observations, strict=True))
        for _ in range(2):
            used, full_fits = _without_outliers(used, full_fits)
        best = min(full_fits, key=rms)
        _require_agreement(best, choice)
        _require_tilt(best)
        chosen = _best_model(full_fits, choice)
        if choice != "fisheye" and intrinsic_sigmas(chosen)[0] > WEAK_FOCAL_DEVIATION * chosen.lens.fx:
            # Weak views cannot tell the models apart, yet each gives another focal length. So agree with other tools.
            usual = fit_by_opencv(chosen, [whole[view] for view in used]) or chosen
            chosen = min(usual, chosen, key=lambda fit: intrinsic_sigmas(fit)[0] / fit.lens.fx)
        fx, fy, cx, cy = intrinsic_sigmas(chosen).tolist()
    reasons = [(view.name, "disagreeing" if view in sharp else "blurred") for view in views]
    left_out = tuple(reason for view, reason in zip(views, reasons, strict=True) if view not in used)
    seen = float(np.mean(coverage(used, *size) > 0))
    fit = LensFit(chosen.lens, rms(chosen), (fx, fy, cx, cy), len(used), seen, left_out)
    if not (fit.focal_uncertainty <= MAX_FOCAL_DEVIATION and max(cx, cy) <= MAX_CENTRE_DEVIATION * max(size)):
        raise UserError(f"These {len(used)} views cannot determine the lens: {_uncertainty_text(fit)}.\n{MORE_VIEWS}")
    return fit


def _first_fits(
    finder: BoardFinder, views: list[BoardView], size: tuple[int, int], models: Sequence[LensModel]
) -> list[LensBundle]:
    points = finder.pattern.points
    deformations = deformations_of(finder.board, points)
    observations = [
        ViewPoints(points[view.corners.ids], deformations[view.corners.ids], view.corners.pixels) for view in views
    ]
    fits = [fit for model in models if (fit := fit_full_model(observations, size, model)) and math.isfinite(rms(fit))]
    if not fits:
        raise UserError("No lens explains these views. Check that --board describes the board in them.")
    return fits


def _with_refined_corners(pattern: MarkerPattern, view: BoardView, observed: ViewPoints, lens: Lens) -> ViewPoints:
    assert view.picture
    gray = np.asarray(cv2.imdecode(np.frombuffer(view.picture, np.uint8), cv2.IMREAD_GRAYSCALE), np.uint8)
    return replace(observed, pixels=pattern.refined(view.corners, gray, lens).pixels)


def _without_outliers(views: list[BoardView], fits: list[LensBundle]) -> tuple[list[BoardView], list[LensBundle]]:
    """Drops the best fit's outliers from every fit, so that the fits can still be compared."""
    reference = min(fits, key=LensBundle.noise)
    errors, noise = reference.errors(), reference.noise()
    inliers = [each < max(OUTLIER_DEVIATIONS * noise, OUTLIER_FLOOR_PX) for each in errors]
    if all(each.all() for each in inliers):
        return views, fits
    good = [
        index
        for index, (each, kept) in enumerate(zip(errors, inliers, strict=True))
        if kept.sum() >= max(4, 0.7 * len(kept)) and np.median(each) < max(BAD_VIEW_RATIO * noise, OUTLIER_FLOOR_PX)
    ]
    _require_views(len(good), "consistent")
    observations = [_subset(reference.observations[index], inliers[index]) for index in good]
    return [views[index] for index in good], [
        adjusted(replace(f, observations=observations, poses=f.poses[good])) for f in fits
    ]


def _subset(observed: ViewPoints, kept: Flags) -> ViewPoints:
    return ViewPoints(observed.points[kept], observed.deformations[kept], observed.pixels[kept])


def _best_model(full_fits: list[LensBundle], choice: ModelChoice) -> LensBundle:
    """Simplifies each fit and returns the best. Other tools expect a pinhole, so a fisheye must be clearly better."""
    bests = [fit for fit in map(simplest_model, full_fits) if fit]
    if not bests:
        other = ", or try --model fisheye" if choice == "pinhole" else ""
        raise UserError(
            "The distortion that fits these views folds over before the picture's corners.\n"
            f"Show the board in all four corners{other}."
        )
    return min(bests, key=lambda fit: rms(fit) * (CLEARLY_BETTER if fit.model == "pinhole" else 1))


def _require_views(count: int, kind: str) -> None:
    if count < MIN_VIEWS:
        raise UserError(
            f"A lens needs at least {MIN_VIEWS} {kind} views of the board, and there {'is' if count == 1 else 'are'} "
            f"{count}.\n{MORE_VIEWS}"
        )


def _require_agreement(bundle: LensBundle, choice: ModelChoice) -> None:
    if rms(bundle) > MAX_RMS_SHARE * max(bundle.size):
        other = "" if choice == "auto" else " Or leave out --model."
        raise UserError(
            f"No one lens explains these views: the corners stay {rms(bundle):.1f} px out.\n"
            f"Check --board, keep the board flat, and turn off zoom and stabilisation.{other}"
        )


def _require_tilt(bundle: LensBundle) -> None:
    """Refuses views that all face the board squarely, as they cannot separate the focal length from the distance."""
    points: Floats = np.concatenate([observed.points for observed in bundle.observations])
    _, spread, axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    facing = min(abs(cv2.Rodrigues(pose[:3])[0][2] @ axes[2]) for pose in bundle.poses)
    if spread[2] < 0.05 * spread[1] and facing > math.cos(math.radians(MIN_TILT_DEGREES)):
        raise UserError(
            f"These views cannot determine the lens: the board faces the camera squarely in all of them.\n{MORE_VIEWS}"
        )


def _uncertainty_text(fit: LensFit) -> str:
    if not fit.focal_uncertainty < 0.3:
        return "almost any focal length fits them"
    if fit.focal_uncertainty > MAX_FOCAL_DEVIATION:
        return f"its focal length is uncertain by {fit.focal_uncertainty:.1%}"
    return f"its centre is uncertain by {max(fit.deviations[2:]):.0f} px"
