"""Receives the relay's feed on the control thread, and hands it to the drawing and the tracking."""

import queue
import time
from collections.abc import Callable
from contextlib import suppress

import zmq
from msgspec import structs

from nreal_observer.bridge.scene.reader import is_head
from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.snapshot import FeedSnapshot
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.devices.network.addresses import LOOPBACK

MAX_BURST_NS = 200 * MILLISECOND  # a feed that never pauses must not keep the frames waiting
MAX_WAITING_POSES = 500_000


class FeedReceiver:
    """Receives the feed and passes each entry to `on_entry`."""

    def __init__(self, on_entry: Callable[[feed.FeedEntry], None]) -> None:
        self.is_following = False
        self._on_entry = on_entry
        self._snapshot = FeedSnapshot()
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)

    def follow(self, port: int) -> None:
        """Subscribes to a relay. It first ends all that an earlier relay sent, as the new one uses other numbers."""
        while self._socket.poll(0):
            self._receive()
        self._socket.close(linger=0)
        for entry in self._snapshot.ending_entries(time.perf_counter_ns()):
            self._on_entry(entry)
        self._snapshot = FeedSnapshot()
        self._socket = zmq.Context.instance().socket(zmq.SUB)
        self._socket.subscribe(b"")
        self._socket.connect(f"tcp://{LOOPBACK}:{port}")
        self.is_following = True

    def receive_for(self, duration_ns: int) -> None:
        until_ns = time.perf_counter_ns() + duration_ns
        while (left_ns := until_ns - time.perf_counter_ns()) > 0 and self._socket.poll(-(-left_ns // MILLISECOND)):
            self._receive()

    def close(self) -> None:
        self._socket.close(linger=0)

    def _receive(self) -> None:
        entry = feed.decode_entry(self._socket.recv())
        self._on_entry(entry)
        self._snapshot.add(entry)


class FeedQueue:
    """Holds the feed's entries until the thread that owns the world applies them. Any thread may call `add`."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.world = WorldState()
        self._warn = warn
        self._entries: queue.SimpleQueue[feed.FeedEntry] = queue.SimpleQueue()
        self._poses_in = self._poses_out = self._poses_dropped = 0

    def add(self, entry: feed.FeedEntry) -> None:
        """Queues an entry without waiting. If too many poses are queued, it drops those that change nothing else."""
        if isinstance(entry, feed.Sampled):
            if self._poses_in - self._poses_out > MAX_WAITING_POSES:
                if not self._poses_dropped:
                    self._warn("More poses come than this laptop can draw, so some are left out. A take has them all.")
                self._poses_dropped += len(entry.moves)
                entry = structs.replace(entry, moves=[move for move in entry.moves if move.scale or move.color])
            self._poses_in += len(entry.moves)
        self._entries.put(entry)

    def apply_entries(self) -> None:
        """Applies the entries that have arrived."""
        limit_ns = time.perf_counter_ns() + MAX_BURST_NS
        while not self._entries.empty() and time.perf_counter_ns() < limit_ns:
            self._apply(self._entries.get())

    def wait_for_entry(self, timeout_ns: int) -> None:
        """Applies the next entry, if it arrives in time."""
        with suppress(queue.Empty):
            self._apply(self._entries.get(timeout=timeout_ns / SECOND))

    def _apply(self, entry: feed.FeedEntry) -> None:
        self._poses_out += len(entry.moves) if isinstance(entry, feed.Sampled) else 0
        self.world.apply(self._wanted_part_of(entry))

    def _wanted_part_of(self, entry: feed.FeedEntry) -> feed.FeedEntry:
        return entry


class HeadQueue(FeedQueue):
    """A `FeedQueue` whose world keeps the poses of the heads alone, which is cheap however many objects there are."""

    def __init__(self) -> None:
        super().__init__(warn=lambda _: None)  # the drawing's own queue warns of too many poses

    def add(self, entry: feed.FeedEntry) -> None:
        if not isinstance(entry, feed.Asset | feed.ValuesSent | feed.Called):
            super().add(entry)

    def _wanted_part_of(self, entry: feed.FeedEntry) -> feed.FeedEntry:
        if not isinstance(entry, feed.Sampled):
            return entry
        tracks = (self.world.objects.get(move.id) for move in entry.moves)
        moves = [
            move
            for move, track in zip(entry.moves, tracks, strict=True)
            if not (track and track.added) or is_head(track.added.key)
        ]
        return structs.replace(entry, moves=moves)
