"""Stores values by time, and interpolates an object's pose between its samples."""

from bisect import bisect_right
from enum import Enum
from itertools import pairwise
from typing import Generic, TypeVar

import msgspec

from nreal_observer.calibration.base.units import MILLISECOND
from nreal_observer.calibration.geometry.pose import Pose

MAX_BLEND_NS = 500 * MILLISECOND
MAX_ENTRIES = 36_000  # ten minutes at 60 Hz

Value = TypeVar("Value")


class Timeline(Generic[Value]):
    """Keeps values in time order, whatever order they arrive in. When it is full, it drops the oldest."""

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
        """Returns the last entry at or before the time and the first after it, each as `(time, value)` or None."""
        at = bisect_right(self._times, t_ns)
        before = (self._times[at - 1], self._values[at - 1]) if at else None
        after = (self._times[at], self._values[at]) if at < len(self._times) else None
        return before, after

    def in_force(self, t_ns: int) -> Value | None:
        """Returns the last value at or before the time, or None if there is none."""
        at = bisect_right(self._times, t_ns)
        return self._values[at - 1] if at else None

    def in_force_or_first(self, t_ns: int) -> Value | None:
        """Returns the value in force, or else the first. It suits an estimate, which also holds before it was made."""
        return self._values[max(bisect_right(self._times, t_ns) - 1, 0)] if self._values else None

    def forget_before(self, t_ns: int) -> None:
        """Drops what no lookup at or after this time can need."""
        if (unneeded := bisect_right(self._times, t_ns) - 1) > 0:
            del self._times[:unneeded], self._values[:unneeded]


class Miss(Enum):
    """The reason why a `PoseHistory` has no pose for a time."""

    NO_DATA = "no data"
    TOO_OLD = "before the first sample"
    TOO_NEW = "after the last sample"
    GAP = "between samples too far apart to blend"
    JUMP = "just before a teleport or a change of origin"


class Sample(msgspec.Struct, frozen=True, gc=False):  # there are many, and a dataclass is far slower to make
    """One pose of an object. Takes store it, so its fields are a format."""

    pose: Pose
    world: int = 0  # the number of the headset's world that the pose is in
    flags: int | None = None  # they hold until the next sample, and are never blended
    is_cut: bool = False  # the object was teleported here
    still_until_ns: int | None = None  # the object stayed at its previous pose until this time

    def follows(self, earlier: "Sample") -> bool:
        """Returns whether the motion from an earlier sample to this one is continuous."""
        return self.world == earlier.world and not self.is_cut


class PoseHistory(Timeline[Sample]):
    """The samples of one object, from which its pose at any time between them is interpolated."""

    def at(self, t_ns: int) -> Pose | Miss:
        """Returns the pose at a time, or the reason why there is none. It never extrapolates."""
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
        """Returns whether the object was teleported, or its world changed, between two times."""
        first, last = max(bisect_right(self._times, after_ns) - 1, 0), bisect_right(self._times, until_ns)
        return not all(later.follows(earlier) for earlier, later in pairwise(self._values[first:last]))
