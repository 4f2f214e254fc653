"""Turns a shim's batches into feed entries and bus messages, in whatever order the batches arrive."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.ipc.events import ObjectStatus
from nreal_observer.bridge.relay.activity import MAX_RPC_NAME, RecentCalls
from nreal_observer.bridge.relay.headset import HeadsetSession, World
from nreal_observer.bridge.relay.hidden_objects import HiddenObjects
from nreal_observer.bridge.relay.uploads import ShimParts
from nreal_observer.bridge.scene.reader import Scene, is_head
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.calibration.base.units import MICROSECOND, SECOND
from nreal_observer.calibration.geometry.axes import from_unity
from nreal_observer.calibration.geometry.pose import Pose, Vector
from nreal_observer.calibration.trajectory.history import Sample
from nreal_observer.devices.shim.batches import (
    MAX_OBJECTS,
    PUT_OFF,
    PUT_ON,
    TELEPORTED,
    TRACKING_LOST,
    Batch,
    Color,
    Declaration,
    is_input,
)

REMEMBERED_REMOVALS = 20_000
CLOCK_MARGIN_NS = SECOND  # a later fit of the shim's clock may put an object's first sample earlier


@dataclass(slots=True)
class ShimObject:
    """Holds the latest state of one object or part, for the bus and the dashboard."""

    id: int  # in the feed and on the bus; the shim has its own number for it
    first_ns: int  # on the shim's clock, like `sampled_ns`
    sampled_ns: int = -1
    latest: tuple[Sample, World] | None = None
    scale: Vector | None = None
    color: Color | None = None
    declaration: Declaration | None = None
    key: str | None = None  # None for a part, and for an object until it is declared
    created_ns: int = 0
    published_ns: int = 0
    hidden: bool = False
    calls: RecentCalls = field(default_factory=RecentCalls)

    def bus_pose(self) -> bus.ObjectPose:
        assert self.latest and self.key is not None
        sample, world = self.latest
        position, rotation = world.to_anchor(sample.pose)
        return bus.ObjectPose(self.id, self.key, position, rotation, self.scale, sample.flags, self.color)

    def status(self, headset: str, scene: Scene, now_ns: int, *, is_uploaded: bool) -> ObjectStatus:
        placed = self.bus_pose()
        style = scene.style_of(placed.key)
        return ObjectStatus(
            self.id,
            placed.key,
            headset,
            hidden=self.hidden,
            has_model=is_uploaded or is_head(placed.key) or is_input(placed.key) or bool(style and style.model),
            pose=Pose(placed.position, placed.rotation),
            fields=("scale", "flags"),
            values=[self.scale, placed.flags],
            rpcs=self.calls.statuses(now_ns),
        )


class ShimObjects:
    """Tracks the objects and parts of one run of an app with the shim, by the shim's numbers for them."""

    def __init__(self, headset: HeadsetSession, parts: ShimParts, *, run: int, sender: int) -> None:
        self._headset, self._outbox = headset.name, headset.outbox
        self._wear = headset.wear
        self._parts = parts
        self._hidden = HiddenObjects(headset.memory, headset.name, run)
        self._sender = sender
        self._first_id = (1 << 31) + (sender << 24)  # above every stock id, and apart from every other run's
        self._present: dict[int, ShimObject] = {}
        self._removed: BoundedDict[int, int] = BoundedDict(REMEMBERED_REMOVALS)  # when, on the shim's clock
        self._newest_key_batch: tuple[int, set[int]] = (-1, set())  # its time, and the numbers that it listed
        self._removed_in_batch: dict[int, int] = {}  # the removed objects that the present batch still mentions

    @property
    def count(self) -> int:
        """The number of objects, without their parts."""
        return sum(tracked.key is not None for tracked in self._present.values())

    @property
    def is_tracking_lost(self) -> bool:
        heads = (tracked for tracked in self._present.values() if is_head(tracked.key or ""))
        return any(head.latest and (head.latest[0].flags or 0) & TRACKING_LOST for head in heads)

    def on_batch(self, t_ns: int, batch: Batch, world: World, offset_ns: int) -> None:
        """Applies a batch that arrived at `t_ns`. `offset_ns` is the laptop's time minus the shim's."""
        sampled_ns = batch.time_us * MICROSECOND
        true_ns, previous_ns = sampled_ns + offset_ns, sampled_ns - batch.since_previous_us * MICROSECOND
        # Removals come first, as they may make the room for what the same batch adds.
        removed = [self._remove(number, sampled_ns, offset_ns) for number in self._removals_in(batch, sampled_ns)]
        moves, updated, calls = [], [], []
        for change in batch.changes:
            if change.pose is None:
                continue
            number, declaration, is_cut = change.id, change.declaration, change.flags & TELEPORTED != 0
            tracked = self._present.get(number) or self._find_or_add(number, sampled_ns)
            if tracked is None and number not in self._removed_in_batch:
                continue
            still_until_ns = previous_ns if change.rested else None
            sample = Sample(from_unity(change.pose), world.number, change.flags, is_cut, still_until_ns)
            moves.append(feed.Move(self._first_id + number, sample, change.scale, change.color))
            if declaration and not (tracked and tracked.declaration):
                self._declare(true_ns, number, declaration, sampled_ns)
            if tracked and sampled_ns > tracked.sampled_ns:
                tracked.sampled_ns, tracked.latest = sampled_ns, (sample, world)
                tracked.scale, tracked.color = change.scale or tracked.scale, change.color or tracked.color
                if tracked.key is not None:
                    updated.append(tracked)
                    if is_head(tracked.key):
                        self._on_head(min(true_ns, t_ns), sample.pose, change.flags)
            elif tracked:  # a newer sample has overtaken this one
                tracked.scale, tracked.color = tracked.scale or change.scale, tracked.color or change.color
            if change.event:
                calls.append((number, change.event))
        if updated:
            self._publish_poses(true_ns, updated)
        self._outbox.add_samples(feed.Sampled(t_ns, self._sender, sampled_ns, moves, removed), offset_ns)
        for number, name in calls:
            self._on_rpc(true_ns, number, name)
        # A late sample from before a removal belongs to the history, and must not bring the object back.
        for number, removed_ns in self._removed_in_batch.items():
            removal = feed.Sampled(t_ns, self._sender, removed_ns, moves=[], removed=[self._first_id + number])
            self._outbox.add_samples(removal, offset_ns)
        self._removed_in_batch.clear()

    def add_call(self, t_ns: int, object_id: int, name: str) -> int | None:
        """Records an RPC to an object. Returns the shim's number for the object, or None if it has no such object."""
        number = object_id - self._first_id
        if number not in self._present:
            return None
        self._present[number].calls.add(t_ns, name[:MAX_RPC_NAME])
        self._outbox.add_entry(feed.Called(t_ns, object_id, name[:MAX_RPC_NAME]))
        return number

    def set_hidden(self, now_ns: int, object_id: int, hidden: bool) -> None:
        if tracked := self._present.get(number := object_id - self._first_id):
            tracked.hidden = hidden
            self._hidden.set_hidden(number, hidden)
            self._outbox.add_entry(feed.ObjectHidden(now_ns, object_id, hidden))

    def remove_all(self, t_ns: int, offset_ns: int) -> None:
        self._hidden.close()
        removed = [self._remove(number, t_ns - offset_ns, offset_ns) for number in list(self._present)]
        self._outbox.add_samples(feed.Sampled(t_ns, self._sender, t_ns - offset_ns, [], removed), offset_ns)

    def bus_state(self) -> Iterator[bus.Message]:
        for tracked in self._present.values():
            if tracked.key is not None and tracked.latest:
                yield bus.Created(self._headset, tracked.created_ns, tracked.id, tracked.key)
                yield bus.Poses(self._headset, tracked.published_ns, [tracked.bus_pose()])

    def statuses(self, scene: Scene, now_ns: int) -> list[ObjectStatus]:
        uploaded = self._parts.uploaded_objects()
        return [
            tracked.status(self._headset, scene, now_ns, is_uploaded=number in uploaded)
            for number, tracked in self._present.items()
            # Of a hand's 23 joints, the wrist is enough for a list.
            if (key := tracked.key) is not None and tracked.latest and (not key.startswith("hand.") or "wrist" in key)
        ]

    def _find_or_add(self, number: int, sampled_ns: int) -> ShimObject | None:
        """Returns None for an object that has been removed, and for a new one when there are too many."""
        key_batch_ns, listed = self._newest_key_batch
        if number in self._present:
            return self._present[number]
        if number not in self._removed and sampled_ns < key_batch_ns and number not in listed:
            self._removed[number] = key_batch_ns
        if number in self._removed:
            self._removed_in_batch[number] = self._removed[number]
        elif len(self._present) >= MAX_OBJECTS:
            self._outbox.warn(
                f"Headset {self._headset} has over {MAX_OBJECTS:,} objects and parts. The rest are left out."
            )
        else:
            self._present[number] = ShimObject(self._first_id + number, first_ns=sampled_ns)
        return self._present.get(number)

    def _has_valid_parent(self, number: int, parent_number: int, sampled_ns: int) -> bool:
        """Tells whether a part belongs to an object. That object counts as present even before its first sample."""
        parent = self._find_or_add(parent_number, sampled_ns)
        if parent_number == number or (parent and parent.declaration and parent.declaration.parent):
            self._outbox.warn(f"Headset {self._headset} sent a part of a part, which is left out. Parts do not nest.")
            return False
        return parent is not None or parent_number in self._removed_in_batch

    def _declare(self, t_ns: int, number: int, declaration: Declaration, sampled_ns: int) -> None:
        if declaration.parent and not self._has_valid_parent(number, declaration.parent, sampled_ns):
            return
        object_id, key, look = self._first_id + number, declaration.key, declaration.look
        parent_id = self._first_id + declaration.parent if declaration.parent else None
        self._outbox.add_entry(feed.ObjectAdded(t_ns, self._sender, object_id, key, parent_id, look))
        if tracked := self._present.get(number):
            tracked.declaration, tracked.created_ns, tracked.published_ns = declaration, t_ns, t_ns
            if not look and self._hidden.add(number, key):
                self.set_hidden(t_ns - CLOCK_MARGIN_NS, object_id, True)
            if look:
                self._parts.add(object_id, declaration, look)
            else:
                tracked.key = key
                self._outbox.publish([bus.Created(self._headset, t_ns, object_id, key)])

    def _on_head(self, t_ns: int, pose: Pose, flags: int) -> None:
        sensor = bool(flags & PUT_ON) if flags & (PUT_ON | PUT_OFF) else None
        self._wear.on_head(t_ns, pose, sensor=sensor, is_tracking=not flags & TRACKING_LOST)

    def _on_rpc(self, t_ns: int, number: int, name: str) -> None:
        tracked, object_id = self._present.get(number), self._first_id + number
        if self.add_call(t_ns, object_id, name) is None:  # the object has gone since, but a take still needs the call
            self._outbox.add_entry(feed.Called(t_ns, object_id, name))
        if tracked and tracked.key is not None:
            self._outbox.publish([bus.Rpc(self._headset, t_ns, object_id, tracked.key, name)])

    def _publish_poses(self, t_ns: int, updated: list[ShimObject]) -> None:
        t_ns = max(t_ns, *[tracked.published_ns for tracked in updated])  # the clock's fit may have stepped back
        for tracked in updated:
            tracked.published_ns = t_ns
        self._outbox.publish([bus.Poses(self._headset, t_ns, [tracked.bus_pose() for tracked in updated])])

    def _removals_in(self, batch: Batch, sampled_ns: int) -> list[int]:
        """Returns the numbers that a batch removes. A key batch also removes each older object that it leaves out."""
        removals = [change.id for change in batch.changes if change.pose is None]
        if batch.is_key:
            listed = {change.id for change in batch.changes}
            if sampled_ns > self._newest_key_batch[0]:
                self._newest_key_batch = (sampled_ns, listed)
            older = (number for number, tracked in self._present.items() if tracked.first_ns < sampled_ns)
            removals += [number for number in older if number not in listed]
        return removals

    def _remove(self, number: int, sampled_ns: int, offset_ns: int) -> int:
        """Removes an object or a part, and returns its id."""
        self._removed[number] = min(self._removed.get(number, sampled_ns), sampled_ns)
        tracked = self._present.pop(number, None)
        self._hidden.remove(number)
        if tracked and tracked.key is not None:
            t_ns = max(sampled_ns + offset_ns, tracked.published_ns)
            self._outbox.publish([bus.Removed(self._headset, t_ns, tracked.id, tracked.key)])
        elif tracked and tracked.declaration:
            self._parts.remove(tracked.id)
        return self._first_id + number
