"""Where one object was, at any time."""

from bisect import bisect_right
from enum import Enum
from itertools import pairwise
from typing import Generic, TypeVar

import msgspec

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

    def in_force_or_first(self, t_ns: int) -> Value | None:
        """For an estimate, whose first value also stands for the time before it was made."""
        return self._values[max(bisect_right(self._times, t_ns) - 1, 0)] if self._values else None

    def forget_before(self, t_ns: int) -> None:
        """Drops what no lookup at or after this time can need."""
        if (unneeded := bisect_right(self._times, t_ns) - 1) > 0:
            del self._times[:unneeded], self._values[:unneeded]


class Miss(Enum):
    NO_DATA = "no data"
    TOO_OLD = "before the first sample"
    TOO_NEW = "after the last sample"
    GAP = "between samples too far apart to blend"
    JUMP = "just before a teleport or a change of origin"


class Sample(msgspec.Struct, frozen=True, gc=False):  # far quicker to make than a dataclass, and there are many
    pose: Pose
    world: int = 0  # whose frame the pose is in
    flags: int | None = None  # they hold until the next sample, and are never blended
    is_cut: bool = False  # it was put here, not moved
    still_until_ns: int | None = None  # it stayed at the sample before until then

    def follows(self, earlier: "Sample") -> bool:
        return self.world == earlier.world and not self.is_cut


class PoseHistory(Timeline[Sample]):
    def at(self, t_ns: int) -> Pose | Miss:
        before, after = self.around(t_ns)
        if before is None:
            return Miss.TOO_OLD if after else Miss.NO_DATA
        if before[0] == t_ns:
            return before[1].pose
        if after is None:
            return Miss.TOO_NEW
        if not after[1].follows(before[1]):
            return Miss.JUMP
        start_ns = max(before[0], after[1].still_until_ns or before[0])
        if t_ns <= start_ns:
            return before[1].pose
        if after[0] - start_ns > MAX_BLEND_NS:
            return Miss.GAP
        return before[1].pose.towards(after[1].pose, (t_ns - start_ns) / (after[0] - start_ns))

    def jumps_within(self, after_ns: int, until_ns: int) -> bool:
        first, last = max(bisect_right(self._times, after_ns) - 1, 0), bisect_right(self._times, until_ns)
        return not all(later.follows(earlier) for earlier, later in pairwise(self._values[first:last]))
