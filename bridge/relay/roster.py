"""Sorts Sharing's clients into headsets, and hands each event to its app. What it says collects in `outgoing`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count

from nreal_observer.bridge import feed
from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.nudges import Nudge
from nreal_observer.bridge.relay.asset_store import AssetStore
from nreal_observer.bridge.relay.headset import Headset, World
from nreal_observer.bridge.relay.outlet import Outgoing, Outlet, StockCall
from nreal_observer.bridge.relay.shim_app import ShimApp
from nreal_observer.bridge.relay.stock_app import StockApp
from nreal_observer.bridge.reports import HeadsetStatus, Knock, RelayStatus, ShimStatus
from nreal_observer.bridge.scene import Scene
from nreal_observer.calibration.pose import Pose
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.network import is_loopback
from nreal_observer.devices.sharing import events
from nreal_observer.devices.shim.frames import Hello

MAX_KNOCKS = 16
KNOCK_MEMORY_NS = 120 * SECOND
SHIM_RETURNS_WITHIN_NS = 300 * SECOND


class Roster:
    def __init__(self, scene: Scene, nudges: dict[str, Nudge] | None = None) -> None:
        self.outgoing = Outlet()
        self._scene = scene
        self._nudges = nudges or {}
        self._knocks: dict[str, tuple[int, str | None]] = {}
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
                shared.rpcs.append((t_ns, name[:200]))
                caller.headset.hear(t_ns)
                self.outgoing.append(bus.Rpc(caller.headset.name, t_ns, object_id, shared.key, name))
                self.outgoing.append(feed.Called(t_ns, object_id, name[:200]))
            case events.Knocked(address, refusal):
                self._knocks = {**dict(list(self._knocks.items())[-MAX_KNOCKS:]), address: (t_ns, refusal)}
                self.outgoing.warn(refusal and f"A headset at {address} was refused: {refusal}.")
            case events.Trouble(text):
                self.outgoing.warn(text)

    def tick(self, now_ns: int) -> None:
        for app in self._connections.values():
            app.tick(now_ns)
        for headset in self._headsets.values():
            headset.notice_silence(now_ns)
        for shim in list(self._shims.values()):
            shim.tick(now_ns)
            if shim.guid is None and now_ns - shim.left_ns > SHIM_RETURNS_WITHIN_NS:
                self._end_run(now_ns, shim)

    def set_hidden(self, now_ns: int, object_id: int, hidden: bool) -> None:
        stock = [app.objects[object_id] for app in self._connections.values() if object_id in app.objects]
        shims = [
            thing for shim in self._shims.values() for thing in shim.objects.living.values() if thing.id == object_id
        ]
        for thing in stock or shims:
            thing.hidden = hidden
            self.outgoing.append(feed.ObjectHidden(now_ns, object_id, hidden))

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
        if object_id is not None:
            self.outgoing.append(feed.Called(now_ns, object_id, method))
        if object_id is not None and object_id in self._owners:
            self.outgoing.append(StockCall(object_id, method))
        elif shim := self._shims.get(headset):
            shim.call(0 if object_id is None else (object_id - shim.objects.id_of(0)) % (1 << 24), method)

    def current_state(self) -> Iterator[Outgoing]:
        """What a new subscriber has missed, with its original times."""
        yield from self._assets.current_state()
        parts: list[Headset | StockApp | ShimApp] = [*self._headsets.values(), *self._connections.values()]
        for part in [*parts, *self._shims.values()]:
            yield from part.current_state()

    def status(self, now_ns: int, round_trips_ms: Mapping[str, float | None]) -> RelayStatus:
        objects = [status for shim in self._shims.values() for status in shim.statuses(self._scene)]
        objects += [status for app in self._connections.values() for status in app.statuses(now_ns)]
        headsets = []
        for name, headset in self._headsets.items():
            shim = self._shims.get(name)
            trips = [round_trips_ms.get(guid) for guid, app in self._connections.items() if app.headset is headset]
            ping_ms = shim.clock.round_trip_ms if shim else min(filter(None, trips), default=None)
            rate_hz, jitter_ms = headset.health.rate_and_jitter(now_ns)
            aligned, link = headset.world.anchor_from_world is not None, headset.health.state(now_ns)
            owned = sum(status.headset == name for status in objects)
            headsets.append(HeadsetStatus(name, aligned, link, owned, ping_ms, jitter_ms, rate_hz, _shim_status(shim)))
        connected = {headset.address for headset in self._headsets.values()}
        knocks = [
            Knock(address, refusal)
            for address, (t_ns, refusal) in self._knocks.items()
            if now_ns - t_ns < KNOCK_MEMORY_NS and (refusal or address not in connected)
        ]
        return RelayStatus(tuple(headsets), tuple(objects), tuple(knocks))

    def _assets_in_use(self) -> set[bytes]:
        return {asset for shim in self._shims.values() for asset in shim.assets_in_use()}

    def _shim_on(self, guid: str) -> ShimApp | None:
        shim = self._shims.get(self._connections[guid].headset.name)
        return shim if shim and shim.guid == guid else None

    def _join(self, t_ns: int, guid: str, address: str, hello: Hello | None) -> None:
        # A reconnect starts each stock object afresh, so that nothing is blended across it.
        carried = (
            {id: shared.key for id, shared in self._connections[guid].objects.items()}
            if guid in self._connections
            else {}
        )
        if guid in self._connections:
            self._leave(t_ns, guid, "it connected again")
        name = hello.device if hello else self._name_for(address)
        if hello and name in self._shims and self._shims[name].run != hello.run:
            self._end_run(t_ns, self._shims[name])
        if name not in self._headsets:
            given = self._scene.anchor_from_world(name, address)
            self._headsets[name] = Headset(name, address, given, self._nudges.get(name), t_ns, self.outgoing)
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

    def _name_for(self, address: str) -> str:
        """A stock app's GUID changes at every start, so its address names it. Those on loopback are numbered."""
        if not is_loopback(address):
            # A shim that is away may have been killed, and this be another app with another origin.
            present = (name for name, shim in self._shims.items() if shim.guid and shim.headset.address == address)
            return next(present, address)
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
        headset.enter(t_ns, World(self.outgoing.new_number()))  # the next run has another origin
        headset.align(t_ns, headset.world)
        self._forget_if_gone(t_ns, headset)

    def _forget_if_gone(self, t_ns: int, headset: Headset) -> None:
        if not headset.is_connected and headset.name not in self._shims:
            self._headsets.pop(headset.name, None)
            headset.leave_world(t_ns)


def _shim_status(shim: ShimApp | None) -> ShimStatus | None:
    if shim is None:
        return None
    sighted = shim.headset.world.sightings.alignment
    status = ShimStatus(shim.needs_sighting, shim.has_lost_tracking, notes=shim.notes())
    if sighted is None:
        return status
    return replace(status, spread_cm=sighted.spread_cm, spread_degrees=sighted.spread_degrees, sightings=sighted.used)
