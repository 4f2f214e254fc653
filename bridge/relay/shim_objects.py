"""The objects of one run of an app with the shim, as its batches describe them, in whatever order those come."""

from collections.abc import Iterator

from nreal_observer.bridge import feed
from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.relay.calls import Calls
from nreal_observer.bridge.relay.headset import Headset, World
from nreal_observer.bridge.relay.outlet import Outgoing
from nreal_observer.bridge.relay.shim_object import ShimObject
from nreal_observer.bridge.relay.shim_parts import ShimParts
from nreal_observer.calibration.axes import from_unity
from nreal_observer.calibration.history import Sample
from nreal_observer.calibration.units import MICROSECOND, SECOND
from nreal_observer.devices.recent import Recent
from nreal_observer.devices.shim.batches import MAX_OBJECTS, TELEPORTED, Batch, Declaration

REMEMBERED_REMOVALS = 20_000
CLOCK_MARGIN_NS = SECOND  # a later fit of the shim's clock may put an object's first sample earlier


class ShimObjects:
    def __init__(self, headset: Headset, run: int, sender: int, parts: ShimParts) -> None:
        self.living: dict[int, ShimObject] = {}
        self._headset = headset.name
        self._memory = headset.memory
        self._run = run
        self._sender = sender
        self._first_id = (1 << 31) + (sender << 24)  # above every stock id, and apart from every other run's
        self._parts = parts
        self._outlet = headset.outlet
        self._removed: Recent[int, int] = Recent(REMEMBERED_REMOVALS)  # with when, on the device's clock
        self._newest_key: tuple[int, set[int]] = (-1, set())  # its time, and what it listed
        self._ended: dict[int, int] = {}  # those of the removed that this batch speaks of

    def with_id(self, object_id: int) -> ShimObject | None:
        return self.living.get(object_id - self._first_id)

    def set_hidden(self, now_ns: int, object_id: int, hidden: bool) -> None:
        if thing := self.with_id(object_id):
            thing.hidden = hidden
            self._memory.set_hidden((self._headset, self._run, thing.number), hidden)
            self._outlet.append(feed.ObjectHidden(now_ns, object_id, hidden))

    def apply(self, t_ns: int, batch: Batch, world: World, offset_ns: int) -> None:
        sampled_ns = batch.time_us * MICROSECOND
        true_ns, previous_ns = sampled_ns + offset_ns, sampled_ns - batch.since_previous_us * MICROSECOND
        # Removals come first, as they may make the room for what the same batch adds.
        removed = [self._remove(sampled_ns, offset_ns, number) for number in self._gone(batch, sampled_ns)]
        moves, newest, events = [], [], []
        for change in batch.changes:
            if change.pose is None:
                continue
            number, declaration, is_cut = change.id, change.declaration, change.flags & TELEPORTED != 0
            thing = self.living.get(number) or self._find(number, sampled_ns)
            if thing is None and number not in self._ended:
                continue
            still_until_ns = previous_ns if change.rested else None
            sample = Sample(from_unity(change.pose), world.number, change.flags, is_cut, still_until_ns)
            moves.append(feed.Move(self._first_id + number, sample, change.scale, change.color))
            if declaration and not (thing and thing.declaration) and self._has_place(number, declaration, sampled_ns):
                self._declare(true_ns, number, declaration)
            if thing and thing.update(change, sample, world, sampled_ns) and thing.key is not None:
                newest.append(thing)
            if change.event:
                events.append((number, change.event))
        if newest:
            self._outlet.append(self._poses(newest, true_ns))
        self._outlet.append(feed.Sampled(t_ns, self._sender, sampled_ns, moves, removed))
        for number, name in events:
            self._call(true_ns, number, name)
        # A late sample from before a removal belongs to the history, and must not outlive it.
        for number, at_ns in self._ended.items():
            self._outlet.append(feed.Sampled(t_ns, self._sender, at_ns, [], [self._first_id + number]))
        self._ended.clear()

    def remove_all(self, t_ns: int, offset_ns: int) -> None:
        removed = [self._remove(t_ns - offset_ns, offset_ns, number) for number in list(self.living)]
        self._outlet.append(feed.Sampled(t_ns, self._sender, t_ns - offset_ns, [], removed))

    def current_state(self) -> Iterator[Outgoing]:
        for thing in self.living.values():
            if thing.declaration and thing.latest:
                yield self._added(thing.created_ns, thing.number, thing.declaration)
                if thing.hidden:
                    yield feed.ObjectHidden(thing.created_ns - CLOCK_MARGIN_NS, thing.id, True)
                move = feed.Move(thing.id, thing.latest[0], thing.scale, thing.color)
                yield feed.Sampled(thing.published_ns, self._sender, thing.sampled_ns, [move])
                yield from thing.calls.current_state()
            if thing.key is not None and thing.latest:
                yield bus.Created(self._headset, thing.created_ns, thing.id, thing.key)
                yield bus.Poses(self._headset, thing.published_ns, [thing.on_the_bus()])

    def _find(self, number: int, sampled_ns: int) -> ShimObject | None:
        key_ns, listed = self._newest_key
        if number in self.living:
            return self.living[number]
        if number not in self._removed and sampled_ns < key_ns and number not in listed:
            self._removed[number] = key_ns
        if number in self._removed:
            self._ended[number] = self._removed[number]
        elif len(self.living) >= MAX_OBJECTS:
            self._outlet.warn(
                f"Headset {self._headset} has over {MAX_OBJECTS:,} objects and parts. The rest are left out."
            )
        else:
            object_id = self._first_id + number
            self.living[number] = ShimObject(number, object_id, Calls(object_id), sampled_ns)
        return self.living.get(number)

    def _has_place(self, number: int, declaration: Declaration, sampled_ns: int) -> bool:
        """A part needs an object to belong to, which counts as living even if it is yet to be heard of."""
        if not declaration.parent:
            return True
        parent = self._find(declaration.parent, sampled_ns)
        if declaration.parent == number or (parent and parent.declaration and parent.declaration.parent):
            self._outlet.warn(f"Headset {self._headset} sent a part of a part, which is left out. Parts do not nest.")
            return False
        return parent is not None or declaration.parent in self._ended

    def _declare(self, t_ns: int, number: int, declaration: Declaration) -> None:
        self._outlet.append(self._added(t_ns, number, declaration))
        if thing := self.living.get(number):
            thing.declaration, thing.created_ns, thing.published_ns = declaration, t_ns, t_ns
            if (self._headset, self._run, number) in self._memory.hidden:
                thing.hidden = True
                self._outlet.append(feed.ObjectHidden(t_ns - CLOCK_MARGIN_NS, thing.id, True))
            if declaration.look:
                self._parts.add(thing.id, declaration, declaration.look)
            else:
                thing.key = declaration.key
                self._outlet.append(bus.Created(self._headset, t_ns, thing.id, thing.key))

    def _added(self, t_ns: int, number: int, declaration: Declaration) -> feed.ObjectAdded:
        parent = self._first_id + declaration.parent if declaration.parent else None
        return feed.ObjectAdded(t_ns, self._sender, self._first_id + number, declaration.key, parent, declaration.look)

    def _call(self, t_ns: int, number: int, name: str) -> None:
        thing = self.living.get(number)
        self._outlet.append(thing.calls.add(t_ns, name) if thing else feed.Called(t_ns, self._first_id + number, name))
        if thing and thing.key is not None:
            self._outlet.append(bus.Rpc(self._headset, t_ns, thing.id, thing.key, name))

    def _poses(self, things: list[ShimObject], t_ns: int) -> bus.Poses:
        t_ns = max(t_ns, *[thing.published_ns for thing in things])  # the clock's fit may have stepped back
        for thing in things:
            thing.published_ns = t_ns
        return bus.Poses(self._headset, t_ns, [thing.on_the_bus() for thing in things])

    def _gone(self, batch: Batch, sampled_ns: int) -> list[int]:
        gone = [change.id for change in batch.changes if change.pose is None]
        if batch.is_key:
            listed = {change.id for change in batch.changes}
            if sampled_ns > self._newest_key[0]:
                self._newest_key = (sampled_ns, listed)
            gone += [
                number for number, thing in self.living.items() if number not in listed and thing.first_ns < sampled_ns
            ]
        return gone

    def _remove(self, sampled_ns: int, offset_ns: int, number: int) -> int:
        self._removed[number] = min(self._removed.get(number, sampled_ns), sampled_ns)
        thing = self.living.pop(number, None)
        if thing and thing.key is not None:
            self._outlet.append(
                bus.Removed(self._headset, max(sampled_ns + offset_ns, thing.published_ns), thing.id, thing.key)
            )
        elif thing and thing.declaration:
            self._parts.remove(thing.id)
        return self._first_id + number
