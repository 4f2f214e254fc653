"""Outlines people for a render, where later pictures are known too."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import cv2

from nreal_observer.bridge.matte.learned.edges import refined
from nreal_observer.bridge.matte.learned.flow import MaskFlow
from nreal_observer.bridge.matte.learned.follower import Follower, earlier_weight
from nreal_observer.bridge.matte.learned.hints import Hints
from nreal_observer.bridge.matte.learned.models import PoseModels
from nreal_observer.bridge.matte.learned.outline import Outline
from nreal_observer.bridge.matte.learned.tracker import Budget, PeopleTracker, is_same_person
from nreal_observer.bridge.matte.view import u8
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.units import MILLISECOND

BUDGET = Budget(runs=12, searches=0.34, empty_searches=1)
AHEAD_NS, MAX_AHEAD_PICTURES = 1500 * MILLISECOND, 45
MAX_PIXELS = 1280 * 720  # larger pictures are shrunk, which bounds the work. A crop has fewer pixels than this
LATER_WEIGHT = 0.7  # beside the earlier pictures' weight


class HintedPicture(NamedTuple):
    """One of a camera's pictures, with the hints for it in its own pixels."""

    rgb: Image
    t_ns: int
    hints: Hints


@dataclass
class _Tracked:
    """A picture that waits for the drawing. It is compressed, as it is needed again only if someone was missed."""

    jpeg: Image
    width: int
    t_ns: int
    hints: Hints
    outlines: dict[int, Outline]  # by person


class LookaheadFinder:
    """An `OutlineFinder` that reads the pictures for itself, some way ahead of those that it is asked for.

    Someone who is found is followed back through those pictures, so they have an outline from their first picture, and
    through any in which they were missed. Each mask is then steadied by the next one, as it was by the earlier ones.
    """

    worker_ms = None

    def __init__(self, models: PoseModels, pictures: Iterable[HintedPicture]) -> None:
        self._models = models
        self._pictures = iter(pictures)
        self._tracker = PeopleTracker(models)
        self._flow = MaskFlow()
        self._ahead: deque[_Tracked] = deque()

    def request(self, rgb: Image, t_ns: int, hints: Hints, *, effort: float) -> None:
        """Does nothing, as this finder is ahead already."""

    def is_ready(self, t_ns: int) -> bool:
        return True

    def outlines(self, rgb: Image, t_ns: int, hints: Hints, *, effort: float) -> list[Outline]:
        ahead = self._ahead
        while ahead and ahead[0].t_ns < t_ns:
            ahead.popleft()
        while len(ahead) < MAX_AHEAD_PICTURES and not (ahead and ahead[-1].t_ns >= t_ns + AHEAD_NS):
            if (picture := next(self._pictures, None)) is None:
                break
            if picture.t_ns >= t_ns:
                self._track(_shrunk(picture))
        if not ahead or ahead[0].t_ns != t_ns:
            return []
        scale, outlines = rgb.shape[1] / ahead[0].width, []
        for person, outline in ahead[0].outlines.items():
            if len(ahead) > 1 and (later := ahead[1].outlines.get(person)):
                weight = LATER_WEIGHT * earlier_weight(ahead[1].t_ns - t_ns, hints.style.smoothing)
                outline = self._flow.blend(outline, later, weight)
            outlines.append(refined(outline, hints.style.sensitivity).scaled(scale))
        return outlines

    def _track(self, picture: HintedPicture) -> None:
        outlines = self._tracker.track(*picture, BUDGET)
        for outline in outlines:
            if not outline.unseen_ns:
                self._follow_back(outline, picture)
        jpeg, width = u8(cv2.imencode(".jpg", picture.rgb)[1]), picture.rgb.shape[1]
        self._ahead.append(_Tracked(jpeg, width, picture.t_ns, picture.hints, {one.person: one for one in outlines}))

    def _follow_back(self, outline: Outline, start: HintedPicture) -> None:
        """Fills in the earlier pictures in which the model did not see this person, up to one in which it did."""
        follower, found = Follower(outline, start.t_ns, self._flow), list[tuple[_Tracked, Outline]]()
        for earlier in reversed(self._ahead):
            seen = [one for one in earlier.outlines.values() if not one.unseen_ns]
            if any(one.person == outline.person for one in seen):
                return
            if (rgb := u8(cv2.imdecode(earlier.jpeg, cv2.IMREAD_COLOR))).shape != start.rgb.shape:
                return
            follower.infer(self._models.pose, rgb, earlier.t_ns, max_runs=3, smoothing_s=earlier.hints.style.smoothing)
            if follower.is_lost or any(is_same_person(one, follower.outline) for one in seen):
                return
            found.append((earlier, follower.outline))
            while found and not follower.outline.unseen_ns:  # flow alone fills a gap, but adds nothing at the start
                tracked, own = found.pop()
                others = {person: one for person, one in tracked.outlines.items() if not is_same_person(one, own)}
                tracked.outlines = others | {own.person: own}


def _shrunk(picture: HintedPicture) -> HintedPicture:
    rgb, (height, width, _) = picture.rgb, picture.rgb.shape
    if width * height <= MAX_PIXELS:
        return picture
    scale = round(width * (MAX_PIXELS / (width * height)) ** 0.5) / width
    # Averaging is several times slower, and is needed only where interpolation would leave pixels out.
    interpolation = cv2.INTER_LINEAR if scale > 0.5 else cv2.INTER_AREA
    small = u8(cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=interpolation))
    return HintedPicture(small, picture.t_ns, picture.hints.scaled(scale))
