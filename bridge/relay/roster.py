"""Turns Sharing's clients and bytes into headsets and poses. No I/O: what it has to say collects in `outgoing`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count

from nreal_observer.bridge import feed
from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.nudges import Nudge
from nreal_observer.bridge.relay.link_health import LinkHealth
from nreal_observer.bridge.relay.objects import SharedObject
from nreal_observer.bridge.reports import HeadsetStatus, Knock, Notice, RelayStatus, SaidOnce
from nreal_observer.bridge.scene import Scene
from nreal_observer.calibration.pose import Pose
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.network import is_loopback
from nreal_observer.devices.sharing import events

HIDE_AFTER_NS = 5 * SECOND // 2  # two missed heartbeats
MAX_KNOCKS = 16
KNOCK_MEMORY_NS = 120 * SECOND

Outgoing = feed.FeedEntry | bus.Message | Notice


@dataclass
class Headset:
    name: str
    anchor_from_world: Pose | None
    changed_ns: int
    health: LinkHealth
    responding: bool = True
    guids: set[str] = field(default_factory=set)


class Roster:
    def __init__(self, scene: Scene, nudges: dict[str, Nudge] | None = None) -> None:
        self._nudges = nudges or {}
        self._knocks: dict[str, tuple[int, str | None]] = {}
        self.outgoing: list[Outgoing] = []
        self._scene = scene
        self._headsets: dict[str, Headset] = {}
        self._by_guid: dict[str, Headset] = {}
        self._objects: dict[int, SharedObject] = {}
        self._heard_ns: dict[str, int] = {}
        self._silent: set[str] = set()
        self._warnings = SaidOnce()

    def handle(self, t_ns: int, event: events.Event) -> None:
        match event:
            case events.ValuesSent(object_id, data):
                self._read_values(t_ns, self._objects[object_id], data)
            case events.Heard(guid):
                self._hear(t_ns, guid).health.hear(t_ns, heartbeat=True)
            case events.Joined(guid, address):
                self._join(t_ns, guid, address)
            case events.Left(guid, reason):
                self._leave(t_ns, guid, reason)
            case events.Created(guid, object_id, key):
                self._add(SharedObject(object_id, key, guid, self._scene.style_of(key), t_ns))
            case events.Destroyed(object_id):
                self._remove(t_ns, object_id)
            case events.RpcSent(guid, object_id, name):
                key = self._objects[object_id].key
                self._objects[object_id].rpcs.append((t_ns, name[:200]))
                self.outgoing.append(bus.Rpc(self._hear(t_ns, guid).name, t_ns, object_id, key, name))
            case events.Knocked(address, refusal):
                self._knocks = {**dict(list(self._knocks.items())[-MAX_KNOCKS:]), address: (t_ns, refusal)}
                self._warn(refusal and f"A headset at {address} was refused: {refusal}.")
            case events.Trouble(text):
                self._warn(text)

    def set_hidden(self, now_ns: int, object_id: int, hidden: bool) -> None:
        if shared := self._objects.get(object_id):
            shared.hidden = hidden
            self.outgoing.append(self._visibility(now_ns, shared))

    def set_nudges(self, now_ns: int, nudges: dict[str, Nudge]) -> None:
        self._nudges = nudges
        for headset in self._headsets.values():
            if (alignment := self._alignment_of(headset.name)) != headset.anchor_from_world:
                headset.anchor_from_world = alignment
                self._announce(now_ns, headset)

    def notice_silence(self, now_ns: int) -> None:
        # By connection, as a restarted app may leave a dead one behind at the same address.
        for guid, heard_ns in self._heard_ns.items():
            self._set_silent(now_ns, guid, now_ns - heard_ns > HIDE_AFTER_NS)
        for headset in self._headsets.values():
            if headset.responding and headset.health.state(now_ns) == "not responding":
                headset.responding = False
                self._announce(now_ns, headset)
                self._warn(f"Headset {headset.name} is not responding. Its content is hidden while that lasts.")

    def current_state(self) -> Iterator[Outgoing]:
        """What a new subscriber has missed, with its original times."""
        for headset in self._headsets.values():
            yield from _describe(headset)
        for shared in self._objects.values():
            yield from self._describe_creation(shared)
            if shared.hidden or shared.owner in self._silent:
                yield self._visibility(self._heard_ns[shared.owner], shared)
            yield from self._describe_pose(shared)
            yield from self._describe_values(shared)

    def status(self, now_ns: int, round_trips_ms: Mapping[str, float | None]) -> RelayStatus:
        headsets = []
        for headset in self._headsets.values():
            owned = sum(shared.owner in headset.guids for shared in self._objects.values())
            ping_ms = min((ms for guid in headset.guids if (ms := round_trips_ms.get(guid)) is not None), default=None)
            rate_hz, jitter_ms = headset.health.rate_and_jitter(now_ns)
            aligned, link = headset.anchor_from_world is not None, headset.health.state(now_ns)
            headsets.append(HeadsetStatus(headset.name, aligned, link, owned, ping_ms, jitter_ms, rate_hz))
        owners = [(shared, self._by_guid[shared.owner]) for shared in self._objects.values()]
        objects = [shared.status(owner.name, owner.anchor_from_world, now_ns) for shared, owner in owners]
        knocks = [
            Knock(address, refusal)
            for address, (t_ns, refusal) in self._knocks.items()
            if now_ns - t_ns < KNOCK_MEMORY_NS and (refusal or address not in self._headsets)
        ]
        return RelayStatus(tuple(headsets), tuple(objects), tuple(knocks))

    def _set_silent(self, t_ns: int, guid: str, silent: bool) -> None:
        if silent != (guid in self._silent):
            self._silent ^= {guid}
            self.outgoing += [
                self._visibility(t_ns, shared) for shared in self._objects.values() if shared.owner == guid
            ]

    def _visibility(self, t_ns: int, shared: SharedObject) -> feed.ObjectHidden:
        return feed.ObjectHidden(t_ns, shared.id, shared.hidden or shared.owner in self._silent)

    def _alignment_of(self, name: str) -> Pose | None:
        alignment = self._scene.anchor_from_world(name)
        return self._nudges[name].pose @ (alignment or Pose()) if name in self._nudges else alignment

    def _join(self, t_ns: int, guid: str, address: str) -> None:
        # A reconnect starts each object afresh, so that nothing is blended across it.
        carried = [shared for shared in self._objects.values() if shared.owner == guid]
        for shared in carried:
            self._remove(t_ns, shared.id)
        if guid in self._by_guid:
            self._leave(t_ns, guid, "it connected again")

        name = self._name_for(address)
        if name not in self._headsets:
            self._headsets[name] = Headset(name, self._alignment_of(name), t_ns, LinkHealth(t_ns))
            self.outgoing.append(Notice(f"Headset {name} connected.", is_warning=False))
        headset = self._by_guid[guid] = self._headsets[name]
        headset.guids.add(guid)
        self._heard_ns[guid] = t_ns
        headset.health.hear(t_ns)
        headset.responding = True
        self._knocks.pop(address, None)
        self._announce(t_ns, headset)
        if headset.anchor_from_world is None:
            self._warn(
                f"Headset {name} is not aligned, so its content is drawn as if the app had started on the anchor. "
                "Say where it started under [headset] in the scene file."
            )
        for shared in carried:
            self._add(SharedObject(shared.id, shared.key, guid, shared.style, t_ns))

    def _name_for(self, address: str) -> str:
        """A stock app's GUID changes at every start, so its address names it. Those on loopback are numbered."""
        if not is_loopback(address) or address not in self._headsets:
            return address
        return next(name for number in count(2) if (name := f"{address}#{number}") not in self._headsets)

    def _leave(self, t_ns: int, guid: str, reason: str) -> None:
        headset = self._by_guid.pop(guid)
        headset.guids.remove(guid)
        del self._heard_ns[guid]
        self._silent.discard(guid)
        if not headset.guids:
            del self._headsets[headset.name]
            headset.responding = False
            self._announce(t_ns, headset)
            self.outgoing.append(Notice(f"Headset {headset.name} left: {reason}.", is_warning=False))

    def _hear(self, t_ns: int, guid: str) -> Headset:
        self._heard_ns[guid] = t_ns
        self._set_silent(t_ns, guid, False)
        headset = self._by_guid[guid]
        headset.health.hear(t_ns)
        if not headset.responding:
            headset.responding = True
            self._announce(t_ns, headset)
        return headset

    def _announce(self, t_ns: int, headset: Headset) -> None:
        headset.changed_ns = t_ns
        self.outgoing += _describe(headset)

    def _add(self, shared: SharedObject) -> None:
        self._objects[shared.id] = shared
        self._hear(shared.created_ns, shared.owner)
        self.outgoing += self._describe_creation(shared)
        self._warn(shared.complaint_at_creation())

    def _remove(self, t_ns: int, object_id: int) -> None:
        shared = self._objects.pop(object_id)
        self.outgoing.append(feed.ObjectRemoved(t_ns, object_id))
        self.outgoing.append(bus.Removed(self._by_guid[shared.owner].name, t_ns, object_id, shared.key))

    def _read_values(self, t_ns: int, shared: SharedObject, data: bytes) -> None:
        self._hear(t_ns, shared.owner).health.hear_sample(t_ns, shared.id)
        pose, complaint = shared.read(t_ns, data)
        if pose:
            self.outgoing += self._describe_pose(shared)
        self.outgoing += self._describe_values(shared)
        self._warn(complaint)

    def _describe_creation(self, shared: SharedObject) -> Iterator[Outgoing]:
        name = self._by_guid[shared.owner].name
        yield feed.ObjectAdded(shared.created_ns, shared.id, name, shared.key)
        yield bus.Created(name, shared.created_ns, shared.id, shared.key)

    def _describe_pose(self, shared: SharedObject) -> Iterator[Outgoing]:
        if shared.pose:
            t_ns, pose = shared.pose
            yield feed.ObjectMoved(t_ns, shared.id, pose)
            headset = self._by_guid[shared.owner]
            if headset.anchor_from_world:
                pose = headset.anchor_from_world @ pose
            yield bus.Poses(headset.name, t_ns, [bus.ObjectPose(shared.id, shared.key, pose.position, pose.rotation)])

    def _describe_values(self, shared: SharedObject) -> Iterator[Outgoing]:
        if shared.values:
            t_ns, values = shared.values
            yield bus.Values(self._by_guid[shared.owner].name, t_ns, shared.id, shared.key, values)

    def _warn(self, text: str | None) -> None:
        if text and self._warnings.is_new(text):
            self.outgoing.append(Notice(text))


def _describe(headset: Headset) -> Iterator[Outgoing]:
    connected, alignment = bool(headset.guids), headset.anchor_from_world
    yield feed.HeadsetChanged(headset.changed_ns, headset.name, connected, alignment)
    yield bus.Headset(headset.name, headset.changed_ns, connected, headset.responding, alignment is not None, alignment)
