"""Sorts Sharing's clients into headsets, and hands each event to its app. What it says collects in `outgoing`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from ipaddress import IPv4Network
from itertools import count

from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.nudges import Nudge
from nreal_observer.bridge.relay.approvals import Approvals
from nreal_observer.bridge.relay.asset_store import AssetStore
from nreal_observer.bridge.relay.headset import Headset
from nreal_observer.bridge.relay.headset_outlet import HeadsetOutlet
from nreal_observer.bridge.relay.memory import RelayMemory
from nreal_observer.bridge.relay.outlet import Outgoing, Outlet, SetWaiting, StockCall, ThrowOut
from nreal_observer.bridge.relay.quota import Quota
from nreal_observer.bridge.relay.shim_app import ShimApp
from nreal_observer.bridge.relay.stock_app import StockApp
from nreal_observer.bridge.relay.unconnected import UnconnectedDevices
from nreal_observer.bridge.reports import HeadsetStatus, RelayStatus, WaitingHeadset
from nreal_observer.bridge.scene import Scene
from nreal_observer.calibration.pose import Pose
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.recent import Recent
from nreal_observer.devices.sharing import events
from nreal_observer.devices.sharing.admission import is_local

SHIM_RETURNS_WITHIN_NS = 300 * SECOND
MAX_ABSENT_SHIMS = 16
MAX_QUOTAS = 32
EVERY_ADDRESS = (IPv4Network("0.0.0.0/0"),)


class Roster:
    def __init__(
        self,
        scene: Scene,
        nudges: dict[str, Nudge] | None = None,
        generation: int = 0,
        allowed: Iterable[IPv4Network] = EVERY_ADDRESS,
        memory: RelayMemory | None = None,
    ) -> None:
        """Headsets at the `allowed` addresses are on air with no click."""
        self.outgoing = Outlet(generation)
        self.memory = memory or RelayMemory()
        self._approvals = Approvals(allowed, self.memory, self.outgoing)
        self._quotas: Recent[str, Quota] = Recent(MAX_QUOTAS)  # of headsets that have left
        self._scene = scene
        self._nudges = nudges or {}
        self._unconnected = UnconnectedDevices(self.outgoing)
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
            case events.Joined():
                self._join(t_ns, event)
            case events.Left(guid, reason):
                self._leave(t_ns, guid, reason)
            case events.Created(guid, object_id, key):
                self._owners[object_id] = guid
                self._connections[guid].add(t_ns, object_id, key)
            case events.Destroyed(object_id):
                self._connections[self._owners.pop(object_id)].remove(t_ns, object_id)
            case events.RpcSent(guid, object_id, name):
                owner, caller = self._connections[self._owners[object_id]], self._connections[guid].headset
                shared = owner.objects[object_id]
                called = shared.calls.add(t_ns, name)
                caller.hear(t_ns)
                owner.headset.outlet.extend([bus.Rpc(caller.name, t_ns, object_id, shared.key, called.name), called])
            case events.Knocked(address, refusal):
                self._unconnected.add_knock(t_ns, address, refusal)
            case events.KeyMismatch(address, device):
                self._unconnected.add_mismatch(t_ns, address, device)
            case events.Trouble(text):
                self.outgoing.warn(text)

    def tick(self, now_ns: int) -> None:
        for app in self._connections.values():
            app.tick(now_ns)
        for headset in self._headsets.values():
            headset.notice_silence(now_ns)
            headset.outlet.tick(now_ns)
        for shim in self._shims.values():
            shim.tick(now_ns)
        absent = sorted((shim for shim in self._shims.values() if shim.guid is None), key=lambda shim: -shim.heard_ns)
        for place, shim in enumerate(absent):
            if place >= MAX_ABSENT_SHIMS or now_ns - shim.heard_ns > SHIM_RETURNS_WITHIN_NS:
                self._end_run(now_ns, shim)

    def flush(self, now_ns: int) -> None:
        """Sends what the headsets' rate limits are holding back."""
        for headset in self._headsets.values():
            headset.outlet.flush(now_ns)

    def accept(self, now_ns: int, name: str) -> None:
        if (headset := self._headsets.get(name)) and not headset.is_on_air:
            self._approvals.accept(name, headset.login)
            self._put_on_air(now_ns, headset)

    def remove(self, now_ns: int, name: str) -> None:
        """One that is on air is disconnected, and waits if it returns. One that waits stays in Sharing."""
        if (headset := self._headsets.get(name)) is None:
            return
        self._approvals.remove(name, headset.login)
        headset.is_removed = True
        if headset.is_on_air:
            self.outgoing += map(ThrowOut, self._guids_of(headset))
            if (shim := self._shims.get(name)) and shim.guid is None:
                self._end_run(now_ns, shim)

    def set_recording(self, is_recording: bool) -> None:
        self._assets.is_recording = is_recording

    def set_hidden(self, now_ns: int, object_id: int, hidden: bool) -> None:
        for app in self._connections.values():
            app.set_hidden(now_ns, object_id, hidden)
        for shim in self._shims.values():
            shim.objects.set_hidden(now_ns, object_id, hidden)

    def set_scene(self, now_ns: int, scene: Scene) -> None:
        self._scene = scene
        for name, headset in self._headsets.items():
            headset.give_alignment(now_ns, scene.anchor_from_world(name, headset.address))
        for app in self._connections.values():
            app.set_scene(now_ns, scene)

    def set_nudges(self, now_ns: int, nudges: dict[str, Nudge]) -> None:
        self._nudges = nudges
        for name, headset in self._headsets.items():
            headset.set_nudge(now_ns, nudges.get(name))

    def set_alignment(self, now_ns: int, world: int, anchor_from_world: Pose) -> None:
        for headset in self._headsets.values():
            if headset.world.number == world:
                headset.set_measured(now_ns, anchor_from_world)

    def call(self, now_ns: int, headset: str, object_id: int | None, method: str) -> None:
        """Sends an RPC to an object, or with no id to a shim's app."""
        shim = self._shims.get(headset)
        if object_id is None:
            if shim:
                shim.call(0, method)
        elif object_id in self._owners:
            owner = self._connections[self._owners[object_id]]
            owner.headset.outlet.extend(
                [owner.objects[object_id].calls.add(now_ns, method), StockCall(object_id, method)]
            )
        elif shim and (thing := shim.objects.with_id(object_id)):
            shim.headset.outlet.append(thing.calls.add(now_ns, method))
            shim.call(thing.number, method)

    def current_state(self) -> Iterator[Outgoing]:
        """What a new subscriber has missed, with its original times."""
        yield from self._assets.current_state()
        yield from self._state_of([headset for headset in self._headsets.values() if headset.is_on_air])

    def status(self, now_ns: int, round_trips_ms: Mapping[str, float | None]) -> RelayStatus:
        shims = [shim for shim in self._shims.values() if shim.headset.is_on_air]
        objects = [status for shim in shims for status in shim.statuses(self._scene, now_ns)]
        objects += [one for app in self._connections.values() if app.headset.is_on_air for one in app.statuses(now_ns)]
        headsets, waiting = [], []
        for name, headset in self._headsets.items():
            shim, guids, world = self._shims.get(name), self._guids_of(headset), headset.world
            if not headset.is_on_air:
                owned = sum(len(self._connections[guid].objects) for guid in guids)
                owned += sum(thing.key is not None for thing in shim.objects.living.values()) if shim else 0
                waiting.append(WaitingHeadset(name, headset.address, shim is not None, owned, headset.is_removed))
                continue
            trips = [round_trips_ms.get(guid) for guid in guids]
            rate_hz, jitter_ms = headset.health.rate_and_jitter(now_ns)
            headsets.append(
                HeadsetStatus(
                    name,
                    aligned=world.anchor_from_world is not None,
                    link=headset.health.state(now_ns),
                    objects=sum(status.headset == name for status in objects),
                    ping_ms=shim.clock.round_trip_ms if shim else min(filter(None, trips), default=None),
                    jitter_ms=jitter_ms,
                    rate_hz=rate_hz,
                    shim=shim.status() if shim else None,
                    aligned_by=headset.aligned_by,
                    place_assumed_again=headset.is_place_assumed_again and shim is None,
                    paired=headset.login.is_paired,
                    world=world.number,
                    measured=world.measured,
                    nudge=headset.nudge,
                )
            )
        knocks = self._unconnected.knocks(now_ns, {headset.address for headset in self._headsets.values()})
        mismatches = self._unconnected.mismatches(now_ns)
        return RelayStatus(tuple(headsets), tuple(objects), knocks, waiting=tuple(waiting), key_mismatches=mismatches)

    def _state_of(self, headsets: list[Headset]) -> Iterator[Outgoing]:
        for headset in headsets:
            yield from headset.current_state()
        apps: list[StockApp | ShimApp] = [*self._connections.values(), *self._shims.values()]
        for app in apps:
            if app.headset in headsets:
                yield from app.current_state()

    def _guids_of(self, headset: Headset) -> list[str]:
        return [guid for guid, app in self._connections.items() if app.headset is headset]

    def _assets_in_use(self) -> set[bytes]:
        return {asset for shim in self._shims.values() if shim.headset.is_on_air for asset in shim.parts.assets}

    def _shim_on(self, guid: str) -> ShimApp | None:
        shim = self._shims.get(self._connections[guid].headset.name)
        return shim if shim and shim.guid == guid else None

    def _join(self, t_ns: int, login: events.Joined) -> None:
        guid, hello = login.guid, login.hello
        # A reconnect starts each stock object afresh, so that nothing is blended across it.
        is_takeover = guid in self._connections
        carried = list(self._connections[guid].objects.values()) if is_takeover else []
        if is_takeover:
            self._leave(t_ns, guid, "it connected again")
        name = self._shim_name(login, hello.device) if hello else self._stock_name(t_ns, login.address)
        is_admitted = self._admit(name, login)
        if hello and name in self._shims and self._shims[name].run != hello.run:
            self._end_run(t_ns, self._shims[name])
        if name not in self._headsets:
            self._add_headset(t_ns, name, login, is_admitted)
        elif name not in self._shims and not is_takeover:
            self._headsets[name].start_afresh(t_ns)  # the app was restarted, and its old connection lingers
        headset = self._headsets[name]
        if hello or name not in self._shims:
            headset.login = login
        if is_admitted and not headset.is_on_air:
            self._put_on_air(t_ns, headset)
        self.outgoing.append(SetWaiting(guid, not headset.is_on_air))
        headset.connect(t_ns)
        self._unconnected.forget(login.address, name)
        app = self._connections[guid] = StockApp(headset, hello is not None, self._scene, t_ns)
        for shared in carried:
            app.add(t_ns, shared.id, shared.key)
            if shared.hidden:
                app.set_hidden(t_ns, shared.id, True)
        if hello:
            self._start_shim(t_ns, guid, hello.run, headset)
        elif name not in self._shims:
            headset.start_stock_app(t_ns, guid)

    def _admit(self, name: str, login: events.Joined) -> bool:
        if name in self._headsets and self._headsets[name].is_on_air:
            return True  # only the same device is given the name of a headset on air
        on_air = [app for app in self._connections.values() if app.headset.is_on_air]
        # An app with the shim may have a stock connection too, and either can come first.
        has_shim = login.hello is not None
        is_device_on_air = any(app.headset.address == login.address and app.has_shim != has_shim for app in on_air)
        return self._approvals.admit(name, login, is_device_on_air, is_any_on_air=bool(on_air))

    def _add_headset(self, t_ns: int, name: str, login: events.Joined, is_on_air: bool) -> None:
        quota = self._quotas.get(name) or Quota(t_ns, has_shim=login.hello is not None)
        outlet = HeadsetOutlet(name, self.outgoing, quota, is_on_air)
        given, nudge = self._scene.anchor_from_world(name, login.address), self._nudges.get(name)
        headset = self._headsets[name] = Headset(name, login, given, nudge, t_ns, outlet, self.memory)
        headset.is_removed = not is_on_air and self._approvals.is_removed(name, login)
        if not (is_on_air or headset.is_removed):
            self.outgoing.warn(
                f"Headset {name} is waiting: it is not drawn or recorded until you accept it on the dashboard."
            )

    def _put_on_air(self, t_ns: int, headset: Headset) -> None:
        headset.is_removed = False
        headset.outlet.open(t_ns)
        self.outgoing += (SetWaiting(guid, False) for guid in self._guids_of(headset))
        self.outgoing += (item for item in self._state_of([headset]) if isinstance(item, bus.Message))
        self.outgoing.tell(f"Headset {headset.name} is accepted, and on air.")

    def _start_shim(self, t_ns: int, guid: str, run: int, headset: Headset) -> None:
        if headset.name not in self._shims:
            self._shims[headset.name] = ShimApp(run, headset, self._assets, t_ns)
        self._shims[headset.name].connect(t_ns, guid)
        # The same app's stock connection may have come first, and been named by its address.
        for other, app in list(self._connections.items()):
            if app.headset.name == headset.address and not is_local(headset.address):
                self._join(t_ns, replace(app.headset.login, guid=other))

    def _shim_name(self, login: events.Joined, device: str) -> str:
        """Any shim can send any device id, so one that is in use at another address gives a name of its own."""
        own_name = f"{device}@{login.address}"
        if own_name in self._headsets or self._approvals.verdict_on(own_name) is not None:
            return own_name
        holder, shim = self._headsets.get(device), self._shims.get(device)
        if holder is None or holder.address == login.address:
            return device
        is_in_use = not holder.is_on_air or (shim is not None and shim.guid is not None)
        may_have_moved = self._approvals.verdict_on(device) or self._approvals.needs_no_click(login)
        return device if may_have_moved and not is_in_use else own_name

    def _stock_name(self, t_ns: int, address: str) -> str:
        """A stock app's GUID changes at every start, so its address names it. Local programs are numbered."""
        if not is_local(address):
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
        if shim and (shim.has_said_goodbye or app.headset.is_removed or not app.headset.is_on_air):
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
            headset.outlet.flush(t_ns)
            if headset.is_on_air:
                self._quotas[headset.name] = headset.outlet.quota
