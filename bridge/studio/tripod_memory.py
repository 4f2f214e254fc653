"""Lets a camera on a tripod start without the anchor, if it has not been moved since an earlier run."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nreal_observer.bridge.storage.tripod_store import TripodStore
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.markers.board import Anchor
from nreal_observer.calibration.markers.detection import Detector
from nreal_observer.calibration.tracking.online.state import TrackingState
from nreal_observer.calibration.tracking.online.tracker import Tracker

FIRST_AFTER_NS = 2 * SECOND  # a hand can hold a camera still for a moment
AGAIN_AFTER_NS = 120 * SECOND  # the light and the furniture change


class TripodMemory:
    """Gives the tracker a camera's remembered view, and remembers the view while the camera stands still."""

    def __init__(
        self,
        tracker: Tracker,
        anchor: Anchor,
        warn: Callable[[str], None],
        write_later: Callable[[Callable[[], object]], None],
    ) -> None:
        layout = [[marker, *quad.flat] for marker, quad in sorted(Detector(anchor).corners.items())]
        self._store = TripodStore(np.rint(np.array(layout) * 1000).astype("<i8").tobytes(), warn)
        self._tracker = tracker
        self._write_later = write_later
        self._recalled: set[str] = set()
        self._due_ns: int | None = None

    def before_tracking(self, view: str) -> None:
        if view and view not in self._recalled:
            self._recalled.add(view)
            if keyframes := self._store.recall(view):
                self._tracker.add_room(keyframes)

    def after_tracking(self, view: str, t_ns: int) -> None:
        if not view or self._tracker.state is not TrackingState.STATIONARY:
            self._due_ns = None
        elif self._due_ns is None:
            self._due_ns = t_ns + FIRST_AFTER_NS
        elif t_ns >= self._due_ns:
            self._due_ns = t_ns + AGAIN_AFTER_NS
            if keyframe := self._tracker.tripod_view():
                self._write_later(partial(self._store.remember, view, keyframe))
