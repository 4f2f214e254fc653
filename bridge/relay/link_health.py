"""How well a headset's samples are getting through."""

import math
import statistics
from collections import defaultdict, deque
from itertools import pairwise

from nreal_observer.bridge.reports import LinkState
from nreal_observer.calibration.units import MILLISECOND, SECOND

DELAYED_NS, NOT_RESPONDING_NS = 500 * MILLISECOND, SECOND
HEARTBEAT_NS = SECOND
WINDOW_NS = 3 * SECOND


class LinkHealth:
    def __init__(self, now_ns: int) -> None:
        self._heard_ns = now_ns
        self._heartbeats_since_sample = 2
        self._samples: deque[tuple[int, int]] = deque(maxlen=4000)  # time and object

    def hear(self, t_ns: int, heartbeat: bool = False) -> None:
        self._heard_ns = t_ns
        self._heartbeats_since_sample += heartbeat

    def hear_sample(self, t_ns: int, object_id: int) -> None:
        self._heard_ns, self._heartbeats_since_sample = t_ns, 0
        self._samples.append((t_ns, object_id))

    def state(self, now_ns: int) -> LinkState:
        # An app with nothing to send speaks once a second, so its silence counts from when that was due.
        is_idle = self._heartbeats_since_sample >= 2
        silence_ns = now_ns - self._heard_ns - (HEARTBEAT_NS if is_idle else 0)
        return "not responding" if silence_ns >= NOT_RESPONDING_NS else "delayed" if silence_ns >= DELAYED_NS else "ok"

    def rate_and_jitter(self, now_ns: int) -> tuple[float, float | None]:
        """Of its busiest object: samples a second, and the spread of the gaps between them in ms."""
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
