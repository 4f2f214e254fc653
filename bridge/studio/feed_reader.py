"""The drawing's end of the feed: entries wait here until the drawing thread applies them to its stages."""

import queue
import time
from collections.abc import Callable

from msgspec import structs

from nreal_observer.bridge import feed
from nreal_observer.bridge.studio.stage import Stage
from nreal_observer.calibration.units import MILLISECOND, SECOND

MAX_BURST_NS = 200 * MILLISECOND  # a feed that never pauses must not keep the pictures waiting
MAX_WAITING_POSES = 500_000


class FeedReader:
    """Each camera has a stage of its own, as each is at its own time. Only `add` may be called from another thread."""

    def __init__(self, cameras: int, warn: Callable[[str], None]) -> None:
        self.stages = [Stage() for _ in range(cameras)]
        self._warn = warn
        self._entries: queue.SimpleQueue[feed.FeedEntry] = queue.SimpleQueue()
        self._poses_in = self._poses_out = self._poses_dropped = 0

    def add(self, entry: feed.FeedEntry) -> None:
        """It never waits. When too many poses are queued it leaves new ones out, but nothing that changes state."""
        if isinstance(entry, feed.Sampled):
            if self._poses_in - self._poses_out > MAX_WAITING_POSES:
                if not self._poses_dropped:
                    self._warn("More poses come than this laptop can draw, so some are left out. A take has them all.")
                self._poses_dropped += len(entry.moves)
                entry = structs.replace(entry, moves=[move for move in entry.moves if move.scale or move.color])
            self._poses_in += len(entry.moves)
        self._entries.put(entry)

    def read_until(self, t_ns: int) -> None:
        """Applies everything that arrives up to this time, which may have passed."""
        limit_ns = max(t_ns, time.perf_counter_ns()) + MAX_BURST_NS
        while self._read_one(t_ns) and time.perf_counter_ns() < limit_ns:
            pass

    def wait_for_poses(self, captured_ns: int) -> None:
        """Until every sender has been heard from after this time, or is later than it usually is."""
        self.read_until(0)
        if captured_ns > time.perf_counter_ns():  # with a negative delay, the moment has yet to come
            self.read_until(captured_ns)
        while (delay_ns := self.stages[0].delay_for(captured_ns)) and self._read_one(captured_ns + delay_ns):
            self.read_until(0)

    def _read_one(self, deadline_ns: int) -> bool:
        try:
            entry = self._entries.get(timeout=max(deadline_ns - time.perf_counter_ns(), 0) / SECOND)
        except queue.Empty:
            return False
        self._poses_out += len(entry.moves) if isinstance(entry, feed.Sampled) else 0
        for stage in self.stages:
            stage.apply(entry)
        return True
