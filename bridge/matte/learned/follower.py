"""Follows one person from picture to picture, with a crop that their own landmarks place."""

import math
from dataclasses import replace

import numpy as np

from nreal_observer.bridge.matte.learned.crop import Crop
from nreal_observer.bridge.matte.learned.flow import MaskFlow
from nreal_observer.bridge.matte.learned.outline import Outline
from nreal_observer.bridge.matte.learned.pose_model import Inference, PoseModel
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.units import MILLISECOND, SECOND

MIN_PRESENCE = 0.5
MIN_CONFIDENCE, GOOD_CONFIDENCE = 0.2, 0.6
DOUBTFUL_CONFIDENCE, MAX_DOUBT_NS = 0.45, SECOND  # a crop that stays so doubtful has slid onto something else
MAX_MISSED_NS = 200 * MILLISECOND  # for so long, optical flow stands in for a model that sees nobody
MAX_LEAD = 0.25  # of a crop's side: how far ahead a person's speed may move it
MOMENTUM = 0.8
MAX_EARLIER_WEIGHT = 0.85
MIN_SIDE_PX = 24


class Follower:
    """One person's latest outline and speed. Time may run either way."""

    def __init__(self, outline: Outline, t_ns: int, flow: MaskFlow) -> None:
        self.outline = outline
        self.t_ns = self.inferred_ns = t_ns  # of the outline, and of the last picture that the model was shown
        self.px_per_m = outline.skeleton.px_per_m  # smoothed
        self.confidence = GOOD_CONFIDENCE  # the model's, when it last ran
        self._flow = flow
        self._velocity = np.zeros(2)  # pixels for each nanosecond
        self._seen_ns = self._sure_ns = t_ns
        self._sure_side = outline.skeleton.crop.side
        self._is_mirrored = False

    @property
    def is_lost(self) -> bool:
        missed_ns, doubt_ns = abs(self.inferred_ns - self._seen_ns), abs(self.inferred_ns - self._sure_ns)
        return missed_ns > MAX_MISSED_NS or doubt_ns > MAX_DOUBT_NS or self.outline.area < MIN_SIDE_PX

    @property
    def is_doubtful(self) -> bool:
        return self.confidence < GOOD_CONFIDENCE

    def crop_at(self, t_ns: int) -> Crop:
        """Returns the crop in which the person is expected."""
        crop = self.outline.skeleton.crop
        x, y = (MOMENTUM * self._velocity * (t_ns - self.t_ns)).clip(-MAX_LEAD * crop.side, MAX_LEAD * crop.side)
        return replace(crop, x=crop.x + float(x), y=crop.y + float(y), side=max(crop.side, MIN_SIDE_PX))

    def infer(self, model: PoseModel, rgb: Image, t_ns: int, *, max_runs: int, smoothing_s: float) -> int:
        """Shows the model this person, again if the first crop was a poor one. Returns how often it ran."""
        # A mirrored person gives other errors, so taking turns lets the smoothing cancel some of them.
        self._is_mirrored = bool(smoothing_s) and not self._is_mirrored
        expected = replace(self.crop_at(t_ns), is_mirrored=self._is_mirrored)
        best, runs = model.infer(rgb, expected), 1
        spares = [replace(expected, angle=0.0, side=self._sure_side, is_mirrored=not self._is_mirrored)]
        is_new = True
        while runs < max_runs and (best.confidence < GOOD_CONFIDENCE or _misfit(best) > 1):
            if is_new and best.presence > MIN_PRESENCE and _misfit(best) > 1:
                crop = best.skeleton.crop
            elif spares:
                crop = spares.pop()
            else:
                break
            again, runs = model.infer(rgb, crop), runs + 1
            if is_new := _merit(again) > _merit(best):
                best = again
        self.inferred_ns = t_ns
        if best.presence > MIN_PRESENCE and best.confidence > MIN_CONFIDENCE:
            self.accept(best, rgb, t_ns, smoothing_s)
        else:
            self.confidence = 0.0
            self.carry(rgb, t_ns)
        return runs

    def accept(self, inference: Inference, rgb: Image, t_ns: int, smoothing_s: float) -> None:
        """Takes the model's result as this person's, steadied by their earlier outline."""
        weight = earlier_weight(t_ns - self.t_ns, smoothing_s)
        self._move_to(self._flow.blend(Outline.of(self.outline.person, rgb, inference), self.outline, weight), t_ns)
        self.confidence = inference.confidence
        if inference.confidence > GOOD_CONFIDENCE:
            self.px_per_m += 0.2 * (inference.skeleton.px_per_m - self.px_per_m)
            self._sure_side += 0.2 * (inference.skeleton.crop.side - self._sure_side)
        self._seen_ns = self.inferred_ns = t_ns
        if inference.confidence > DOUBTFUL_CONFIDENCE:
            self._sure_ns = t_ns

    def carry(self, rgb: Image, t_ns: int) -> None:
        """Moves the outline on by optical flow alone, which costs a fraction of the model."""
        outline = self._flow.carry(self.outline, rgb, replace(self.crop_at(t_ns), angle=0.0))
        self._move_to(replace(outline, unseen_ns=abs(t_ns - self._seen_ns)), t_ns)

    def _move_to(self, outline: Outline, t_ns: int) -> None:
        if t_ns != self.t_ns:
            old, new = self.outline.skeleton.crop, outline.skeleton.crop
            self._velocity += 0.6 * (np.array([new.x - old.x, new.y - old.y]) / (t_ns - self.t_ns) - self._velocity)
        self.outline, self.t_ns = outline, t_ns


def earlier_weight(elapsed_ns: int, smoothing_s: float) -> float:
    """Returns the share that another picture's mask gets, where the pictures match."""
    return MAX_EARLIER_WEIGHT * math.exp(-abs(elapsed_ns) / SECOND / smoothing_s) if smoothing_s else 0.0


def _misfit(inference: Inference) -> float:
    return inference.crop.misfit(inference.skeleton.crop)


def _merit(inference: Inference) -> float:
    return inference.confidence - 0.05 * min(_misfit(inference), 4)
