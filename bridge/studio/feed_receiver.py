"""The studio's subscription to the relay's feed."""

import time
from collections.abc import Callable

import zmq

from nreal_observer.bridge import feed
from nreal_observer.calibration.units import MILLISECOND
from nreal_observer.devices.network import LOOPBACK


class FeedReceiver:
    """Passes each entry on as it comes. It remembers what is present, in order to end that if the relay is replaced."""

    def __init__(self, on_entry: Callable[[feed.FeedEntry], None]) -> None:
        self.is_following = False
        self._on_entry = on_entry
        self._offsets_ns: dict[int, int] = {}  # of each sender's clock
        self._objects: dict[int, int] = {}  # the sender of each
        self._worlds: set[int] = set()
        self._assets: set[bytes] = set()
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)

    def follow(self, port: int) -> None:
        """Subscribes to a relay. What an earlier relay knew of has gone with it."""
        while self._socket.poll(0):
            self._pass_on(feed.decode_entry(self._socket.recv()))
        self._socket.close(linger=0)
        now_ns = time.perf_counter_ns()
        for sender, offset_ns in list(self._offsets_ns.items()):
            present = [id for id, owner in self._objects.items() if owner == sender]
            self._pass_on(feed.Sampled(now_ns, sender, now_ns - offset_ns, [], present))
            self._pass_on(feed.SenderLeft(now_ns, sender))
        for world in list(self._worlds):
            self._pass_on(feed.WorldLeft(now_ns, world))
        for name in list(self._assets):
            self._pass_on(feed.Asset(now_ns, name, None))
        self._socket = zmq.Context.instance().socket(zmq.SUB)
        self._socket.subscribe(b"")
        self._socket.connect(f"tcp://{LOOPBACK}:{port}")
        self.is_following = True

    def receive_for(self, duration_ns: int) -> None:
        until_ns = time.perf_counter_ns() + duration_ns
        while (left_ns := until_ns - time.perf_counter_ns()) > 0 and self._socket.poll(-(-left_ns // MILLISECOND)):
            self._pass_on(feed.decode_entry(self._socket.recv()))

    def close(self) -> None:
        self._socket.close(linger=0)

    def _pass_on(self, entry: feed.FeedEntry) -> None:
        self._on_entry(entry)
        match entry:
            case feed.Sampled():
                for object_id in entry.removed:
                    if self._objects.get(object_id) == entry.sender:
                        del self._objects[object_id]
            case feed.ObjectAdded():
                self._objects[entry.id] = entry.sender
            case feed.SenderJoined():
                self._offsets_ns.setdefault(entry.sender, 0)
            case feed.ClockFitted() if entry.sender in self._offsets_ns:
                self._offsets_ns[entry.sender] = entry.offset_ns
            case feed.SenderLeft():
                self._offsets_ns.pop(entry.sender, None)
                self._objects = {id: owner for id, owner in self._objects.items() if owner != entry.sender}
            case feed.WorldAligned():
                self._worlds.add(entry.world)
            case feed.WorldLeft():
                self._worlds.discard(entry.world)
            case feed.Asset(_, name, None):
                self._assets.discard(name)
            case feed.Asset(_, name, _):
                self._assets.add(name)
