"""Holds feed entries that cannot be sent yet, in bounded memory and with no loss of state."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from nreal_observer.bridge import feed
from nreal_observer.bridge.relay.calls import NAMES_KEPT
from nreal_observer.calibration.units import MILLISECOND
from nreal_observer.devices.recent import Recent

IN_FLIGHT_NS = 100 * MILLISECOND  # a sample that is this old may still be on its way


@dataclass
class HeldSender:
    """What is held of one sender. The times of samples are on the sender's clock."""

    joined: feed.SenderJoined | None = None
    clock: feed.ClockFitted | None = None
    heartbeat: feed.Heartbeat | None = None
    left: feed.SenderLeft | None = None
    newest_ns: int | None = None
    added: dict[int, feed.ObjectAdded] = field(default_factory=dict)
    moves: dict[int, tuple[int, feed.Move]] = field(default_factory=dict)
    removed: dict[int, int] = field(default_factory=dict)

    def entries(self, now_ns: int, sender: int) -> Iterator[feed.FeedEntry]:
        yield from filter(None, (self.joined, self.clock))
        yield from self.added.values()
        samples: dict[int, feed.Sampled] = {}

        def at(sampled_ns: int) -> feed.Sampled:
            return samples.setdefault(sampled_ns, feed.Sampled(now_ns, sender, sampled_ns, [], []))

        for sampled_ns, move in self.moves.values():
            at(sampled_ns).moves.append(move)
        for object_id, sampled_ns in self.removed.items():
            at(sampled_ns).removed.append(object_id)
        if self.newest_ns is not None:
            at(self.newest_ns)  # even with no moves, it shows that the sender is alive
        yield from (samples[sampled_ns] for sampled_ns in sorted(samples))
        yield from filter(None, (self.heartbeat, self.left))


class FeedBuffer:
    """A newer entry replaces the older one that says the same thing, and what comes and goes while held is dropped.

    To tell what the receiver has seen, it must also be shown each entry that is sent without being held.
    """

    def __init__(self) -> None:
        self.is_empty = True
        self.replaced = 0  # poses, values, RPCs and short-lived objects that will never be sent
        self._sent_objects: dict[int, set[int]] = {}  # by sender
        self._sent_worlds: set[int] = set()
        self._senders: dict[int, HeldSender] = defaultdict(HeldSender)
        self._assets: dict[bytes, feed.Asset] = {}
        self._alignments: dict[int, feed.WorldAligned] = {}
        self._worlds_left: dict[int, feed.WorldLeft] = {}
        self._hidden: dict[int, feed.ObjectHidden] = {}
        self._values: dict[int, feed.ValuesSent] = {}
        self._calls: dict[int, Recent[str, feed.Called]] = {}

    def mark_sent(self, entry: feed.FeedEntry) -> None:
        match entry:
            case feed.Sampled():
                if entry.removed and entry.sender in self._sent_objects:
                    self._sent_objects[entry.sender].difference_update(entry.removed)
            case feed.SenderJoined():
                self._sent_objects.setdefault(entry.sender, set())
            case feed.SenderLeft():
                self._sent_objects.pop(entry.sender, None)
            case feed.ObjectAdded() if entry.sender in self._sent_objects:
                self._sent_objects[entry.sender].add(entry.id)
            case feed.WorldAligned():
                self._sent_worlds.add(entry.world)
            case feed.WorldLeft():
                self._sent_worlds.discard(entry.world)

    def hold(self, entry: feed.FeedEntry) -> None:
        self.is_empty = False
        match entry:
            case feed.Sampled():
                self._hold_samples(entry)
            case feed.SenderJoined():
                self._senders[entry.sender].joined = entry
            case feed.SenderLeft() if entry.sender in self._sent_objects:
                self._senders[entry.sender].left = entry
            case feed.SenderLeft():
                self._senders.pop(entry.sender, None)
            case feed.Heartbeat():
                self._senders[entry.sender].heartbeat = entry
            case feed.ClockFitted():
                self._senders[entry.sender].clock = entry
            case feed.ObjectAdded():
                self._senders[entry.sender].added[entry.id] = entry
            case feed.WorldAligned():
                self._alignments[entry.world] = entry
            case feed.WorldLeft() if entry.world in self._sent_worlds:
                self._worlds_left[entry.world] = entry
            case feed.WorldLeft():
                self._alignments.pop(entry.world, None)
            case feed.ObjectHidden():
                self._hidden[entry.id] = entry
            case feed.ValuesSent():
                self.replaced += entry.id in self._values
                self._values[entry.id] = entry
            case feed.Called():
                calls = self._calls.setdefault(entry.id, Recent(NAMES_KEPT))
                self.replaced += entry.name in calls or len(calls) == NAMES_KEPT
                calls[entry.name] = entry
            case feed.Asset():
                self._assets[entry.hash] = entry

    def start_at(self, now_ns: int) -> None:
        """Dates what is held from now, so that nothing of it shows at an earlier time of a take."""
        for held in self._senders.values():
            held.joined = held.joined and replace(held.joined, t_ns=now_ns)
            held.added = {id: replace(added, t_ns=now_ns) for id, added in held.added.items()}
            if held.newest_ns is not None:
                own_now_ns = now_ns - (held.clock.offset_ns if held.clock else 0)
                held.newest_ns = max(held.newest_ns, own_now_ns - IN_FLIGHT_NS)
                held.moves = {
                    id: (held.newest_ns, replace(move, sample=replace(move.sample, still_until_ns=None)))
                    for id, (_, move) in held.moves.items()
                }
        self._values = {id: replace(values, t_ns=now_ns) for id, values in self._values.items()}
        self._calls.clear()

    def drain(self, now_ns: int) -> list[feed.FeedEntry]:
        """Empties it. The entries are in an order in which they can be applied, and count as sent."""
        entries: list[feed.FeedEntry] = [*self._assets.values(), *self._alignments.values()]
        for sender, held in self._senders.items():
            entries += held.entries(now_ns, sender)
        entries += [*self._hidden.values(), *self._values.values()]
        entries += [called for calls in self._calls.values() for called in calls.values()]
        entries += self._worlds_left.values()
        for part in (self._senders, self._assets, self._alignments, self._worlds_left):
            part.clear()
        for by_object in (self._hidden, self._values, self._calls):
            by_object.clear()
        for entry in entries:
            self.mark_sent(entry)
        self.is_empty = True
        return entries

    def _hold_samples(self, entry: feed.Sampled) -> None:
        held, sampled_ns = self._senders[entry.sender], entry.sampled_ns
        held.newest_ns = sampled_ns if held.newest_ns is None else max(held.newest_ns, sampled_ns)
        for move in entry.moves:
            if (other := held.moves.get(move.id)) is None:
                held.moves[move.id] = (sampled_ns, move)
                continue
            self.replaced += 1
            other_ns, other_move = other
            older, newer = (other_move, move) if other_ns <= sampled_ns else (move, other_move)
            held.moves[move.id] = (max(other_ns, sampled_ns), _merged(older, newer))
        for object_id in entry.removed:
            self.replaced += held.added.pop(object_id, None) is not None
            for by_object in (held.moves, self._hidden, self._values, self._calls):
                by_object.pop(object_id, None)
            if object_id in self._sent_objects.get(entry.sender, ()):
                held.removed.setdefault(object_id, sampled_ns)


def _merged(older: feed.Move, newer: feed.Move) -> feed.Move:
    """The newer pose, with what only the older move says: a scale, a colour, a teleport or the end of a rest."""
    before, sample = older.sample, newer.sample
    if not (older.scale or older.color or before.is_cut or before.still_until_ns):
        return newer
    still_until_ns = before.still_until_ns or sample.still_until_ns
    sample = replace(sample, is_cut=before.is_cut or sample.is_cut, still_until_ns=still_until_ns)
    return feed.Move(newer.id, sample, newer.scale or older.scale, newer.color or older.color)
