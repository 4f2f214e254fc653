"""Counts what became of the camera's pictures, and says when content has been missing for long enough to matter."""

from collections import deque

from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.tracking.tracker import Location
from nreal_observer.calibration.units import MILLISECOND, SECOND

WORTH_SAYING_NS = 400 * MILLISECOND  # a blurred frame or two is not
FPS_WINDOW_NS = 2 * SECOND


class Tally:
    def __init__(self) -> None:
        self.frames = 0
        self.located = 0
        self.location: Location | None = None
        self._finished_ns: deque[int] = deque(maxlen=1000)
        self._lost_since_ns: int | None = None
        self._said: set[str] = set()

    def count(self, location: Location, t_ns: int, now_ns: int) -> str | None:
        """Returns something to tell the user, once for each reason in each spell without a location."""
        self.frames += 1
        self.location = location
        self._finished_ns.append(now_ns)
        if isinstance(location, Located):
            self.located += 1
            self._lost_since_ns = None
            self._said.clear()
            return None
        if self._lost_since_ns is None:
            self._lost_since_ns = t_ns
        if t_ns - self._lost_since_ns < WORTH_SAYING_NS or location.reason in self._said:
            return None
        self._said.add(location.reason)
        return f"The camera is not located, so its picture stays plain: {location.reason}."

    def fps(self, now_ns: int) -> float:
        recent = [t_ns for t_ns in self._finished_ns if now_ns - t_ns < FPS_WINDOW_NS]
        return (len(recent) - 1) * SECOND / (now_ns - recent[0]) if len(recent) > 1 else 0.0
