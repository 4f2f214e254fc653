"""One connection's stock net objects."""

from collections.abc import Iterator
from itertools import count

from nreal_observer.bridge import feed
from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.relay.calls import Calls
from nreal_observer.bridge.relay.headset import Headset
from nreal_observer.bridge.relay.memory import ObjectKey
from nreal_observer.bridge.relay.objects import SharedObject
from nreal_observer.bridge.relay.outlet import Outgoing
from nreal_observer.bridge.reports import ObjectStatus
from nreal_observer.bridge.scene import Scene
from nreal_observer.calibration.history import Sample
from nreal_observer.calibration.units import MILLISECOND

REST_AFTER_NS = 100 * MILLISECOND  # three samples


class StockApp:
    def __init__(self, headset: Headset, has_shim: bool, scene: Scene, t_ns: int) -> None:
        self.headset = headset
        self.has_shim = has_shim
        self.objects: dict[int, SharedObject] = {}
        self._scene = scene
        self._outlet = outlet = headset.outlet
        self._joined = feed.SenderJoined(t_ns, outlet.new_number(), headset.name, REST_AFTER_NS)
        self._sender = self._joined.sender
        outlet.append(self._joined)

    def hear_heartbeat(self, t_ns: int) -> None:
        self._outlet.append(feed.Heartbeat(t_ns, self._sender))
        if not self.has_shim:  # whose own thread beats on while the app hangs
            self.headset.hear(t_ns, heartbeat=True)

    def add(self, t_ns: int, object_id: int, key: str) -> None:
        taken = {other.ordinal for other in self.objects.values() if other.key == key}
        ordinal = next(number for number in count() if number not in taken)
        shared = SharedObject(object_id, key, self._scene.style_of(key), t_ns, Calls(object_id), ordinal)
        shared.hidden = self._memory_key(shared) in self.headset.memory.hidden
        self.objects[object_id] = shared
        self.headset.hear(t_ns)
        self._outlet.extend(self._describe_creation(shared))
        self._outlet.warn(shared.complaint_about_model())

    def set_hidden(self, now_ns: int, object_id: int, hidden: bool) -> None:
        if shared := self.objects.get(object_id):
            shared.hidden = hidden
            self.headset.memory.set_hidden(self._memory_key(shared), hidden)
            self._outlet.append(feed.ObjectHidden(now_ns, object_id, hidden))

    def set_scene(self, now_ns: int, scene: Scene) -> None:
        self._scene = scene
        for shared in self.objects.values():
            if shared.restyle(scene.style_of(shared.key)) and shared.data:
                self._read(now_ns, shared, [shared.data])  # an object at rest may not be sent again
            self._outlet.warn(shared.complaint_about_model())

    def remove(self, t_ns: int, object_id: int) -> None:
        shared = self.objects.pop(object_id)
        self.headset.memory.set_hidden(self._memory_key(shared), False)
        self._read(t_ns, shared, shared.send_times.flush())
        self._outlet.append(feed.Sampled(t_ns, self._sender, t_ns, [], [object_id]))
        self._outlet.append(bus.Removed(self.headset.name, t_ns, object_id, shared.key))

    def hear_values(self, t_ns: int, object_id: int, data: bytes) -> None:
        self.headset.hear(t_ns)
        self.headset.health.hear_sample(t_ns, object_id)
        shared = self.objects[object_id]
        self._read(t_ns, shared, shared.send_times.add(t_ns, data))

    def tick(self, now_ns: int) -> None:
        for shared in self.objects.values():
            self._read(now_ns, shared, shared.send_times.settle(now_ns))

    def close(self, t_ns: int) -> None:
        for object_id in list(self.objects):
            self.remove(t_ns, object_id)
        self._outlet.append(feed.SenderLeft(t_ns, self._sender))

    def current_state(self) -> Iterator[Outgoing]:
        yield self._joined
        for shared in self.objects.values():
            yield from self._describe_creation(shared)
            yield from self._describe_pose(shared.pose[0] if shared.pose else 0, shared)
            yield from self._describe_values(shared)
            yield from shared.calls.current_state()

    def statuses(self, now_ns: int) -> list[ObjectStatus]:
        name, alignment = self.headset.name, self.headset.world.anchor_from_world
        return [shared.status(name, alignment, now_ns) for shared in self.objects.values()]

    def _memory_key(self, shared: SharedObject) -> ObjectKey:
        return self.headset.name, shared.key, shared.ordinal

    def _read(self, now_ns: int, shared: SharedObject, timed: list[tuple[int, bytes]]) -> None:
        for sent_ns, data in timed:
            pose, complaint = shared.read(sent_ns, data)
            if pose:
                self._outlet.extend(self._describe_pose(now_ns, shared))
            self._outlet.extend(self._describe_values(shared))
            self._outlet.warn(complaint)

    def _describe_creation(self, shared: SharedObject) -> Iterator[Outgoing]:
        yield feed.ObjectAdded(shared.created_ns, self._sender, shared.id, shared.key)
        if shared.hidden:
            yield feed.ObjectHidden(shared.created_ns, shared.id, True)
        yield bus.Created(self.headset.name, shared.created_ns, shared.id, shared.key)

    def _describe_pose(self, now_ns: int, shared: SharedObject) -> Iterator[Outgoing]:
        if shared.pose:
            (sent_ns, pose), world = shared.pose, self.headset.world
            yield feed.Sampled(
                now_ns, self._sender, sent_ns, [feed.Move(shared.id, Sample(pose, world.number, is_cut=shared.leapt))]
            )
            yield bus.Poses(self.headset.name, sent_ns, [bus.ObjectPose(shared.id, shared.key, *world.place(pose))])

    def _describe_values(self, shared: SharedObject) -> Iterator[Outgoing]:
        if shared.data and not shared.is_bare:
            yield feed.ValuesSent(shared.data[0], shared.id, shared.data[1])
        if shared.values:
            yield bus.Values(self.headset.name, shared.values[0], shared.id, shared.key, shared.values[1])
