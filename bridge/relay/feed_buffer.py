"""Holds feed entries that cannot be sent yet, in bounded memory and with no loss of state."""

from collections.abc import Iterable

from msgspec.structs import replace

from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.snapshot import FeedSnapshot
from nreal_observer.calibration.base.units import MILLISECOND

IN_FLIGHT_NS = 100 * MILLISECOND  # a sample that is this old may still be on its way


class FeedBuffer:
    """Keeps a snapshot of the entries that are held back, and the endings of the owners that the receiver knows.

    An owner that begins and ends while it is held is never sent. To know what the receiver has seen, the buffer must
    also be shown each entry that is sent without being held.
    """

    def __init__(self) -> None:
        self.is_empty = True
        self._sent_owners: set[feed.Owner] = set()
        self._held = FeedSnapshot()
        self._endings: list[feed.FeedEntry] = []
        self._undelivered = 0  # updates that have been held and not drained

    @property
    def replaced(self) -> int:
        """How many poses, values, RPCs and short-lived objects will never be sent."""
        return self._undelivered - _count_updates(self._held.entries(is_merged=True))

    def mark_sent(self, entry: feed.FeedEntry) -> None:
        if isinstance(entry, feed.Sampled):
            self._sent_owners.update([move.id for move in entry.moves])
            self._sent_owners.difference_update(entry.removed)
        elif entry.ends_owner:
            self._sent_owners.discard(entry.owner)
        else:
            self._sent_owners.add(entry.owner)

    def hold(self, entry: feed.FeedEntry) -> None:
        self.is_empty = False
        self._undelivered += _count_updates([entry])
        self._held.add(entry)
        if isinstance(entry, feed.Sampled):
            if removed := [object_id for object_id in entry.removed if object_id in self._sent_owners]:
                self._hold_ending(replace(entry, moves=[], removed=removed))
        elif entry.ends_owner and entry.owner in self._sent_owners:
            self._hold_ending(entry)

    def start_at(self, now_ns: int) -> None:
        """Dates what is held from now, and forgets its RPCs, so that none of it shows at an earlier time of a take."""
        before, self._held = self._held, FeedSnapshot()
        for entry in before.entries(is_merged=True):
            match entry:
                case feed.Sampled(sender=sender):
                    arrived_ns = now_ns - before.clock_offset_ns(sender) - IN_FLIGHT_NS
                    moves = [replace(move, sample=replace(move.sample, still_until_ns=None)) for move in entry.moves]
                    sampled_ns = max(before.newest_sampled_ns(sender), arrived_ns)
                    self._held.add(feed.Sampled(now_ns, sender, sampled_ns, moves))
                case feed.SenderJoined() | feed.ObjectAdded() | feed.ValuesSent():
                    self._held.add(replace(entry, t_ns=now_ns))
                case feed.Called():
                    pass
                case _:
                    self._held.add(entry)
        self._undelivered = _count_updates(self._held.entries(is_merged=True))

    def drain(self, now_ns: int) -> list[feed.FeedEntry]:
        """Empties the buffer. The entries are in an order that can be applied, and now count as sent."""
        entries = [
            *self._endings,
            *self._held.entries(is_merged=True),
        ]  # endings first, as a new sender may reuse an object's id
        self._held, self._endings, self.is_empty = FeedSnapshot(), [], True
        self._undelivered -= _count_updates(entries)
        for entry in entries:
            self.mark_sent(entry)
        return [replace(entry, t_ns=now_ns) if isinstance(entry, feed.Sampled) else entry for entry in entries]

    def _hold_ending(self, entry: feed.FeedEntry) -> None:
        self._endings.append(entry)
        self.mark_sent(entry)  # so that an ending that is repeated is held only once


def _count_updates(entries: Iterable[feed.FeedEntry]) -> int:
    """Counts the poses, values, RPCs and new objects, which are what the user may miss."""
    counted = (feed.ValuesSent, feed.Called, feed.ObjectAdded)
    return sum(len(entry.moves) if isinstance(entry, feed.Sampled) else isinstance(entry, counted) for entry in entries)
