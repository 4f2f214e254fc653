"""Turns one Sharing connection's stock net objects into feed entries and bus messages."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.ipc.events import ObjectStatus
from nreal_observer.bridge.ipc.relay_memory import ObjectKey
from nreal_observer.bridge.relay.activity import MAX_RPC_NAME, RecentCalls
from nreal_observer.bridge.relay.headset import HeadsetSession, World
from nreal_observer.bridge.relay.outbox import StockCall
from nreal_observer.bridge.scene.reader import Scene, is_head
from nreal_observer.bridge.scene.styles import ObjectStyle
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.errors import printable
from nreal_observer.calibration.geometry.axes import from_unity
from nreal_observer.calibration.geometry.pose import Pose, checked_pose
from nreal_observer.calibration.timing.send_times import SendTimes
from nreal_observer.calibration.trajectory.history import Sample
from nreal_observer.devices.sharing.values import Value, decode_fields

TELEPORT_METRES = 1.0  # a stock app cannot flag a teleport, so a longer step counts as one
BAD_SAMPLES_ALLOWED = 15  # Nreal's own sample starts with a few zero quaternions


@dataclass
class StockObject:
    """Holds one stock net object's latest bytes, and the pose and values that they decode to."""

    id: int
    key: str
    style: ObjectStyle | None
    created_ns: int
    ordinal: int  # tells it from its owner's other objects with the same key
    pose: tuple[int, Pose] | None = None  # in its headset's world; like the next two, with the time it was sent
    values: tuple[int, list[Value]] | None = None
    data: tuple[int, bytes] | None = None
    hidden: bool = False  # by the user
    has_teleported: bool = False  # to its latest pose
    calls: RecentCalls = field(default_factory=RecentCalls)
    send_times: SendTimes[bytes] = field(default_factory=SendTimes)
    _bad_in_a_row: int = 0

    @property
    def has_model(self) -> bool:
        """True if the scene gives the object a model, or if it does not need one."""
        return is_head(self.key) or bool(self.style and (self.style.model or "transform" not in self.style.fields))

    def status(self, headset: str, world: World, now_ns: int) -> ObjectStatus:
        return ObjectStatus(
            self.id,
            self.key,
            headset,
            hidden=self.hidden,
            has_model=self.has_model,
            pose=Pose(*world.to_anchor(self.pose[1])) if self.pose else None,
            fields=self.style.fields if self.style else (),
            values=self.values[1] if self.values else [],
            rpcs=self.calls.statuses(now_ns),
        )

    def set_style(self, style: ObjectStyle | None) -> bool:
        """Returns whether the object's fields have changed, so that its data must be decoded again."""
        before, self.style = self.style, style
        if (before and before.fields) == (style and style.fields):
            return False
        self.pose, self.values, self._bad_in_a_row = None, None, 0
        return True

    def model_warning(self) -> str | None:
        if self.has_model:
            return None
        key = printable(self.key)
        fix = f"Add one under [object.{key}] in the scene file" if self.style else "The checklist says how to add one"
        return f"There is no model for '{key}', so it is drawn as a placeholder. {fix}."

    def decode(self, t_ns: int, data: bytes) -> tuple[Pose | None, str | None]:
        """Stores and decodes the owner's bytes. Returns the pose in them, if it is valid, and any warning."""
        fields = self.style.fields if self.style else ("transform",)
        decoded = decode_fields(fields, data)
        if self.style:
            self.values = (t_ns, decoded.values)
        pose = checked_pose(decoded.transform) if decoded.transform else None
        if pose and decoded.transform and not self.style and abs(math.hypot(*decoded.transform[3:]) - 1) > 0.02:
            pose = None  # we only guessed that a transform comes first, and these bytes are something else
        if pose:
            pose = from_unity(pose)
            self.has_teleported = bool(self.pose and math.dist(self.pose[1].position, pose.position) > TELEPORT_METRES)
            self.pose = (t_ns, pose)
        self.data = (t_ns, data)
        self._bad_in_a_row = 0 if pose or "transform" not in fields else self._bad_in_a_row + 1

        if self.style and not decoded.complete:
            key, missing = printable(self.key), len(decoded.values)
            return pose, (
                f"The values of '{key}' end before field {missing + 1} ({fields[missing]}). "
                f"Check 'fields' under [object.{key}]; a field that is null in the app is not sent."
            )
        if self._bad_in_a_row > BAD_SAMPLES_ALLOWED:
            key = printable(self.key)
            return None, (
                f"'{key}' sends no usable pose: its transform is missing, NaN or has a zero quaternion. "
                f"Check that the app sets its rotation, and 'fields' under [object.{key}]."
            )
        return pose, None


class StockApp:
    """Handles the stock net objects of one connection. A shim's connection can have stock objects too."""

    def __init__(self, t_ns: int, headset: HeadsetSession, scene: Scene, *, has_shim: bool) -> None:
        self.headset = headset
        self.has_shim = has_shim
        self.objects: dict[int, StockObject] = {}
        self._scene = scene
        self._outbox, self._memory = headset.outbox, headset.memory
        self.sender = self._outbox.new_number()
        self._outbox.add_entry(feed.SenderJoined(t_ns, self.sender, headset.name, feed.STOCK_REST_AFTER_NS))

    def on_heartbeat(self, t_ns: int) -> None:
        self._outbox.add_entry(feed.Heartbeat(t_ns, self.sender))
        if not self.has_shim:  # a shim's own thread still sends heartbeats while its app hangs
            self.headset.on_activity(t_ns, is_heartbeat=True)

    def on_values(self, t_ns: int, object_id: int, data: bytes) -> None:
        self.headset.on_sample(t_ns, object_id)
        stock = self.objects[object_id]
        self._add_values(t_ns, stock, stock.send_times.add(t_ns, data))

    def on_rpc(self, t_ns: int, object_id: int, name: str, caller: HeadsetSession) -> None:
        caller.on_activity(t_ns)
        self._outbox.publish([bus.Rpc(caller.name, t_ns, object_id, self.objects[object_id].key, name[:MAX_RPC_NAME])])
        self._add_call(t_ns, object_id, name)

    def call(self, now_ns: int, object_id: int, name: str) -> None:
        """Sends an RPC from the dashboard to an object."""
        self._add_call(now_ns, object_id, name)
        self._outbox.send_to_app(StockCall(object_id, name))

    def add(self, t_ns: int, object_id: int, key: str) -> None:
        taken = {other.ordinal for other in self.objects.values() if other.key == key}
        ordinal = next(number for number in count() if number not in taken)
        stock = self.objects[object_id] = StockObject(object_id, key, self._scene.style_of(key), t_ns, ordinal)
        self.headset.on_activity(t_ns)
        self._outbox.add_entry(feed.ObjectAdded(t_ns, self.sender, object_id, key))
        if self._memory_key(stock) in self._memory.hidden:
            self.set_hidden(t_ns, object_id, True)
        self._outbox.publish([bus.Created(self.headset.name, t_ns, object_id, key)])
        self._outbox.warn(stock.model_warning())

    def remove(self, t_ns: int, object_id: int) -> None:
        stock = self.objects.pop(object_id)
        self._add_values(t_ns, stock, stock.send_times.flush())
        self._outbox.add_samples(feed.Sampled(t_ns, self.sender, t_ns, moves=[], removed=[object_id]))
        self._outbox.publish([bus.Removed(self.headset.name, t_ns, object_id, stock.key)])

    def set_hidden(self, now_ns: int, object_id: int, hidden: bool) -> None:
        if stock := self.objects.get(object_id):
            stock.hidden = hidden
            if not hidden:
                self._memory.show(self._memory_key(stock))
            elif self._memory_key(stock) not in self._memory.hidden:
                self._memory.hide(self._memory_key(stock))
            self._outbox.add_entry(feed.ObjectHidden(now_ns, object_id, hidden))

    def set_scene(self, now_ns: int, scene: Scene) -> None:
        self._scene = scene
        for stock in self.objects.values():
            if stock.set_style(scene.style_of(stock.key)) and stock.data:
                self._add_values(now_ns, stock, [stock.data])  # the app may never send an object at rest again
            self._outbox.warn(stock.model_warning())

    def tick(self, now_ns: int) -> None:
        for stock in self.objects.values():
            self._add_values(now_ns, stock, stock.send_times.settle(now_ns))

    def close(self, t_ns: int) -> None:
        for object_id in list(self.objects):
            self.remove(t_ns, object_id)
        self._outbox.add_entry(feed.SenderLeft(t_ns, self.sender))

    def bus_state(self) -> Iterator[bus.Message]:
        for stock in self.objects.values():
            yield bus.Created(self.headset.name, stock.created_ns, stock.id, stock.key)
            yield from self._bus_messages(stock, with_pose=True)

    def statuses(self, now_ns: int) -> list[ObjectStatus]:
        return [stock.status(self.headset.name, self.headset.world, now_ns) for stock in self.objects.values()]

    def _memory_key(self, stock: StockObject) -> ObjectKey:
        return self.headset.name, stock.key, stock.ordinal

    def _add_call(self, t_ns: int, object_id: int, name: str) -> None:
        self.objects[object_id].calls.add(t_ns, name[:MAX_RPC_NAME])
        self._outbox.add_entry(feed.Called(t_ns, object_id, name[:MAX_RPC_NAME]))

    def _add_values(self, now_ns: int, stock: StockObject, timed_data: list[tuple[int, bytes]]) -> None:
        for sent_ns, data in timed_data:
            pose, warning = stock.decode(sent_ns, data)
            if pose:
                move = feed.Move(stock.id, Sample(pose, self.headset.world.number, is_cut=stock.has_teleported))
                self._outbox.add_samples(feed.Sampled(now_ns, self.sender, sent_ns, [move]))
                if is_head(stock.key) and not self.headset.login.hello:  # a shim's own head says more
                    self.headset.wear.on_head(sent_ns, pose)
            if pose is None or len(data) != feed.TRANSFORM_BYTES:
                self._outbox.add_entry(feed.ValuesSent(sent_ns, stock.id, data))
            self._outbox.publish(self._bus_messages(stock, with_pose=pose is not None))
            self._outbox.warn(warning)

    def _bus_messages(self, stock: StockObject, with_pose: bool) -> Iterator[bus.Message]:
        name, world = self.headset.name, self.headset.world
        if with_pose and stock.pose:
            yield bus.Poses(name, stock.pose[0], [bus.ObjectPose(stock.id, stock.key, *world.to_anchor(stock.pose[1]))])
        if stock.values:
            yield bus.Values(name, stock.values[0], stock.id, stock.key, stock.values[1])
