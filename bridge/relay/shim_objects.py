"""The objects of one run of an app with the shim, as its batches describe them, in whatever order those come."""

from collections.abc import Iterator
from dataclasses import dataclass

from nreal_observer.bridge import feed
from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.relay.headset import World
from nreal_observer.bridge.relay.outlet import Outgoing, Outlet
from nreal_observer.calibration.axes import from_unity
from nreal_observer.calibration.history import Sample
from nreal_observer.calibration.pose import Vector
from nreal_observer.calibration.units import MICROSECOND
from nreal_observer.devices.shim.batches import TELEPORTED, Batch, Change, Color, Declaration

MAX_OBJECTS = 4096
REMEMBERED_REMOVALS = 20_000


@dataclass
class ShimObject:
    number: int  # the shim's own
    id: int  # ours
    first_ns: int  # on the device's clock, like sampled_ns
    sampled_ns: int = -1
    latest: tuple[Sample, World] | None = None
    scale: Vector | None = None
    color: Color | None = None
    declaration: Declaration | None = None
    created_ns: int = 0
    published_ns: int = 0
    hidden: bool = False

    @property
    def key(self) -> str | None:
        """None for a part, and until it is declared."""
        return self.declaration.key if self.declaration and not self.declaration.parent else None

    def on_the_bus(self) -> bus.ObjectPose:
        assert self.latest and self.key is not None
        sample, world = self.latest
        pose = world.place(sample.pose)
        return bus.ObjectPose(self.id, self.key, pose.position, pose.rotation, self.scale, sample.flags, self.color)


class ShimObjects:
    def __init__(self, headset: str, sender: int, outlet: Outlet) -> None:
        self.living: dict[int, ShimObject] = {}
        self._headset = headset
        self._sender = sender
        self._outlet = outlet
        self._removed: dict[int, int] = {}  # with when, on the device's clock
        self._newest_key: tuple[int, set[int]] = (-1, set())  # its time, and what it listed

    def id_of(self, number: int) -> int:
        """Above every stock id, and apart from every other run's."""
        return (1 << 31) + (self._sender << 24) + number

    def apply(self, t_ns: int, batch: Batch, world: World, offset_ns: int) -> None:
        sampled_ns = batch.time_us * MICROSECOND
        moves, newest, ended = [], [], dict[int, int]()
        for change in batch.changes:
            if change.pose is None:
                continue
            thing = self._find(change.id, sampled_ns)
            if thing is None and change.id not in self._removed:
                continue
            if thing is None:  # a late sample from before a removal belongs to the history, and must not outlive it
                ended[change.id] = self._removed[change.id]
            still_until_ns = sampled_ns - batch.since_previous_us * MICROSECOND if change.rested else None
            is_cut = bool(change.flags & TELEPORTED)
            sample = Sample(from_unity(change.pose), world.number, change.flags, is_cut, still_until_ns)
            moves.append(feed.Move(self.id_of(change.id), sample, change.scale, change.color))
            if change.declaration:
                self._declare(sampled_ns + offset_ns, change.id, change.declaration)
            if thing and self._update(thing, change, (sample, world), sampled_ns) and thing.key is not None:
                newest.append(thing)
        if newest:
            self._outlet.append(self._poses(newest, sampled_ns + offset_ns))
        removed = [self._remove(sampled_ns, offset_ns, number) for number in self._gone(batch, sampled_ns)]
        self._outlet.append(feed.Sampled(t_ns, self._sender, sampled_ns, moves, removed))
        self._outlet += (
            feed.Sampled(t_ns, self._sender, at_ns, [], [self.id_of(number)]) for number, at_ns in ended.items()
        )

    def remove_all(self, t_ns: int, offset_ns: int) -> None:
        removed = [self._remove(t_ns - offset_ns, offset_ns, number) for number in list(self.living)]
        self._outlet.append(feed.Sampled(t_ns, self._sender, t_ns - offset_ns, [], removed))

    def current_state(self) -> Iterator[Outgoing]:
        for thing in self.living.values():
            if thing.declaration and thing.latest:
                yield self._added(thing.created_ns, thing.number, thing.declaration)
                if thing.hidden:
                    yield feed.ObjectHidden(thing.created_ns, thing.id, True)
                move = feed.Move(thing.id, thing.latest[0], thing.scale, thing.color)
                yield feed.Sampled(thing.published_ns, self._sender, thing.sampled_ns, [move])
            if thing.key is not None and thing.latest:
                yield bus.Created(self._headset, thing.created_ns, thing.id, thing.key)
                yield bus.Poses(self._headset, thing.published_ns, [thing.on_the_bus()])

    def _find(self, number: int, sampled_ns: int) -> ShimObject | None:
        key_ns, listed = self._newest_key
        if number not in self.living and sampled_ns < key_ns and number not in listed:
            self._removed.setdefault(number, key_ns)
        if number not in self.living and number not in self._removed:
            if len(self.living) >= MAX_OBJECTS:
                self._outlet.warn(
                    f"Headset {self._headset} has over {MAX_OBJECTS} objects and parts. The rest are left out."
                )
                return None
            self.living[number] = ShimObject(number, self.id_of(number), sampled_ns)
        return self.living.get(number)

    def _declare(self, t_ns: int, number: int, declaration: Declaration) -> None:
        thing = self.living.get(number)
        if thing and thing.declaration:
            return
        self._outlet.append(self._added(t_ns, number, declaration))
        if thing:
            thing.declaration, thing.created_ns, thing.published_ns = declaration, t_ns, t_ns
            if thing.key is not None:
                self._outlet.append(bus.Created(self._headset, t_ns, thing.id, thing.key))

    def _added(self, t_ns: int, number: int, declaration: Declaration) -> feed.ObjectAdded:
        parent = self.id_of(declaration.parent) if declaration.parent else None
        return feed.ObjectAdded(t_ns, self._sender, self.id_of(number), declaration.key, parent, declaration.look)

    @staticmethod
    def _update(thing: ShimObject, change: Change, latest: tuple[Sample, World], sampled_ns: int) -> bool:
        """False for a sample that a newer one has overtaken."""
        if sampled_ns <= thing.sampled_ns:
            thing.scale, thing.color = thing.scale or change.scale, thing.color or change.color
            return False
        thing.sampled_ns, thing.latest = sampled_ns, latest
        thing.scale, thing.color = change.scale or thing.scale, change.color or thing.color
        return True

    def _poses(self, things: list[ShimObject], t_ns: int) -> bus.Poses:
        t_ns = max(t_ns, *(thing.published_ns for thing in things))  # the clock's fit may have stepped back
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
        if len(self._removed) > REMEMBERED_REMOVALS:
            del self._removed[next(iter(self._removed))]
        thing = self.living.pop(number, None)
        if thing and thing.key is not None:
            self._outlet.append(
                bus.Removed(self._headset, max(sampled_ns + offset_ns, thing.published_ns), thing.id, thing.key)
            )
        return self.id_of(number)
