"""What has happened to one object besides moving: its RPCs, flags and values.

Each entry carries when each of its parts last changed. So old entries can be forgotten, and a scene that is read
later can still tell how long a flag or a value has been as it is.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.history import Timeline
from nreal_observer.calibration.units import SECOND

MAX_NAMES = 64  # of RPCs; the one that has gone longest without a call is forgotten
MAX_VALUE_BYTES = 1024


class Reading(NamedTuple):
    data: bytes
    changed_ns: NDArray[np.int64]  # for each byte


class Cues:
    def __init__(self) -> None:
        self.born_ns: int | None = None
        self.calls: dict[str, Timeline[int]] = {}  # by name, in lower case
        self.values: Timeline[Reading] = Timeline()
        self.flags: Timeline[Reading] = Timeline()  # a byte for each bit, on the sender's clock
        self._last_flags: int | None = None

    def hear_of_birth(self, t_ns: int) -> None:
        self.born_ns = t_ns if self.born_ns is None else min(self.born_ns, t_ns)

    def hear_call(self, t_ns: int, name: str) -> None:
        calls = self.calls[name.lower()] = self.calls.pop(name.lower(), Timeline())
        calls.add(t_ns, t_ns)
        if len(self.calls) > MAX_NAMES:
            del self.calls[next(iter(self.calls))]

    def hear_values(self, t_ns: int, data: bytes) -> None:
        _note(self.values, t_ns, data[:MAX_VALUE_BYTES])

    def hear_flags(self, own_ns: int, flags: int) -> None:
        if flags != self._last_flags:
            self._last_flags = flags
            _note(self.flags, own_ns, bytes(flags >> bit & 1 for bit in range(32)))

    def forget_before(self, t_ns: int, own_ns: int) -> None:
        self.flags.forget_before(own_ns)
        self.values.forget_before(t_ns)
        for calls in self.calls.values():
            calls.forget_before(t_ns)


class Moment(NamedTuple):
    """An object's cues as they stood at one time. Ages are in seconds."""

    cues: Cues
    t_ns: int
    own_ns: int

    @property
    def age(self) -> float:
        return max(self.t_ns - (self.cues.born_ns or 0), 0) / SECOND

    @property
    def data(self) -> bytes:
        reading = self.cues.values.in_force(self.t_ns)
        return reading.data if reading else b""

    def since_call(self, name: str) -> float | None:
        calls = self.cues.calls.get(name.lower())
        called_ns = calls.in_force(self.t_ns) if calls else None
        return None if called_ns is None else (self.t_ns - called_ns) / SECOND

    def since_flag_changed(self, bit: int) -> float:
        return _since(self.cues.flags, self.own_ns, slice(bit, bit + 1))

    def since_bytes_changed(self, span: slice) -> float:
        return _since(self.cues.values, self.t_ns, span)


def _note(timeline: Timeline[Reading], t_ns: int, data: bytes) -> None:
    before = timeline.in_force(t_ns)
    if before and before.data == data:
        return
    changed_ns = np.full(len(data), t_ns, np.int64)
    if before:
        count = min(len(data), len(before.data))
        is_same = np.frombuffer(data, np.uint8, count) == np.frombuffer(before.data, np.uint8, count)
        np.copyto(changed_ns[:count], before.changed_ns[:count], where=is_same)
    timeline.add(t_ns, Reading(data, changed_ns))


def _since(timeline: Timeline[Reading], t_ns: int, span: slice) -> float:
    reading = timeline.in_force(t_ns)
    return (t_ns - max(reading.changed_ns[span].tolist() if reading else [], default=t_ns)) / SECOND
