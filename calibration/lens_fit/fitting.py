"""From views of a board to a lens, or to the reason why they cannot give one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.lens import Floats, Lens, LensModel
from nreal_observer.calibration.lens_fit.bundle import Bundle, Sight, adjusted
from nreal_observer.calibration.lens_fit.finder import Finder
from nreal_observer.calibration.lens_fit.flaws import flaws_of
from nreal_observer.calibration.lens_fit.models import conventional, doubts, is_invertible, richest, rms, simplest
from nreal_observer.calibration.lens_fit.patterns import MarkerPattern
from nreal_observer.calibration.lens_fit.views import View, coverage, sharp_ones

ModelChoice = Literal["auto", "pinhole", "fisheye"]

MIN_VIEWS = 3
MIN_TILT_DEGREES = 8.0
ROUGH_FOCAL_DEVIATION, WEAK_FOCAL_DEVIATION = 0.01, 0.02
MAX_FOCAL_DEVIATION, MAX_CENTRE_DEVIATION = 0.05, 0.05  # of the focal length, and of the picture's longer side
MAX_RMS_SHARE = 0.002  # of that side
OUTLIER_DEVIATIONS, OUTLIER_FLOOR_PX = 4.5, 0.4
BAD_VIEW_RATIO = 3.0
CLEARLY_BETTER = 0.85  # in RMS, for a fisheye to be chosen unasked
MORE_VIEWS = "Show the board large, tilted by 20° to 45° in different directions, and in the picture's corners too."


@dataclass(frozen=True)
class LensFit:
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
        """Usable, but the user should be told to add views."""
        return self.focal_uncertainty > ROUGH_FOCAL_DEVIATION

    @property
    def figures(self) -> dict[str, float]:
        """For `write_lens`."""
        names = ("fx_deviation", "fy_deviation", "cx_deviation", "cy_deviation")
        return {"rms_px": self.rms_px, **dict(zip(names, self.deviations, strict=True)), "views": self.views}

    def resized(self, width: int, height: int) -> "LensFit":
        scale = width / self.lens.width
        fx, fy, cx, cy = (scale * deviation for deviation in self.deviations)
        return replace(
            self, lens=self.lens.resized(width, height), rms_px=scale * self.rms_px, deviations=(fx, fy, cx, cy)
        )


def fit_lens(finder: Finder, views: Sequence[View], size: tuple[int, int], choice: ModelChoice) -> LensFit:
    sharp = sharp_ones(views)
    _need_views(len(sharp), "sharp and different")
    models: tuple[LensModel, ...] = ("pinhole", "fisheye") if choice == "auto" else (choice,)
    with np.errstate(all="ignore"):  # a wild step overflows, and is then not taken
        rich = _first_fits(finder, sharp, size, models)
        judge = min(rich, key=Bundle.noise)
        if isinstance(finder.pattern, MarkerPattern) and is_invertible(judge.lens):
            sights = [_found_again(finder.pattern, *pair, judge.lens) for pair in zip(sharp, judge.sights, strict=True)]
            rich = [adjusted(replace(bundle, sights=sights)) for bundle in rich]
        used, whole = sharp, dict(zip(sharp, rich[0].sights, strict=True))
        for _ in range(2):
            used, rich = _without_outliers(used, rich)
        best = min(rich, key=rms)
        _need_agreement(best, choice)
        _need_tilt(best)
        chosen = _chosen(rich, choice)
        if choice != "fisheye" and doubts(chosen)[0] > WEAK_FOCAL_DEVIATION * chosen.lens.fx:
            # Such views cannot tell models apart, yet each gives another focal length. Agree with other tools.
            usual = conventional(chosen, [whole[view] for view in used]) or chosen
            chosen = min(usual, chosen, key=lambda fit: doubts(fit)[0] / fit.lens.fx)
        fx, fy, cx, cy = doubts(chosen).tolist()
    reasons = [(view.name, "disagreeing" if view in sharp else "blurred") for view in views]
    left_out = tuple(reason for view, reason in zip(views, reasons, strict=True) if view not in used)
    seen = float(np.mean(coverage(used, *size) > 0))
    fit = LensFit(chosen.lens, rms(chosen), (fx, fy, cx, cy), len(used), seen, left_out)
    if not (fit.focal_uncertainty <= MAX_FOCAL_DEVIATION and max(cx, cy) <= MAX_CENTRE_DEVIATION * max(size)):
        raise UserError(f"These {len(used)} views cannot determine the lens: {_doubt(fit)}.\n{MORE_VIEWS}")
    return fit


def _first_fits(finder: Finder, views: list[View], size: tuple[int, int], models: Sequence[LensModel]) -> list[Bundle]:
    points = finder.pattern.points
    flaws = flaws_of(finder.board, points)
    sights = [Sight(points[view.corners.ids], flaws[view.corners.ids], view.corners.pixels) for view in views]
    fits = [fit for model in models if (fit := richest(sights, size, model)) and math.isfinite(rms(fit))]
    if not fits:
        raise UserError("No lens explains these views. Check that --board describes the board in them.")
    return fits


def _found_again(pattern: MarkerPattern, view: View, sight: Sight, lens: Lens) -> Sight:
    assert view.picture
    gray = np.asarray(cv2.imdecode(np.frombuffer(view.picture, np.uint8), cv2.IMREAD_GRAYSCALE), np.uint8)
    return replace(sight, pixels=pattern.refined(view.corners, gray, lens).pixels)


def _without_outliers(views: list[View], fits: list[Bundle]) -> tuple[list[View], list[Bundle]]:
    """The best model judges, and all lose the same corners, so that they can still be compared."""
    judge = min(fits, key=Bundle.noise)
    errors, noise = judge.errors(), judge.noise()
    inliers = [each < max(OUTLIER_DEVIATIONS * noise, OUTLIER_FLOOR_PX) for each in errors]
    if all(each.all() for each in inliers):
        return views, fits
    good = [
        index
        for index, (each, kept) in enumerate(zip(errors, inliers, strict=True))
        if kept.sum() >= max(4, 0.7 * len(kept)) and np.median(each) < max(BAD_VIEW_RATIO * noise, OUTLIER_FLOOR_PX)
    ]
    _need_views(len(good), "consistent")
    sights = [_only(judge.sights[index], inliers[index]) for index in good]
    return [views[index] for index in good], [adjusted(replace(f, sights=sights, poses=f.poses[good])) for f in fits]


def _only(sight: Sight, kept: np.ndarray) -> Sight:
    return Sight(sight.points[kept], sight.flaws[kept], sight.pixels[kept])


def _chosen(rich: list[Bundle], choice: ModelChoice) -> Bundle:
    """Other tools expect a pinhole, so a fisheye has to be clearly better."""
    bests = [fit for fit in map(simplest, rich) if fit]
    if not bests:
        other = ", or try --model fisheye" if choice == "pinhole" else ""
        raise UserError(
            "The distortion that fits these views folds over before the picture's corners.\n"
            f"Show the board in all four corners{other}."
        )
    return min(bests, key=lambda fit: rms(fit) * (CLEARLY_BETTER if fit.model == "pinhole" else 1))


def _need_views(count: int, kind: str) -> None:
    if count < MIN_VIEWS:
        raise UserError(
            f"A lens needs at least {MIN_VIEWS} {kind} views of the board, and there {'is' if count == 1 else 'are'} "
            f"{count}.\n{MORE_VIEWS}"
        )


def _need_agreement(bundle: Bundle, choice: ModelChoice) -> None:
    if rms(bundle) > MAX_RMS_SHARE * max(bundle.size):
        other = "" if choice == "auto" else " Or leave out --model."
        raise UserError(
            f"No one lens explains these views: the corners stay {rms(bundle):.1f} px out.\n"
            f"Check --board, keep the board flat, and turn off zoom and stabilisation.{other}"
        )


def _need_tilt(bundle: Bundle) -> None:
    """Seen square on, a far board through a long lens looks just like a near one through a short lens."""
    points: Floats = np.concatenate([sight.points for sight in bundle.sights])
    _, spread, axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    facing = min(abs(cv2.Rodrigues(pose[:3])[0][2] @ axes[2]) for pose in bundle.poses)
    if spread[2] < 0.05 * spread[1] and facing > math.cos(math.radians(MIN_TILT_DEGREES)):
        raise UserError(
            f"These views cannot determine the lens: the board faces the camera squarely in all of them.\n{MORE_VIEWS}"
        )


def _doubt(fit: LensFit) -> str:
    if not fit.focal_uncertainty < 0.3:
        return "almost any focal length fits them"
    if fit.focal_uncertainty > MAX_FOCAL_DEVIATION:
        return f"its focal length is uncertain by {fit.focal_uncertainty:.1%}"
    return f"its centre is uncertain by {max(fit.deviations[2:]):.0f} px"
