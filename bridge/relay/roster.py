"""Sorts Sharing's clients into headsets, and hands each event to its app. What it says collects in `outgoing`."""

from collections.abc import Iterator, Mapping
from itertools import count

from nreal_observer.bridge import feed
from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.nudges import Nudge
from nreal_observer.bridge.relay.asset_store import AssetStore
from nreal_observer.bridge.relay.headset import Headset
from nreal_observer.bridge.relay.outlet import Outgoing, Outlet, StockCall
from nreal_observer.bridge.relay.shim_app import ShimApp
from nreal_observer.bridge.relay.stock_app import StockApp
from nreal_observer.bridge.reports import HeadsetStatus, Knock, RelayStatus
from nreal_observer.bridge.scene import Scene
from nreal_observer.calibration.pose import Pose
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.network import is_loopback
from nreal_observer.devices.recent import Recent
from nreal_observer.devices.sharing import events
from nreal_observer.devices.shim.frames import Hello

MAX_KNOCKS = 16
KNOCK_MEMORY_NS = 120 * SECOND
SHIM_RETURNS_WITHIN_NS = 300 * SECOND
MAX_ABSENT_SHIMS = 16


class Roster:
    def __init__(self, scene: Scene, nudges: dict[str, Nudge] | None = None, generation: int = 0) -> None:
        self.outgoing = Outlet(generation)
        self._scene = scene
        self._nudges = nudges or {}
        self._knocks: Recent[str, tuple[int, str | None]] = Recent(MAX_KNOCKS)
        self._headsets: dict[str, Headset] = {}
        self._connections: dict[str, StockApp] = {}  # by GUID; the shim's can have stock objects too
        self._owners: dict[int, str] = {}  # of stock objects
        self._shims: dict[str, ShimApp] = {}  # by headset
        self._assets = AssetStore(self._assets_in_use, self.outgoing)

    def handle(self, t_ns: int, event: events.Event) -> None:
        match event:
            case events.ValuesSent(object_id, data):
                self._connections[self._owners[object_id]].hear_values(t_ns, object_id, data)
            case events.ShimFrame(guid, kind, body):
                if shim := self._shim_on(guid):
                    shim.hear(t_ns, kind, body)
            case events.Heard(guid):
                self._connections[guid].hear_heartbeat(t_ns)
            case events.Joined(guid, address, hello):
                self._join(t_ns, guid, address, hello)
            case events.Left(guid, reason):
                self._leave(t_ns, guid, reason)
            case events.Created(guid, object_id, key):
                self._owners[object_id] = guid
                self._connections[guid].add(t_ns, object_id, key)
            case events.Destroyed(object_id):
                self._connections[self._owners.pop(object_id)].remove(t_ns, object_id)
            case events.RpcSent(guid, object_id, name):
                shared, caller = self._connections[self._owners[object_id]].objects[object_id], self._connections[guid]
                called = shared.calls.add(t_ns, name)
                caller.headset.hear(t_ns)
                self.outgoing += (bus.Rpc(caller.headset.name, t_ns, object_id, shared.key, called.name), called)
            case events.Knocked(address, refusal):
                self._knocks[address] = (t_ns, refusal)
                self.outgoing.warn(refusal and f"A headset at {address} was refused: {refusal}.")
            case events.Trouble(text):
                self.outgoing.warn(text)

    def tick(self, now_ns: int) -> None:
        for app in self._connections.values():
            app.tick(now_ns)
        for headset in self._headsets.values():
            headset.notice_silence(now_ns)
        for shim in self._shims.values():
            shim.tick(now_ns)
        absent = sorted((shim for shim in self._shims.values() if shim.guid is None), key=lambda shim: -shim.heard_ns)
        for place, shim in enumerate(absent):
            if place >= MAX_ABSENT_SHIMS or now_ns - shim.heard_ns > SHIM_RETURNS_WITHIN_NS:
                self._end_run(now_ns, shim)

    def set_hidden(self, now_ns: int, object_id: int, hidden: bool) -> None:
        stock = [app.objects.get(object_id) for app in self._connections.values()]
        for thing in [*stock, *(shim.objects.with_id(object_id) for shim in self._shims.values())]:
            if thing:
                thing.hidden = hidden
                self.outgoing.append(feed.ObjectHidden(now_ns, object_id, hidden))

    def set_scene(self, now_ns: int, scene: Scene) -> None:
        self._scene = scene
        for name, headset in self._headsets.items():
            headset.give_alignment(now_ns, scene.anchor_from_world(name, headset.address))
        for app in self._connections.values():
            app.set_scene(now_ns, scene)

    def set_nudges(self, now_ns: int, nudges: dict[str, Nudge]) -> None:
        self._nudges = nudges
        for name, headset in self._headsets.items():
            headset.nudge = nudges.get(name)
            headset.align(now_ns, headset.world, since_ns=now_ns)

    def set_alignment(self, now_ns: int, world: int, anchor_from_world: Pose) -> None:
        for headset in self._headsets.values():
            if headset.world.number == world:
                headset.world.measured = anchor_from_world
                headset.align(now_ns, headset.world, since_ns=now_ns)

    def call(self, now_ns: int, headset: str, object_id: int | None, method: str) -> None:
        """Sends an RPC to an object, or with no id to a shim's app."""
        shim = self._shims.get(headset)
        if object_id is None:
            if shim:
                shim.call(0, method)
        elif object_id in self._owners:
            shared = self._connections[self._owners[object_id]].objects[object_id]
            self.outgoing += (shared.calls.add(now_ns, method), StockCall(object_id, method))
        elif shim and (thing := shim.objects.with_id(object_id)):
            self.outgoing.append(thing.calls.add(now_ns, method))
            shim.call(thing.number, method)

    def current_state(self) -> Iterator[Outgoing]:
        """What a new subscriber has missed, with its original times."""
        yield from self._assets.current_state()
        parts: list[Headset | StockApp | ShimApp] = [*self._headsets.values(), *self._connections.values()]
        for part in [*parts, *self._shims.values()]:
            yield from part.current_state()

    def status(self, now_ns: int, round_trips_ms: Mapping[str, float | None]) -> RelayStatus:
        objects = [status for shim in self._shims.values() for status in shim.statuses(self._scene, now_ns)]
        objects += [status for app in self._connections.values() for status in app.statuses(now_ns)]
        headsets = []
        for name, headset in self._headsets.items():
            shim = self._shims.get(name)
            trips = [round_trips_ms.get(guid) for guid, app in self._connections.items() if app.headset is headset]
            ping_ms = shim.clock.round_trip_ms if shim else min(filter(None, trips), default=None)
            rate_hz, jitter_ms = headset.health.rate_and_jitter(now_ns)
            aligned, link = headset.world.anchor_from_world is not None, headset.health.state(now_ns)
            owned = sum(status.headset == name for status in objects)
            of_shim = shim.status() if shim else None
            headsets.append(HeadsetStatus(name, aligned, link, owned, ping_ms, jitter_ms, rate_hz, of_shim))
        connected = {headset.address for headset in self._headsets.values()}
        knocks = [
            Knock(address, refusal)
            for address, (t_ns, refusal) in self._knocks.items()
            if now_ns - t_ns < KNOCK_MEMORY_NS and (refusal or address not in connected)
        ]
        return RelayStatus(tuple(headsets), tuple(objects), tuple(knocks))

    def _assets_in_use(self) -> set[bytes]:
        return {asset for shim in self._shims.values() for asset in shim.parts.assets}

    def _shim_on(self, guid: str) -> ShimApp | None:
        shim = self._shims.get(self._connections[guid].headset.name)
        return shim if shim and shim.guid == guid else None

    def _join(self, t_ns: int, guid: str, address: str, hello: Hello | None) -> None:
        # A reconnect starts each stock object afresh, so that nothing is blended across it.
        is_takeover = guid in self._connections
        carried = {id: shared.key for id, shared in self._connections[guid].objects.items()} if is_takeover else {}
        if is_takeover:
            self._leave(t_ns, guid, "it connected again")
        name = hello.device if hello else self._name_for(t_ns, address)
        if hello and name in self._shims and self._shims[name].run != hello.run:
            self._end_run(t_ns, self._shims[name])
        if name not in self._headsets:
            given = self._scene.anchor_from_world(name, address)
            self._headsets[name] = Headset(name, address, given, self._nudges.get(name), t_ns, self.outgoing)
        elif name not in self._shims and not is_takeover:
            self._headsets[name].start_afresh(t_ns)  # the app was restarted, and its old connection lingers
        headset = self._headsets[name]
        headset.address = address
        headset.connect(t_ns)
        self._knocks.pop(address, None)
        app = self._connections[guid] = StockApp(headset, hello is not None, self._scene, t_ns, self.outgoing)
        for object_id, key in carried.items():
            app.add(t_ns, object_id, key)
        if hello:
            self._start_shim(t_ns, guid, hello, headset)
        elif headset.world.anchor_from_world is None and name not in self._shims:
            self.outgoing.warn(
                f"Headset {name} is not aligned, so its content is drawn as if the app had started on the anchor. "
                "Say where it started under [headset] in the scene file."
            )

    def _start_shim(self, t_ns: int, guid: str, hello: Hello, headset: Headset) -> None:
        if headset.name not in self._shims:
            self._shims[headset.name] = ShimApp(hello.run, headset, self._assets, t_ns, self.outgoing)
        self._shims[headset.name].connect(t_ns, guid)
        # The same app's stock connection may have come first, and been named by its address.
        for other, app in list(self._connections.items()):
            if app.headset.name == headset.address and not is_loopback(headset.address):
                self._join(t_ns, other, headset.address, None)

    def _name_for(self, t_ns: int, address: str) -> str:
        """A stock app's GUID changes at every start, so its address names it. Those on loopback are numbered."""
        if not is_loopback(address):
            # A shim that is away may have been killed, and this be another app with another origin.
            present = (shim.headset for shim in self._shims.values() if shim.is_present(t_ns))
            return next((headset.name for headset in present if headset.address == address), address)
        names = (address if number == 1 else f"{address}#{number}" for number in count(1))
        return next(name for name in names if name not in self._headsets)

    def _leave(self, t_ns: int, guid: str, reason: str) -> None:
        shim = self._shim_on(guid)
        app = self._connections.pop(guid)
        app.close(t_ns)
        if shim:
            shim.disconnect(t_ns)
        if shim and shim.has_said_goodbye:
            self._end_run(t_ns, shim)
        app.headset.disconnect(t_ns, reason)
        self._forget_if_gone(t_ns, app.headset)

    def _end_run(self, t_ns: int, shim: ShimApp) -> None:
        shim.close(t_ns)
        headset = self._shims.pop(shim.headset.name).headset
        headset.start_afresh(t_ns)
        self._forget_if_gone(t_ns, headset)

    def _forget_if_gone(self, t_ns: int, headset: Headset) -> None:
        if not headset.is_connected and headset.name not in self._shims:
            self._headsets.pop(headset.name, None)
            headset.leave_world(t_ns)
