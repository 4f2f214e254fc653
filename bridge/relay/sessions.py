"""Groups the Sharing server's connections into headsets, and passes each event to the app that it belongs to."""

from collections.abc import Iterable, Iterator, Mapping
from ipaddress import IPv4Network
from itertools import count

from msgspec.structs import replace

from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.ipc.events import Notice, RelayStatus, WaitingHeadset
from nreal_observer.bridge.ipc.relay_memory import RelayMemory
from nreal_observer.bridge.relay.approvals import Approvals, UnconnectedDevices
from nreal_observer.bridge.relay.headset import HeadsetSession
from nreal_observer.bridge.relay.outbox import Disconnect, HeadsetOutbox, Outgoing, Quota, RelayOutbox, SetWaiting
from nreal_observer.bridge.relay.shim_app import ShimApp
from nreal_observer.bridge.relay.stock_app import StockApp
from nreal_observer.bridge.relay.uploads import AssetStore
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.storage.nudges import Nudge
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.sharing import events
from nreal_observer.devices.sharing.admission import is_local

SHIM_RETURNS_WITHIN_NS = 300 * SECOND
ABSENT_SHIM_LISTED_NS = 15 * SECOND  # its state is kept for longer, but the user need do nothing about it
MAX_ABSENT_SHIMS = 16
MAX_QUOTAS = 32
EVERY_ADDRESS = (IPv4Network("0.0.0.0/0"),)


class Sessions:
    """The relay's logic, with no I/O. Events and commands go in, and what must be sent collects in `outgoing`."""

    def __init__(
        self,
        scene: Scene,
        nudges: dict[str, Nudge] | None = None,
        generation: int = 0,
        allowed: Iterable[IPv4Network] = EVERY_ADDRESS,
        memory: RelayMemory | None = None,
    ) -> None:
        """Headsets at the `allowed` addresses go on air without being accepted."""
        self.outgoing = RelayOutbox(generation)
        self.memory = memory or RelayMemory()
        self._approvals = Approvals(allowed, self.memory, self.outgoing)
        self._quotas: BoundedDict[str, Quota] = BoundedDict(MAX_QUOTAS)  # of headsets that have left
        self._scene = scene
        self._nudges = nudges or {}
        self._unconnected = UnconnectedDevices(self.outgoing)
        self._headsets: dict[str, HeadsetSession] = {}
        self._connections: dict[str, StockApp] = {}  # by GUID, including the shims' connections
        self._casts: dict[str, events.CastDescribed] = {}  # by GUID
        self._owners: dict[int, StockApp] = {}  # by the id of a stock object
        self._shims: dict[str, ShimApp] = {}  # by headset
        self._assets = AssetStore(self._assets_in_use, self.outgoing)

    def handle(self, t_ns: int, event: events.SharingEvent) -> None:
        match event:
            case events.NetObjectValues(object_id, data):
                self._owners[object_id].on_values(t_ns, object_id, data)
            case events.ShimFrame(guid, kind, body):
                if shim := self._shim_of(guid):
                    shim.on_frame(t_ns, kind, body)
            case events.HeartbeatReceived(guid):
                self._connections[guid].on_heartbeat(t_ns)
            case events.Joined():
                self._on_joined(t_ns, event)
            case events.CastDescribed(guid, is_first_person):
                self._casts[guid], app = event, self._connections[guid]
                app.headset.outbox.add_entry(feed.CastStarted(t_ns, app.sender, app.headset.address, is_first_person))
            case events.Left(guid, reason):
                self._on_left(t_ns, guid, reason)
            case events.NetObjectCreated(guid, object_id, key):
                self._add_object(t_ns, self._connections[guid], object_id, key)
            case events.NetObjectDestroyed(object_id):
                self._owners.pop(object_id).remove(t_ns, object_id)
            case events.RpcSent(guid, object_id, name):
                self._owners[object_id].on_rpc(t_ns, object_id, name, caller=self._connections[guid].headset)
            case events.ConnectionAttempted(address, refusal):
                self._unconnected.add_attempt(t_ns, address, refusal)
            case events.KeyMismatch(address, device):
                self._unconnected.add_mismatch(t_ns, address, device)
            case events.ServerWarning(text):
                self.outgoing.warn(text)

    def tick(self, now_ns: int) -> None:
        """Does the work that depends on time: pings, timeouts, and sending what was held back."""
        for app in self._connections.values():
            app.tick(now_ns)
        for headset in self._headsets.values():
            headset.tick(now_ns)
        for shim in self._shims.values():
            shim.tick(now_ns)
            shim.report_take(self._assets.is_recording)
        absent = [shim for shim in self._shims.values() if shim.guid is None]
        for rank, shim in enumerate(sorted(absent, key=lambda shim: -shim.last_received_ns)):
            if rank >= MAX_ABSENT_SHIMS or now_ns - shim.last_received_ns > SHIM_RETURNS_WITHIN_NS:
                self._end_run(now_ns, shim)

    def offer_view(self, now_ns: int, port: int, secret: bytes) -> None:
        for shim in self._shims.values():
            shim.offer_view(now_ns, port, secret)

    def flush(self, now_ns: int) -> None:
        """Sends what the headsets' rate limits are holding back."""
        for headset in self._headsets.values():
            headset.outbox.flush(now_ns)

    def accept(self, now_ns: int, name: str) -> None:
        if (headset := self._headsets.get(name)) and not headset.is_on_air:
            self._approvals.accept(name, headset.login)
            self._put_on_air(now_ns, headset)

    def remove(self, now_ns: int, name: str) -> None:
        """Throws a headset out. One on air is disconnected, and waits if it returns. One that waits stays connected."""
        if (headset := self._headsets.get(name)) is None:
            return
        self._approvals.remove(name, headset.login)
        headset.mark_removed()
        if headset.is_on_air:
            self.outgoing += map(Disconnect, self._guids_of(headset))
            if (shim := self._shims.get(name)) and shim.guid is None:
                self._end_run(now_ns, shim)

    def dismiss(self, now_ns: int, name: str) -> None:
        """Forgets a headset that does not respond. There is no verdict, so it may return as if it were new."""
        if (headset := self._headsets.get(name)) is None:
            return
        if headset.is_responding:
            raise UserError(f"Headset {name} is responding again, so it was not dismissed.")
        self.outgoing += map(Disconnect, self._guids_of(headset))
        if shim := self._shims.get(name):
            self._end_run(now_ns, shim)

    def forget_refusals(self, refusal: str) -> None:
        self._unconnected.forget_refusals(refusal)

    def set_recording(self, is_recording: bool) -> None:
        self._assets.is_recording = is_recording

    def set_hidden(self, now_ns: int, object_id: int, hidden: bool) -> None:
        for app in self._apps():
            app.set_hidden(now_ns, object_id, hidden)

    def set_scene(self, now_ns: int, scene: Scene) -> None:
        self._scene = scene
        for name, headset in self._headsets.items():
            headset.set_scene_alignment(now_ns, scene.anchor_from_world(name, headset.address))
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
        if object_id is not None and object_id in self._owners:
            self._owners[object_id].call(now_ns, object_id, method)
        elif shim := self._shims.get(headset):
            shim.call(now_ns, object_id, method)

    def current_state(self) -> Iterator[Outgoing]:
        """Yields the feed entries and bus messages that a new subscriber needs, with their original times."""
        yield from self.outgoing.feed_state()
        yield from self._bus_state([headset for headset in self._headsets.values() if headset.is_on_air])

    def status(self, now_ns: int, round_trips_ms: Mapping[str, float | None]) -> RelayStatus:
        listed = {name: headset for name, headset in self._headsets.items() if self._is_listed(now_ns, headset)}
        shims = [shim for name, shim in self._shims.items() if name in listed and shim.headset.is_on_air]
        objects = [status for shim in shims for status in shim.statuses(self._scene, now_ns)]
        objects += [one for app in self._connections.values() if app.headset.is_on_air for one in app.statuses(now_ns)]
        headsets, waiting = [], []
        for name, headset in listed.items():
            shim, guids = self._shims.get(name), self._guids_of(headset)
            if not headset.is_on_air:
                owned = sum(len(self._connections[guid].objects) for guid in guids)
                owned += shim.object_count if shim else 0
                waiting.append(WaitingHeadset(name, headset.address, shim is not None, owned, headset.is_removed))
                continue
            round_trips = [round_trips_ms.get(guid) for guid in guids]
            ping_ms = shim.round_trip_ms if shim else min(filter(None, round_trips), default=None)
            owned = sum(status.headset == name for status in objects)
            headsets.append(
                headset.status(now_ns, objects=owned, ping_ms=ping_ms, shim=shim.status() if shim else None)
            )
        attempts = self._unconnected.attempts(now_ns, {headset.address for headset in listed.values()})
        mismatches = self._unconnected.mismatches(now_ns)
        return RelayStatus(tuple(headsets), tuple(objects), attempts, waiting=tuple(waiting), key_mismatches=mismatches)

    def _is_listed(self, now_ns: int, headset: HeadsetSession) -> bool:
        shim = self._shims.get(headset.name)
        return headset.is_connected or shim is None or now_ns - shim.last_received_ns < ABSENT_SHIM_LISTED_NS

    def _apps(self) -> list[StockApp | ShimApp]:
        return [*self._connections.values(), *self._shims.values()]

    def _bus_state(self, headsets: list[HeadsetSession]) -> Iterator[bus.Message]:
        """Yields the bus's state. It is made anew, as a resting object must be given in the present alignment."""
        yield from (headset.bus_message() for headset in headsets)
        for app in self._apps():
            if app.headset in headsets:
                yield from app.bus_state()

    def _guids_of(self, headset: HeadsetSession) -> list[str]:
        return [guid for guid, app in self._connections.items() if app.headset is headset]

    def _assets_in_use(self) -> set[bytes]:
        return {asset for shim in self._shims.values() if shim.headset.is_on_air for asset in shim.assets_in_use}

    def _shim_of(self, guid: str) -> ShimApp | None:
        shim = self._shims.get(self._connections[guid].headset.name)
        return shim if shim and shim.guid == guid else None

    def _on_joined(self, t_ns: int, login: events.Joined) -> None:
        guid, hello = login.guid, login.hello
        # A reconnect removes each stock object and adds it again, so that nothing is blended across it.
        is_takeover = guid in self._connections
        carried = list(self._connections[guid].objects.values()) if is_takeover else []
        if is_takeover:
            self._on_left(t_ns, guid, "it connected again")
        name = self._shim_name(login, hello.device) if hello else self._stock_name(t_ns, login.address)
        is_admitted = self._admit(name, login)
        if hello and name in self._shims and self._shims[name].run != hello.run:
            self._end_run(t_ns, self._shims[name])
        if name not in self._headsets:
            self._add_headset(t_ns, name, login, is_admitted)
        elif name not in self._shims and not (is_takeover or login.is_cast):
            self._headsets[name].start_new_world(t_ns)  # the app was restarted, and its old connection lingers
        headset = self._headsets[name]
        if hello or not (name in self._shims or login.is_cast):
            headset.login = login
        if is_admitted and not headset.is_on_air:
            self._put_on_air(t_ns, headset)
        self.outgoing.append(SetWaiting(guid, not headset.is_on_air))
        headset.connect(t_ns, login)
        self._unconnected.forget(login.address, name)
        app = self._connections[guid] = StockApp(t_ns, headset, self._scene, has_shim=hello is not None)
        for stock in carried:
            self._add_object(t_ns, app, stock.id, stock.key)
            if stock.hidden:
                app.set_hidden(t_ns, stock.id, True)
        if hello:
            self._start_shim(t_ns, guid, hello.run, headset)
        elif name not in self._shims and not login.is_cast:
            headset.start_stock_app(t_ns, guid)

    def _add_object(self, t_ns: int, app: StockApp, object_id: int, key: str) -> None:
        self._owners[object_id] = app
        app.add(t_ns, object_id, key)

    def _admit(self, name: str, login: events.Joined) -> bool:
        if name in self._headsets and self._headsets[name].is_on_air:
            return True  # only the same device is given the name of a headset on air
        on_air = [app for app in self._connections.values() if app.headset.is_on_air]
        # An app with the shim may have a stock connection too, and either can come first.
        has_shim = login.hello is not None
        is_device_on_air = any(app.headset.address == login.address and app.has_shim != has_shim for app in on_air)
        return self._approvals.admit(name, login, is_device_on_air=is_device_on_air, is_any_on_air=bool(on_air))

    def _add_headset(self, t_ns: int, name: str, login: events.Joined, is_on_air: bool) -> None:
        quota = self._quotas.get(name) or Quota(t_ns, has_shim=login.hello is not None)
        headset = self._headsets[name] = HeadsetSession(
            t_ns,
            name,
            login,
            scene_alignment=self._scene.anchor_from_world(name, login.address),
            nudge=self._nudges.get(name),
            outbox=HeadsetOutbox(name, self.outgoing, quota, is_on_air=is_on_air),
            memory=self.memory,
        )
        headset.is_removed = not is_on_air and self._approvals.is_removed(name, login)
        if not (is_on_air or headset.is_removed):
            self.outgoing.warn(
                f"Headset {name} is waiting: it is not drawn or recorded until you accept it on the dashboard."
            )

    def _put_on_air(self, t_ns: int, headset: HeadsetSession) -> None:
        headset.put_on_air(t_ns)
        self.outgoing += (SetWaiting(guid, False) for guid in self._guids_of(headset))
        self.outgoing += self._bus_state([headset])
        self.outgoing.append(Notice(f"Headset {headset.name} is accepted, and on air.", is_warning=False))

    def _start_shim(self, t_ns: int, guid: str, run: int, headset: HeadsetSession) -> None:
        if headset.name not in self._shims:
            self._shims[headset.name] = ShimApp(t_ns, headset, self._assets, run=run)
        self._shims[headset.name].connect(t_ns, guid)
        # The same app's stock connection may have come first, and been named by its address.
        for other, app in list(self._connections.items()):
            if app.headset.name == headset.address and not is_local(headset.address):
                cast = self._casts.get(other)
                self._on_joined(t_ns, replace(app.headset.login, guid=other, is_cast=cast is not None))
                if cast:
                    self.handle(t_ns, cast)

    def _shim_name(self, login: events.Joined, device: str) -> str:
        """Names a shim by its device id. Any shim can send any id, so one in use elsewhere gets its address added."""
        own_name = f"{device}@{login.address}"
        if own_name in self._headsets or self._approvals.verdict_on(own_name) is not None:
            return own_name
        holder, shim = self._headsets.get(device), self._shims.get(device)
        if holder is None or holder.address == login.address:
            return device
        is_in_use = not holder.is_on_air or (shim is not None and shim.guid is not None)
        may_have_moved = self._approvals.verdict_on(device) or self._approvals.is_trusted(login)
        return device if may_have_moved and not is_in_use else own_name

    def _stock_name(self, t_ns: int, address: str) -> str:
        """Names a stock app by its address, as its GUID changes at every start. Local programs are numbered."""
        if not is_local(address):
            # A shim that is silent may have been killed. This would then be another app, with another origin.
            present = (shim.headset for shim in self._shims.values() if shim.is_present(t_ns))
            return next((headset.name for headset in present if headset.address == address), address)
        names = (address if number == 1 else f"{address}#{number}" for number in count(1))
        return next(name for name in names if name not in self._headsets)

    def _on_left(self, t_ns: int, guid: str, reason: str) -> None:
        shim = self._shim_of(guid)
        app = self._connections.pop(guid)
        self._casts.pop(guid, None)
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
        headset.start_new_world(t_ns)
        self._forget_if_gone(t_ns, headset)

    def _forget_if_gone(self, t_ns: int, headset: HeadsetSession) -> None:
        if not headset.is_connected and headset.name not in self._shims:
            self._headsets.pop(headset.name, None)
            quota = headset.close(t_ns)
            if headset.is_on_air:
                self._quotas[headset.name] = quota
