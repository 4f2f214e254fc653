"""Chooses keyframes, and spreads the work that each brings over the following pictures."""

from collections import deque
from collections.abc import Callable

import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.bundle import Keyframe
from nreal_observer.calibration.tracking.extra_markers import place
from nreal_observer.calibration.tracking.marker_map import MOST_MOVABLE
from nreal_observer.calibration.tracking.sights import Sights, among
from nreal_observer.calibration.tracking.view import View
from nreal_observer.calibration.tracking.window import Window
from nreal_observer.calibration.units import MILLISECOND, SECOND

KEYFRAMES = 12
FEWEST_TO_THIN = 5
BASELINE = 0.025  # as a share of the scene's distance
SHARED = 0.9  # of the last keyframe's features, below which another is needed
SOONEST_NS = 150 * MILLISECOND
LATEST_NS = SECOND


class Mapper:
    def __init__(self, window: Window) -> None:
        self.window = window
        self.lens_is_refuted = False
        self._jobs: deque[Callable[[], object]] = deque()
        self._last_ns = 0

    @property
    def is_idle(self) -> bool:
        return not self._jobs

    def wants_keyframe(self, view: View, sights: Sights, t_ns: int) -> bool:
        keyframes, waited_ns = self.window.keyframes, t_ns - self._last_ns
        if not keyframes:
            return True
        if self._jobs or waited_ns < SOONEST_NS:
            return False
        is_due = waited_ns > (LATEST_NS if len(keyframes) >= FEWEST_TO_THIN else 1.5 * SOONEST_NS)
        return is_due or self._differs(keyframes[-1], view, sights, 1.0)

    def add(self, keyframe: Keyframe, t_ns: int, steps: int = 2, doubt: Floats | None = None) -> None:
        window, scene, keyframes = self.window, self.window.scene, self.window.keyframes
        # Standing still must not push out the keyframes that give depth.
        if len(keyframes) >= FEWEST_TO_THIN and self._is_redundant(keyframes[-2], keyframes[-1], keyframe):
            window.discard(len(keyframes) - 1)
        if len(keyframes) > KEYFRAMES:
            window.retire_oldest()
        sights, view = keyframe.sights, keyframe.view
        rows = scene.markers.rows(sights.ids)
        if measured := scene.cloud.distance(sights.ids, view):
            window.distance = measured
        elif (rows >= 0).any():
            window.distance = float(np.linalg.norm(scene.markers.points[rows[rows >= 0]] - view.centre, axis=1).mean())
        window.add(keyframe, doubt)
        scene.cloud.add(sights[rows < 0], view, scene.optics.lens, window.distance)
        scene.cloud.points["keyframes"] += among(scene.cloud.points["id"], sights.ids)
        if self._jobs:  # the last keyframe was never tidied after
            window.drop_unseen_points()
        self._last_ns = t_ns
        self._jobs = deque([*[window.adjust] * (steps - 1), self._adjust_and_check_lens, self._tidy])

    def renew_newest(self, features: Sights) -> None:
        """The camera has not moved since the newest keyframe, but now sees these."""
        window, newest = self.window, self.window.keyframes[-1]
        newest.sights = Sights.joined(features, newest.sights[newest.sights.ids < 0])
        window.scene.cloud.add(features, newest.view, window.scene.optics.lens, window.distance)
        window.drop_unseen_points()

    def work(self, jobs: int) -> None:
        for _ in range(min(jobs, len(self._jobs))):
            self._jobs.popleft()()

    def clear(self, doubtful: int) -> None:
        self.window.clear(doubtful)
        self._jobs.clear()

    def _differs(self, keyframe: Keyframe, view: View, sights: Sights, share: float) -> bool:
        old = keyframe.sights.ids[keyframe.sights.ids >= 0]
        has_moved = np.linalg.norm(view.centre - keyframe.view.centre) > share * BASELINE * self.window.distance
        return bool(has_moved or among(old, sights.ids).sum() < (1 - share * (1 - SHARED)) * len(old))

    def _is_redundant(self, before: Keyframe, middle: Keyframe, after: Keyframe) -> bool:
        has_more = set(middle.sights.markers) - set(after.sights.markers)
        return not has_more and not self._differs(before, middle.view, middle.sights, 0.7)

    def _adjust_and_check_lens(self) -> None:
        window = self.window
        equations = window.adjust()
        window.learning.record(float(np.sqrt(abs(window.covariance[0, 0]))))
        if window.learning.is_established:
            self.lens_is_refuted = window.learning.is_refuted_by(*window.focal_change(equations))

    def _tidy(self) -> None:
        window, scene = self.window, self.window.scene
        scene.cloud.settle()
        for marker in window.keyframes[-1].sights.markers:
            is_wanted = marker not in scene.markers.corners and len(scene.markers.movable) < MOST_MOVABLE
            if is_wanted and (corners := place(marker, scene, window.keyframes)) is not None:
                window.add_marker(marker, corners)
                self._jobs.extend([window.adjust] * 2)
                self._jobs.append(self._tidy)
                return
        if len(window.keyframes) > KEYFRAMES:
            window.retire_oldest()
        window.drop_unseen_points()
