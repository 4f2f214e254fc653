"""Remembers enough of the feed that a take which starts now can hold the world as it stands."""

from collections import deque
from collections.abc import Hashable
from itertools import count

from msgspec import structs

from nreal_observer.bridge import feed

MAX_RECENT = 200_000
CHANGES_KEPT = 8  # of flags and values for each object, as a clip runs from the change that started it
CALLS_KEPT = 64

Numbered = tuple[int, feed.FeedEntry]


class _Object:
    def __init__(self) -> None:
        self.sender: int | None = None
        self.latest: dict[Hashable, Numbered] = {}
        self.flag_changes: deque[Numbered] = deque(maxlen=CHANGES_KEPT)
        self.value_changes: deque[Numbered] = deque(maxlen=CHANGES_KEPT)
        self.calls: dict[str, Numbered] = {}
        self.flags: int | None = None
        self.values = b""

    def kept(self) -> list[Numbered]:
        return [*self.latest.values(), *self.flag_changes, *self.value_changes, *self.calls.values()]


class Journal:
    """Recent entries are kept whole. Of older ones it keeps only those that still say something."""

    def __init__(self) -> None:
        self._recent: deque[feed.FeedEntry] = deque()
        self._numbers = count()
        self._senders: dict[int, dict[type, Numbered]] = {}
        self._worlds: dict[int, Numbered] = {}
        self._assets: dict[bytes, Numbered] = {}
        self._objects: dict[int, _Object] = {}

    def add(self, entry: feed.FeedEntry) -> None:
        self._recent.append(entry)
        if len(self._recent) > MAX_RECENT:
            self._settle(self._recent.popleft())

    def settle_before(self, t_ns: int) -> None:
        while self._recent and self._recent[0].t_ns < t_ns:
            self._settle(self._recent.popleft())

    def entries(self) -> list[feed.FeedEntry]:
        kept = [*self._worlds.values(), *self._assets.values()]
        kept += [item for sender in self._senders.values() for item in sender.values()]
        kept += [item for thing in self._objects.values() for item in thing.kept()]
        by_number = dict(kept)
        # An object's entries may be older than the last copy of its sender's, which must come first all the same.
        order = sorted(by_number, key=lambda number: (not isinstance(by_number[number], feed.SenderJoined), number))
        return [*(self._living_part(by_number[number]) for number in order), *self._recent]

    def _living_part(self, entry: feed.FeedEntry) -> feed.FeedEntry:
        if isinstance(entry, feed.Sampled):
            return structs.replace(entry, moves=[move for move in entry.moves if move.id in self._objects], removed=[])
        return entry

    def _settle(self, entry: feed.FeedEntry) -> None:
        item = (next(self._numbers), entry)
        match entry:
            case feed.Sampled() if entry.sender in self._senders:
                self._settle_samples(item, entry)
            case feed.SenderJoined():
                self._senders.setdefault(entry.sender, {})[feed.SenderJoined] = item
            case feed.Heartbeat() | feed.ClockFitted() if entry.sender in self._senders:
                self._senders[entry.sender][type(entry)] = item
            case feed.SenderLeft():
                self._senders.pop(entry.sender, None)
                self._objects = {id: thing for id, thing in self._objects.items() if thing.sender != entry.sender}
            case feed.WorldAligned():
                self._worlds[entry.world] = item
            case feed.WorldLeft():
                self._worlds.pop(entry.world, None)
            case feed.Asset(_, name, None):
                self._assets.pop(name, None)
            case feed.Asset(_, name, _):
                self._assets[name] = item
            case feed.ObjectAdded() if entry.sender in self._senders:
                self._object(entry.sender, entry.id).latest[feed.ObjectAdded] = item
            case feed.ObjectHidden() if entry.id in self._objects:
                self._objects[entry.id].latest[feed.ObjectHidden] = item
            case feed.ValuesSent() if thing := self._objects.get(entry.id):
                thing.latest[feed.ValuesSent] = item
                if (values := entry.data[feed.TRANSFORM_BYTES :] or entry.data) != thing.values:
                    thing.values = values
                    thing.value_changes.append(item)
            case feed.Called() if thing := self._objects.get(entry.id):
                thing.calls.pop(entry.name, None)
                thing.calls = dict([*thing.calls.items(), (entry.name, item)][-CALLS_KEPT:])

    def _settle_samples(self, item: Numbered, entry: feed.Sampled) -> None:
        for move in entry.moves:
            thing = self._object(entry.sender, move.id)
            _, last = thing.latest.get("pose", item)
            if isinstance(last, feed.Sampled) and entry.sampled_ns < last.sampled_ns:
                continue  # sent late, after newer ones
            thing.latest["pose"] = item
            if move.scale:
                thing.latest["scale"] = item
            if move.color:
                thing.latest["color"] = item
            if move.sample.flags != thing.flags:
                thing.flags = move.sample.flags
                thing.flag_changes.append(item)
        for object_id in entry.removed:
            self._objects.pop(object_id, None)

    def _object(self, sender: int, object_id: int) -> _Object:
        thing = self._objects.get(object_id)
        if thing is None or thing.sender != sender:
            thing = self._objects[object_id] = _Object()
            thing.sender = sender
        return thing
