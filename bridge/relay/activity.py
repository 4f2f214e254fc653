"""Measures the recent activity that the dashboard shows: a headset's link, and an object's RPCs."""

import math
import statistics
from collections import defaultdict, deque
from itertools import pairwise

from nreal_observer.bridge.ipc.events import LinkState, RpcCall
from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.calibration.base.units import MILLISECOND, SECOND

DELAYED_NS, NOT_RESPONDING_NS = 500 * MILLISECOND, SECOND
HEARTBEAT_NS = SECOND
WINDOW_NS = 3 * SECOND
MAX_RPC_NAME, MAX_CALLS_SHOWN = 200, 5


class LinkHealth:
    """Judges a headset's link from the times at which its samples and heartbeats arrive."""

    def __init__(self, now_ns: int) -> None:
        self._last_received_ns = now_ns
        self._heartbeat_ns: int | None = None
        self._is_idle = True  # it has sent no sample since its last heartbeat
        self._samples: deque[tuple[int, int]] = deque(maxlen=4000)  # time and object

    def silence_ns(self, now_ns: int) -> int:
        return now_ns - self._last_received_ns

    def on_activity(self, t_ns: int, is_heartbeat: bool = False) -> None:
        self._last_received_ns = t_ns
        if is_heartbeat:
            self._heartbeat_ns, self._is_idle = t_ns, True

    def on_sample(self, t_ns: int, object_id: int) -> None:
        self._last_received_ns, self._is_idle = t_ns, False
        self._samples.append((t_ns, object_id))

    def state(self, now_ns: int) -> LinkState:
        # An app with nothing to send sends a heartbeat once a second, so its silence counts from when that was due.
        silence_ns = now_ns - self._last_received_ns - (HEARTBEAT_NS if self._is_idle else 0)
        # One that has just run out of things to send looks the same as one that has hung, until that heartbeat is late.
        if self._heartbeat_ns is not None and now_ns - self._heartbeat_ns < HEARTBEAT_NS + DELAYED_NS:
            return "ok" if silence_ns < DELAYED_NS else "delayed"
        return "not responding" if silence_ns >= NOT_RESPONDING_NS else "delayed" if silence_ns >= DELAYED_NS else "ok"

    def rate_and_jitter(self, now_ns: int) -> tuple[float, float | None]:
        """Returns the busiest object's samples a second, and the standard deviation of their intervals in ms."""
        times: dict[int, list[int]] = defaultdict(list)
        for t_ns, object_id in self._samples:
            if now_ns - t_ns < WINDOW_NS:
                times[object_id].append(t_ns)
        busiest = max(times.values(), key=len, default=[])
        if len(busiest) < 3:
            return 0.0, None
        gaps = [(later - earlier) / MILLISECOND for earlier, later in pairwise(busiest)]
        mean = statistics.fmean(gaps)
        span_ms = max(sum(gaps), (now_ns - busiest[0]) / MILLISECOND - mean, 1)
        # statistics.pstdev works in exact fractions, and would hold frames up.
        return 1000 * len(gaps) / span_ms, math.dist(gaps, [mean] * len(gaps)) / math.sqrt(len(gaps))


class RecentCalls:
    """Remembers when one object's latest few RPCs were called, by name."""

    def __init__(self) -> None:
        self._times: BoundedDict[str, int] = BoundedDict(MAX_CALLS_SHOWN)

    def add(self, t_ns: int, name: str) -> None:
        self._times[name] = t_ns

    def statuses(self, now_ns: int) -> list[RpcCall]:
        return [RpcCall(name, (now_ns - t_ns) / SECOND) for name, t_ns in reversed(self._times.items())]
