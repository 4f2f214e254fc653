"""Stores what has happened to one object besides moving: its RPCs, flags and values.

Each stored value carries the time at which each of its bytes last changed. So old values can be forgotten, and a scene
that is read later can still tell how long a flag or a value has been unchanged.
"""

from typing import NamedTuple

import numpy as np

from nreal_observer.calibration.base.arrays import Ints
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.trajectory.history import Timeline

MAX_NAMES = 64  # beyond this many RPC names, the one that was called longest ago is forgotten
MAX_VALUE_BYTES = 1024


class _Bytes(NamedTuple):
    data: bytes
    changed_ns: Ints  # for each byte


class ObjectEvents:
    """The recent history of one object's RPCs, flags and values, which a scene's rules can react to."""

    def __init__(self) -> None:
        self.created_ns: int | None = None
        self.calls: dict[str, Timeline[int]] = {}  # by name, in lower case
        self.values: Timeline[_Bytes] = Timeline()
        self.flags: Timeline[_Bytes] = Timeline()  # a byte for each bit, on the sender's clock
        self._last_flags: int | None = None

    def on_created(self, t_ns: int) -> None:
        self.created_ns = t_ns if self.created_ns is None else min(self.created_ns, t_ns)

    def on_call(self, t_ns: int, name: str) -> None:
        calls = self.calls[name.lower()] = self.calls.pop(name.lower(), Timeline())
        calls.add(t_ns, t_ns)
        if len(self.calls) > MAX_NAMES:
            del self.calls[next(iter(self.calls))]

    def on_values(self, t_ns: int, data: bytes) -> None:
        _store_change(self.values, t_ns, data[:MAX_VALUE_BYTES])

    def on_flags(self, sender_ns: int, flags: int) -> None:
        if flags != self._last_flags:
            self._last_flags = flags
            _store_change(self.flags, sender_ns, bytes(flags >> bit & 1 for bit in range(32)))

    def forget_before(self, t_ns: int, sender_ns: int) -> None:
        self.flags.forget_before(sender_ns)
        self.values.forget_before(t_ns)
        for calls in self.calls.values():
            calls.forget_before(t_ns)


class ObjectState(NamedTuple):
    """An object's events as they stood at one time. Its age and the `since_*` results are in seconds."""

    events: ObjectEvents
    t_ns: int
    sender_ns: int

    @property
    def age(self) -> float:
        return max(self.t_ns - (self.events.created_ns or 0), 0) / SECOND

    @property
    def data(self) -> bytes:
        stored = self.events.values.in_force(self.t_ns)
        return stored.data if stored else b""

    def since_call(self, name: str) -> float | None:
        calls = self.events.calls.get(name.lower())
        called_ns = calls.in_force(self.t_ns) if calls else None
        return None if called_ns is None else (self.t_ns - called_ns) / SECOND

    def since_flag_changed(self, bit: int) -> float:
        return _seconds_since_change(self.events.flags, self.sender_ns, slice(bit, bit + 1))

    def since_bytes_changed(self, span: slice) -> float:
        return _seconds_since_change(self.events.values, self.t_ns, span)


def _store_change(timeline: Timeline[_Bytes], t_ns: int, data: bytes) -> None:
    before = timeline.in_force(t_ns)
    if before and before.data == data:
        return
    changed_ns = np.full(len(data), t_ns, np.int64)
    if before:
        count = min(len(data), len(before.data))
        is_same = np.frombuffer(data, np.uint8, count) == np.frombuffer(before.data, np.uint8, count)
        np.copyto(changed_ns[:count], before.changed_ns[:count], where=is_same)
    timeline.add(t_ns, _Bytes(data, changed_ns))


def _seconds_since_change(timeline: Timeline[_Bytes], t_ns: int, span: slice) -> float:
    stored = timeline.in_force(t_ns)
    return (t_ns - max(stored.changed_ns[span].tolist() if stored else [], default=t_ns)) / SECOND
