"""Reduces the feed to its current state, for a new subscriber, a take that starts now, or a feed that is held back."""

from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from operator import attrgetter

from msgspec.structs import replace

from nreal_observer.bridge.world import feed

MAX_LEAD_IN_ENTRIES = 200_000
MAX_CHANGES = 8  # of each object's flags, and of its values
MAX_KEYS = 64  # for one owner and one kind of entry, such as the names of an object's RPCs

TimedMove = tuple[int, int, feed.Move]  # with its entry's `sampled_ns` and `t_ns`


@dataclass(slots=True)
class _ObjectSamples:
    """The moves that still describe one object. They can arrive out of order, so each carries its time."""

    sender: int
    newest: TimedMove | None = None
    scaled: TimedMove | None = None
    colored: TimedMove | None = None
    flags: int | None = None
    is_cut: bool = False
    still_until_ns: int | None = None
    flag_changes: tuple[TimedMove, ...] = ()
    value_changes: tuple[feed.ValuesSent, ...] = ()

    def add_details(self, timed: TimedMove) -> None:
        """Stores what a move says besides its pose."""
        sampled_ns, _, move = timed
        if move.scale and (self.scaled is None or sampled_ns >= self.scaled[0]):
            self.scaled = timed
        if move.color and (self.colored is None or sampled_ns >= self.colored[0]):
            self.colored = timed
        self.is_cut |= move.sample.is_cut
        self.still_until_ns = self.still_until_ns or move.sample.still_until_ns
        if timed is self.newest and move.sample.flags != self.flags:
            self.flags = move.sample.flags
            self.flag_changes = (*self.flag_changes, timed)[-MAX_CHANGES:]

    def add_values(self, entry: feed.ValuesSent) -> None:
        if not self.value_changes or _fields_of(entry) != _fields_of(self.value_changes[-1]):
            self.value_changes = (*self.value_changes, entry)[-MAX_CHANGES:]

    def history(self) -> list[TimedMove]:
        return list(filter(None, (*self.flag_changes, self.scaled, self.colored, self.newest)))

    def merged(self) -> list[TimedMove]:
        """Returns the newest move, with the scale, colour, teleport and end of a rest of the moves that it replaced."""
        if self.newest is None:
            return []
        sampled_ns, t_ns, move = self.newest
        sample = replace(move.sample, is_cut=self.is_cut, still_until_ns=self.still_until_ns)
        scale, color = self.scaled[2].scale if self.scaled else None, self.colored[2].color if self.colored else None
        return [(sampled_ns, t_ns, feed.Move(move.id, sample, scale, color))]


class FeedSnapshot:
    """Holds the current state of a feed: the newest entry for each owner and key, and each object's newest pose.

    When an owner ends, all its entries go, so the snapshot grows with what is present and not with time. It also keeps
    each object's last few changes of flags and values, because an animation clip runs from the change that started it.
    """

    def __init__(self) -> None:
        self._entries: dict[feed.Owner, dict[Hashable, feed.FeedEntry]] = {}
        self._objects: dict[int, _ObjectSamples] = {}
        self._newest_samples: dict[int, tuple[int, int]] = {}  # each sender's newest `sampled_ns`, and its `t_ns`

    def add(self, entry: feed.FeedEntry) -> None:
        if isinstance(entry, feed.Sampled):
            self._add_samples(entry)
        elif entry.ends_owner:
            self._entries.pop(entry.owner, None)
            if isinstance(entry, feed.SenderLeft):
                self._newest_samples.pop(entry.sender, None)
                self._remove_objects(entry.sender, self._objects_of(entry.sender))
        else:
            if isinstance(entry, feed.ObjectAdded):
                self._object(entry.sender, entry.id)
            elif isinstance(entry, feed.ValuesSent) and entry.id in self._objects:
                self._objects[entry.id].add_values(entry)
            self._store(entry)

    def entries(self, is_merged: bool = False) -> list[feed.FeedEntry]:
        """Returns entries that rebuild the state, with their original times, in an order that can be applied.

        With `is_merged`, each object has one move and one set of values, and its earlier changes are left out.
        """
        entries: list[feed.FeedEntry] = []
        for object_id, samples in self._objects.items() if not is_merged else ():
            newest = self._entries.get(object_id, {}).get(feed.ValuesSent)
            entries += (change for change in samples.value_changes if change is not newest)
        entries += (entry for by_key in self._entries.values() for entry in by_key.values())
        entries += self._sampled_entries(is_merged)
        return sorted(entries, key=attrgetter("replay_order"))

    def ending_entries(self, now_ns: int) -> Iterator[feed.FeedEntry]:
        """Yields entries that end every owner now."""
        for owner in list(self._entries):
            match owner:
                case ("sender", int(sender)):
                    sampled_ns = now_ns - self.clock_offset_ns(sender)
                    yield feed.Sampled(now_ns, sender, sampled_ns, moves=[], removed=self._objects_of(sender))
                    yield feed.SenderLeft(now_ns, sender)
                case ("world", int(world)):
                    yield feed.WorldLeft(now_ns, world)
                case ("asset", bytes(asset_hash)):
                    yield feed.Asset(now_ns, asset_hash, None)

    def clock_offset_ns(self, sender: int) -> int:
        """Returns the laptop's time minus the sender's. A stock app's samples are on the laptop's clock already."""
        fit = self._entries.get(("sender", sender), {}).get(feed.ClockFitted)
        return fit.offset_ns if isinstance(fit, feed.ClockFitted) else 0

    def newest_sampled_ns(self, sender: int) -> int:
        return self._newest_samples[sender][0]

    def _store(self, entry: feed.FeedEntry) -> None:
        by_key = self._entries.setdefault(entry.owner, {})
        by_key.pop(entry.state_key, None)  # so that the keys stay in the order of their newest entries
        by_key[entry.state_key] = entry
        if len(by_key) > MAX_KEYS:
            same_kind = [key for key, kept in by_key.items() if type(kept) is type(entry)]
            if len(same_kind) > MAX_KEYS:
                del by_key[same_kind[0]]

    def _add_samples(self, entry: feed.Sampled) -> None:
        # This runs for every pose that the relay sends, so a move that has only a pose takes the shortest path.
        sender, sampled_ns, t_ns = entry.sender, entry.sampled_ns, entry.t_ns
        if entry.moves or not entry.removed:  # the relay also removes the objects of a sender that has long been gone
            times = (sampled_ns, t_ns)
            self._newest_samples[sender] = max(self._newest_samples.get(sender, times), times)
        for move in entry.moves:
            samples, sample, timed = self._objects.get(move.id), move.sample, (sampled_ns, t_ns, move)
            if samples is None or samples.sender != sender:
                samples = self._object(sender, move.id)
            if samples.newest is None or sampled_ns >= samples.newest[0]:
                samples.newest = timed
            if move.scale or move.color or sample.is_cut or sample.still_until_ns or sample.flags != samples.flags:
                samples.add_details(timed)
        if entry.removed:
            self._remove_objects(sender, entry.removed)

    def _sampled_entries(self, is_merged: bool) -> Iterator[feed.Sampled]:
        # A sender's newest time is given even with no moves, because it shows that the sender is alive.
        arrivals = {(sender, sampled_ns): t_ns for sender, (sampled_ns, t_ns) in self._newest_samples.items()}
        moves: dict[tuple[int, int], dict[int, feed.Move]] = {}
        for samples in self._objects.values():
            for sampled_ns, t_ns, move in samples.merged() if is_merged else samples.history():
                arrivals.setdefault((samples.sender, sampled_ns), t_ns)
                moves.setdefault((samples.sender, sampled_ns), {})[move.id] = move
        for instant, t_ns in sorted(arrivals.items()):
            yield feed.Sampled(t_ns, *instant, moves=list(moves.get(instant, {}).values()))

    def _object(self, sender: int, object_id: int) -> _ObjectSamples:
        # When a new connection takes a stock id over, the object starts again with no state.
        if object_id in self._objects and self._objects[object_id].sender != sender:
            self._remove_objects(self._objects[object_id].sender, [object_id])
        return self._objects.setdefault(object_id, _ObjectSamples(sender))

    def _objects_of(self, sender: int) -> list[int]:
        return [object_id for object_id, samples in self._objects.items() if samples.sender == sender]

    def _remove_objects(self, sender: int, object_ids: list[int]) -> None:
        for object_id in object_ids:
            if object_id not in self._objects or self._objects[object_id].sender == sender:
                self._objects.pop(object_id, None)
                self._entries.pop(object_id, None)


class LeadInBuffer:
    """Holds what a take that starts now begins with: all the recent entries, and a snapshot of the older ones."""

    def __init__(self) -> None:
        self._older = FeedSnapshot()
        self._recent: deque[feed.FeedEntry] = deque()

    def add(self, entry: feed.FeedEntry) -> None:
        self._recent.append(entry)
        if len(self._recent) > MAX_LEAD_IN_ENTRIES:
            self._older.add(self._recent.popleft())

    def compact_before(self, t_ns: int) -> None:
        """Moves the entries that are older than this time into the snapshot."""
        while self._recent and self._recent[0].t_ns < t_ns:
            self._older.add(self._recent.popleft())

    def entries(self) -> list[feed.FeedEntry]:
        return [*self._older.entries(), *self._recent]


def _fields_of(entry: feed.ValuesSent) -> bytes:
    """Returns the bytes that follow the transform, which changes all the time and starts no clip."""
    return entry.data[feed.TRANSFORM_BYTES :] or entry.data
