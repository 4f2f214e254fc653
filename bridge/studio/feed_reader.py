"""The studio's end of the relay's feed."""

import math
import time

import zmq

from nreal_observer.bridge import feed
from nreal_observer.bridge.studio.stage import Stage
from nreal_observer.bridge.take.journal import Journal
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.network import LOOPBACK

LEAD_IN_NS = SECOND  # of samples before a take's first picture
MAX_BURST_NS = 200 * MILLISECOND  # a feed that never pauses must not keep the pictures waiting


class FeedReader:
    """Each camera has a stage of its own, as each is at its own time."""

    def __init__(self, cameras: int) -> None:
        self.stages = [Stage() for _ in range(max(cameras, 1))]
        self.is_following = False
        self._journal = Journal()
        self._take: TakeWriter | None = None
        self._worlds: set[int] = set()
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)

    def follow(self, port: int) -> None:
        """What an earlier relay knew of has gone with it."""
        self.read_until(0)
        self._socket.close(linger=0)
        now_ns = time.perf_counter_ns()
        for number, sender in list(self.stages[0].senders.items()):
            if sender.left_ns is None:
                living = [id for id, life in self.stages[0].lives.items() if life.sender == number]
                self._apply(feed.Sampled(now_ns, number, now_ns - sender.offset_at(now_ns), [], living))
                self._apply(feed.SenderLeft(now_ns, number))
        for world in list(self._worlds):
            self._apply(feed.WorldLeft(now_ns, world))
        for name in list(self.stages[0].assets):
            self._apply(feed.Asset(now_ns, name, None))
        self._socket = zmq.Context.instance().socket(zmq.SUB)
        self._socket.subscribe(b"")
        self._socket.connect(f"tcp://{LOOPBACK}:{port}")
        self.is_following = True

    def keep_in(self, take: TakeWriter | None) -> None:
        self._take = take
        if take:
            take.log_all(self._journal.entries())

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

    def settle_before(self, t_ns: int) -> None:
        """No take will start before this time."""
        self._journal.settle_before(t_ns - LEAD_IN_NS)

    def close(self) -> None:
        self._socket.close(linger=0)

    def _read_one(self, deadline_ns: int) -> bool:
        if not self._socket.poll(max(math.ceil((deadline_ns - time.perf_counter_ns()) / MILLISECOND), 0)):
            return False
        self._apply(feed.decode_entry(self._socket.recv()))
        return True

    def _apply(self, entry: feed.FeedEntry) -> None:
        for stage in self.stages:
            stage.apply(entry)
        self._journal.add(entry)
        if self._take:
            self._take.log(entry)
        if isinstance(entry, feed.WorldAligned):
            self._worlds.add(entry.world)
        elif isinstance(entry, feed.WorldLeft):
            self._worlds.discard(entry.world)
