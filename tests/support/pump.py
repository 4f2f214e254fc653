"""The hub, the roster and the world joined up as the processes have them, in memory."""

import pickle

from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.ipc.events import HeadsetVerdict, RecordingRequested
from nreal_observer.bridge.relay.outbox import Disconnect, SetWaiting, StockCall, ToShim
from nreal_observer.bridge.relay.sessions import Sessions
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.scene.styles import ObjectStyle
from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.predictor import WorldPredictor
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.devices.sharing.hub import Hub, Peer
from support.wire import field, frame, hello, parse

MS = 1_000_000
FIRST_ID = 1 << 28
SCENE = Scene(objects={"Ball": ObjectStyle(("string", "transform", "double"), "sphere")})


class Pump:
    def __init__(self, needs_approval=False):
        roster = Sessions(SCENE, allowed=()) if needs_approval else Sessions(SCENE)
        self.hub, self.roster, self.world = Hub(FIRST_ID, needs_approval), roster, WorldState()
        self.predictor = WorldPredictor(self.world)
        self.now_ns = 1000 * MS

    def connect(self, address, guid, device=None, run=1):
        peer = Peer(address)
        self.send(peer, (hello(device, run) if device else b"") + frame(1, field(1, guid)))
        if device:
            self.send(
                peer, frame(20003, self.now_ns.to_bytes(8, "little") + (self.now_ns // 1000).to_bytes(8, "little"))
            )
        return peer

    def send(self, peer, data):
        self.hub.receive(peer, data)
        self._pass_on()

    def disconnect(self, peer):
        self.hub.disconnect(peer, "gone")
        self._pass_on()

    def wait(self, ms):
        self.now_ns += ms * MS
        self.roster.tick(self.now_ns)
        self._pass_on()

    def picture(self):
        placed = self.predictor.sample(self.now_ns).placements
        self.world.forget_before(self.now_ns)
        return placed

    def check_state(self):
        """The status and the greeting of a new subscriber can be made and sent."""
        pickle.dumps(self.roster.status(self.now_ns, {}))
        fresh = WorldState()
        for item in self.roster.current_state():
            self._deliver(item, fresh)
        WorldPredictor(fresh).sample(self.now_ns)

    @staticmethod
    def received(peer):
        return [parse(data) for data in iter(lambda: peer.outbox.take(0), None)]

    def _pass_on(self):
        while (happenings := self.hub.take_events()) or self.roster.outgoing:
            for event in happenings:
                self.roster.handle(self.now_ns, event)
            for item in self.roster.outgoing:
                self._deliver(item, self.world)
            self.roster.outgoing.clear()

    def _deliver(self, item, world):
        if isinstance(item, feed.Entry):
            world.apply(feed.decode_entry(feed.encode_entry(item)))
        elif isinstance(item, bus.Message):
            assert type(bus.decode(*bus.encode(item))) is type(item)
        elif isinstance(item, ToShim):
            self.hub.send_to_shim(item.guid, item.kind, item.body)
        elif isinstance(item, StockCall):
            self.hub.call(item.id, item.name)
        elif isinstance(item, SetWaiting):
            self.hub.set_waiting(item.guid, item.is_waiting)
        elif isinstance(item, Disconnect):
            self.hub.throw_out(item.guid)
        elif isinstance(item, RecordingRequested):
            assert (item.name or "").isprintable() and 0 < (item.seconds or 1) <= 86400, item
        elif not isinstance(item, HeadsetVerdict):
            assert item.text.isprintable(), item
