"""Estimates the offset and the drift of a device's clock from pings."""

import statistics
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.timing.clock import MAX_DRIFT

MAX_PINGS = 600  # a minute's worth
MIN_DRIFT_SPAN_NS = 10 * SECOND
JUMP_NS = 20 * MILLISECOND


class _Ping(NamedTuple):
    """The offset (our time less the device's) was at least `low` and at most `high`."""

    t_ns: int
    low: int
    high: int


class PingClock:
    """Bounds a device's clock offset by the quickest trip out and the quickest trip back, which may be two pings'."""

    def __init__(self) -> None:
        self.drift = 0.0  # how fast the offset grows
        self._pings: deque[_Ping] = deque(maxlen=MAX_PINGS)
        self._fit: tuple[int, int] | None = None  # a time of ours, and the offset then

    def add(self, sent_ns: int, device_ns: int, received_ns: int) -> None:
        ping = _Ping(received_ns, sent_ns - device_ns, received_ns - device_ns)
        offset_ns = self.offset_at(received_ns)
        if offset_ns is not None and not ping.low - JUMP_NS <= offset_ns <= ping.high + JUMP_NS:
            self._pings.clear()  # Android's steady clock stands still in deep sleep
        self._pings.append(ping)
        pings = list(self._pings)
        if received_ns - pings[0].t_ns > MIN_DRIFT_SPAN_NS:
            halves = (pings[: len(pings) // 2], pings[len(pings) // 2 :])
            early, late = (half[len(half) // 2].t_ns for half in halves)
            slope = (self._offset(halves[1], late) - self._offset(halves[0], early)) / max(late - early, 1)
            self.drift = min(max(slope, -MAX_DRIFT), MAX_DRIFT)
        self._fit = (received_ns, self._offset(pings, received_ns))

    def offset_at(self, t_ns: int) -> int | None:
        """Returns what to add to the device's time to get ours, or None before the first ping."""
        return self._fit[1] + round(self.drift * (t_ns - self._fit[0])) if self._fit else None

    @property
    def round_trip_ms(self) -> float | None:
        recent = list(self._pings)[-20:]
        return statistics.median(ping.high - ping.low for ping in recent) / MILLISECOND if recent else None

    def _offset(self, pings: Sequence[_Ping], t_ns: int) -> int:
        # Work relative to the first ping's offset, because a float cannot hold a whole offset to the nanosecond.
        base, drift = pings[0].low, self.drift
        low = max([least - base + drift * (t_ns - at_ns) for at_ns, least, _ in pings])
        high = min([most - base + drift * (t_ns - at_ns) for at_ns, _, most in pings])
        return base + round((low + high) / 2)
