"""Where one object was, at any time."""

from bisect import bisect_right
from enum import Enum
from typing import Generic, TypeVar

from nreal_observer.calibration.pose import Pose
from nreal_observer.calibration.units import MILLISECOND

MAX_BLEND_NS = 500 * MILLISECOND
MAX_ENTRIES = 36_000  # ten minutes at 60 Hz

Value = TypeVar("Value")


class Timeline(Generic[Value]):
    """Values in time order, whatever order they came in. When full, it forgets the oldest."""

    def __init__(self, limit: int = MAX_ENTRIES) -> None:
        self.dropped = 0
        self._limit = limit
        self._times: list[int] = []
        self._values: list[Value] = []

    def __len__(self) -> int:
        return len(self._times)

    def add(self, t_ns: int, value: Value) -> None:
        at = bisect_right(self._times, t_ns)
        if at and self._times[at - 1] == t_ns:
            self._values[at - 1] = value
            return
        self._times.insert(at, t_ns)
        self._values.insert(at, value)
        if len(self._times) > self._limit:
            del self._times[0], self._values[0]
            self.dropped += 1

    def around(self, t_ns: int) -> tuple[tuple[int, Value] | None, tuple[int, Value] | None]:
        """The last entry at or before the time, and the first after it."""
        at = bisect_right(self._times, t_ns)
        before = (self._times[at - 1], self._values[at - 1]) if at else None
        after = (self._times[at], self._values[at]) if at < len(self._times) else None
        return before, after

    def in_force(self, t_ns: int) -> Value | None:
        before, _ = self.around(t_ns)
        return before[1] if before else None

    def forget_before(self, t_ns: int) -> None:
        """Drops what no lookup at or after this time can need."""
        unneeded = max(bisect_right(self._times, t_ns) - 1, 0)
        del self._times[:unneeded], self._values[:unneeded]


class Miss(Enum):
    NO_DATA = "no data"
    TOO_OLD = "before the first sample"
    TOO_NEW = "after the last sample"
    GAP = "between samples too far apart to blend"


class PoseHistory(Timeline[Pose]):
    def at(self, t_ns: int) -> Pose | Miss:
        before, after = self.around(t_ns)
        if before is None:
            return Miss.TOO_OLD if after else Miss.NO_DATA
        if before[0] == t_ns:
            return before[1]
        if after is None:
            return Miss.TOO_NEW
        span = after[0] - before[0]
        if span > MAX_BLEND_NS:
            return Miss.GAP
        return before[1].towards(after[1], (t_ns - before[0]) / span)
