"""Finds and follows all the people in one camera's pictures, within a budget of model runs."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nreal_observer.bridge.matte.learned.crop import Crop
from nreal_observer.bridge.matte.learned.flow import MaskFlow
from nreal_observer.bridge.matte.learned.follower import Follower
from nreal_observer.bridge.matte.learned.hints import Hints
from nreal_observer.bridge.matte.learned.models import PoseModels
from nreal_observer.bridge.matte.learned.outline import Outline
from nreal_observer.bridge.matte.learned.search import settle, tiles
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.units import MILLISECOND

MAX_PEOPLE = 6
MAX_GAP_NS = 700 * MILLISECOND  # after a longer gap between pictures, everyone is searched for afresh
ASIDE_NS = 150 * MILLISECOND  # how often someone who is far from the content is looked at
SEED_RETRY_NS = 200 * MILLISECOND
LOST_NS = 1500 * MILLISECOND  # for so long, someone is expected where they were lost
SAVED_PICTURES = 2.5  # the unused runs of so many pictures are saved, for a new person or a hard picture
FIRST_RUNS, FIRST_PICTURES, FIRST_SEARCHES = 8.0, 4, 3.0  # the first picture may spend the runs of several
MAX_DEBT_RUNS = 3.0
FIRST_TILES = 24  # so many are searched in a hurry, unless somebody is found
DOUBT_SEARCHES = 0.4  # more searches for each picture in which the model is unsure of someone
SAME_PERSON = 0.6  # the share of a mask that lies inside another
# Animals and furniture get the detector's logit up to about 1, and the landmark model accepts many of them. So the
# lower the logit, the more confidence a new person needs, and beside somebody else such a low one is not tried.
NEW_LOGITS, NEW_CONFIDENCES, MIN_SECOND_LOGIT = (0, 1, 2), (0.72, 0.62, 0.5), 1.0
EXPECTED_CONFIDENCE = 0.45  # under a head pose, or where someone was lost
BLOB_CONFIDENCE, UNPROPOSED_CONFIDENCE = 0.6, 0.75  # in a blob of foreground; in a tile, when there is no detector
AUDIENCE_SCALE = 0.62  # someone who looks smaller than this, beside the nearest person, is not followed
CROP_METRES = 2.0  # the side of the crop round someone who stands or bends


class Budget(NamedTuple):
    """How many model runs a picture may cost, on average."""

    runs: float
    searches: float  # of those, the tiles that are searched while somebody is followed
    empty_searches: float  # the same while nobody is


class PeopleTracker:
    """Gives each person a `Follower`. It reads no clock, so the same pictures and budgets give the same outlines.

    The model is shown first those who have waited longest. When the budget is spent, optical flow carries the rest.
    """

    def __init__(self, models: PoseModels) -> None:
        self._models = models
        self._flow = MaskFlow()
        self._numbers = itertools.count()
        self._last: tuple[int, tuple[int, ...]] | None = None  # the last picture's time and shape
        self._restart()

    def _restart(self) -> None:
        self._followers: list[Follower] = []
        self._lost: list[tuple[int, Crop]] = []  # when and where people were last seen
        self._runs, self._searches, self._tile = 0.0, FIRST_SEARCHES, 0
        self._sought_ns: int | None = None

    def track(self, rgb: Image, t_ns: int, hints: Hints, budget: Budget) -> list[Outline]:
        """Returns the people near the wanted area. Their masks' edges have not been refined."""
        if not (self._last and self._last[1] == rgb.shape and 0 <= t_ns - self._last[0] <= MAX_GAP_NS):
            self._restart()
            self._runs = min(FIRST_RUNS, FIRST_PICTURES * budget.runs)  # less on a laptop that is behind already
        self._last = (t_ns, rgb.shape)
        self._runs = max(self._runs, min(self._runs + budget.runs, 1 + SAVED_PICTURES * budget.runs))
        self._searches = min(self._searches + self._search_rate(budget), FIRST_SEARCHES)
        self._follow(rgb, t_ns, hints)
        self._try_seeds(rgb, t_ns, hints)
        while self._searches >= 1 and self._runs >= 1 and len(self._followers) < MAX_PEOPLE:
            self._search_next_tile(rgb, t_ns, hints)
        self._followers = [one for one in self._followers if not self._is_audience(one.px_per_m, one.outline, hints)]
        return [one.outline for one in self._followers if one.t_ns == t_ns]

    def _search_rate(self, budget: Budget) -> float:
        if self._followers:
            return budget.searches * (2 if self._lost else 1)
        return min(budget.runs, FIRST_SEARCHES) if self._lost or self._tile < FIRST_TILES else budget.empty_searches

    def _follow(self, rgb: Image, t_ns: int, hints: Hints) -> None:
        due = [
            one
            for one in sorted(self._followers, key=lambda one: one.inferred_ns)
            if one.crop_at(t_ns).is_near(hints.wanted) or t_ns - one.inferred_ns >= ASIDE_NS
        ]
        for index, follower in enumerate(due):
            # A search that is due goes before a second try, and one that is overdue before a first.
            if self._runs - (self._searches >= 2) >= 1:
                spare = int(self._runs) - (len(due) - index - 1) - (self._searches >= 1)
                self._runs -= follower.infer(
                    self._models.pose, rgb, t_ns, max_runs=min(spare, 3), smoothing_s=hints.style.smoothing
                )
            else:
                follower.carry(rgb, t_ns)
        self._lost = [(lost_ns, crop) for lost_ns, crop in self._lost if t_ns - lost_ns < LOST_NS]
        if any(one.is_doubtful and one.inferred_ns == t_ns for one in due):
            self._searches += DOUBT_SEARCHES
        kept: list[Follower] = []
        for follower in sorted(self._followers, key=lambda one: (one.outline.unseen_ns > 0, -one.outline.area)):
            if follower.is_lost or any(is_same_person(follower.outline, one.outline) for one in kept):
                self._lost.append((t_ns, follower.crop_at(t_ns)))  # a crop slides onto whoever passes in front
            else:
                kept.append(follower)
        self._followers = kept

    def _try_seeds(self, rgb: Image, t_ns: int, hints: Hints) -> None:
        """Looks under each head pose and at each blob that has no person yet, as the detector misses some."""
        if self._runs < 0 or (self._sought_ns is not None and t_ns - self._sought_ns < SEED_RETRY_NS):
            return
        seeds = [(crop, EXPECTED_CONFIDENCE) for crop in hints.wearers] + [
            (crop, BLOB_CONFIDENCE) for crop in hints.blobs
        ]
        for crop, needed in seeds:
            if (
                self._runs > -MAX_DEBT_RUNS
                and crop.is_near(hints.wanted)
                and not any(_is_about(one.outline.skeleton.crop, crop) for one in self._followers)
            ):
                self._sought_ns = t_ns
                self._try_crop(rgb, t_ns, crop, needed)

    def _search_next_tile(self, rgb: Image, t_ns: int, hints: Hints) -> None:
        every_tile = tiles((rgb.shape[1], rgb.shape[0]), hints.wanted)
        tile, self._tile = every_tile[self._tile % len(every_tile)], self._tile + 1
        self._searches -= 1
        if self._models.detector is None:
            self._try_crop(rgb, t_ns, tile, UNPROPOSED_CONFIDENCE)
            return
        self._runs -= 1
        for crop, logit in self._models.detector.propose(rgb, tile):
            hips = np.array([crop.x, crop.y])
            owners = [one for one in self._followers if one.outline.covers(hips) or one.crop_at(t_ns).misfit(crop) < 2]
            if any(not one.is_doubtful and one.crop_at(t_ns).misfit(crop) < 3 for one in owners):
                continue
            missed = [one.crop_at(t_ns) for one in self._followers if one.is_doubtful]
            is_expected = any(_is_about(crop, other) for other in (*missed, *(lost for _, lost in self._lost)))
            is_likely = logit >= MIN_SECOND_LOGIT or not self._followers
            is_new = is_likely and not self._is_audience(crop.side / CROP_METRES, None, hints)
            if (is_expected or is_new) and self._runs > -MAX_DEBT_RUNS:
                needed = EXPECTED_CONFIDENCE if is_expected else float(np.interp(logit, NEW_LOGITS, NEW_CONFIDENCES))
                self._try_crop(rgb, t_ns, crop, needed)

    def _try_crop(self, rgb: Image, t_ns: int, crop: Crop, min_confidence: float) -> None:
        """Starts to follow whoever is in a crop, or corrects the follower that has only part of them."""
        inference, runs = settle(self._models.pose, rgb, crop)
        self._runs -= runs
        if inference.confidence < min_confidence:
            return
        outline = Outline.of(0, rgb, inference)
        for follower in self._followers:
            known = follower.outline
            is_missed_here = not follower.confidence and _is_about(inference.crop, known.window)
            if is_missed_here or is_same_person(outline, known):
                gain = inference.confidence - follower.confidence
                if gain > 0.05 or (gain > -0.1 and outline.area > 1.2 * known.area):
                    follower.accept(inference, rgb, t_ns, smoothing_s=0)
                return
        self._followers.append(Follower(replace(outline, person=next(self._numbers)), t_ns, self._flow))

    def _is_audience(self, px_per_m: float, outline: Outline | None, hints: Hints) -> bool:
        """Tells whether someone is far behind both the nearest person and the anchor, where they hide no content."""
        nearest = max((one.px_per_m for one in self._followers if one.confidence), default=0)
        is_wearer = outline is not None and any(_is_about(outline.skeleton.crop, crop) for crop in hints.wearers)
        return px_per_m < min(AUDIENCE_SCALE * nearest, hints.stage_px_per_m) and not is_wearer


def is_same_person(one: Outline, other: Outline) -> bool:
    return max(one.share_inside(other), other.share_inside(one)) > SAME_PERSON


def _is_about(crop: Crop, other: Crop) -> bool:
    """Tells whether two crops have roughly the same place and size."""
    return math.hypot(crop.x - other.x, crop.y - other.y) < 0.3 * other.side and 0.6 < crop.side / other.side < 2
