"""Feeds a take's log to the world state ahead of time, so that late samples are in time and alignments are final."""

import math
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from itertools import count

from msgspec import structs

from nreal_observer.bridge.take.damage import MAX_TIME_NS, MIN_TIME_NS
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.state import PoseRow, WorldState
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.geometry.pose import Pose

MIN_AHEAD_NS = 3 * SECOND  # for the next sample, and for a clock's better fit
MAX_AHEAD_NS = 300 * SECOND  # as long as a shim may stay away
FORGET_EVERY_NS = SECOND
FIRST_SPARE_ID = 1 << 40


class Replay:
    """Applies a take's log to a `WorldState`, a little ahead of the time that is drawn."""

    def __init__(
        self, take: Take, alignments: Mapping[int, Pose | None], without_headsets: Collection[str] = ()
    ) -> None:
        self.world = WorldState()
        self._left_out = {number for number, joined in take.senders.items() if joined.headset in without_headsets}
        for number, anchor_from_world in alignments.items():
            self.world.apply(feed.WorldAligned(0, number, anchor_from_world))
        self._entries: Iterator[feed.FeedEntry] = (one for one in take.read_log() if isinstance(one, feed.FeedEntry))
        self._upcoming = next(self._entries, None)
        self._ahead_ns = MIN_AHEAD_NS + min(take.lateness_ns, MAX_AHEAD_NS)
        self.forgotten_ns = MIN_TIME_NS  # the world can no longer be sampled before this time
        self._released_assets: deque[feed.Asset] = deque()
        self._new_ids: dict[int, tuple[int, int]] = {}  # by logged id: the sender that took it over, and its new id
        self._spare_ids = count(FIRST_SPARE_ID)

    def advance_to(self, t_ns: int) -> None:
        """Makes the world ready to be sampled at this time. The times must not decrease from call to call."""
        for _ in self.entries_until(t_ns + self._ahead_ns):
            pass
        while self._released_assets and self._released_assets[0].t_ns < t_ns:
            self.world.apply(self._released_assets.popleft())

    def entries_until(self, t_ns: int) -> Iterator[feed.FeedEntry]:
        """Applies the entries up to this time, and yields each as it was applied."""
        while self._upcoming and self._upcoming.t_ns <= t_ns:
            entry, self._upcoming = self._upcoming, next(self._entries, None)
            if applied := self._adapt(entry):
                self.world.apply(applied)
                yield applied
            if (settled_ns := entry.t_ns - self._ahead_ns) > self.forgotten_ns + FORGET_EVERY_NS:
                self.forgotten_ns = settled_ns
                self.world.forget_before(settled_ns)

    def _adapt(self, entry: feed.FeedEntry) -> feed.FeedEntry | None:
        """Returns an entry as it must be applied ahead of its time, or None to skip it.

        A new kind of entry needs nothing here, if it calls its sender `sender` and its object `id`.
        """
        sender, object_id = getattr(entry, "sender", None), getattr(entry, "id", None)
        if sender in self._left_out or isinstance(entry, feed.WorldAligned | feed.WorldLeft):
            return None
        if isinstance(entry, feed.Sampled):
            return self._adapt_samples(entry) if abs(entry.sampled_ns) < MAX_TIME_NS else None
        if isinstance(entry, feed.Asset):
            if entry.data is None:  # the frames before this time still need it
                self._released_assets.append(entry)
                return None
            self._released_assets = deque(one for one in self._released_assets if one.hash != entry.hash)
        return entry if object_id is None else structs.replace(entry, id=self._id_for(sender, object_id))

    def _adapt_samples(self, entry: feed.Sampled) -> feed.Sampled:
        id_for = partial(self._id_for, entry.sender)
        moves = [structs.replace(move, id=id_for(move.id)) for move in entry.moves if _is_finite(move)]
        return structs.replace(entry, moves=moves, removed=list(map(id_for, entry.removed)))

    def _id_for(self, sender: int | None, object_id: int) -> int:
        """Returns an object's id in the world, which is a new one once another sender has taken the object over.

        A stock app that connects again keeps its ids. As the log is read ahead, its new objects would displace
        the old ones too early.
        """
        owner, new_id = self._new_ids.get(object_id, (None, object_id))
        track = self.world.objects.get(new_id)
        if track and sender is not None and sender not in (owner, track.sender):
            self._new_ids[object_id] = (sender, new_id := next(self._spare_ids))
        return new_id


def pose_rows(take: Take) -> Iterator[PoseRow]:
    """Yields every pose sample in order of arrival, timed from the take's first frame."""
    replay = Replay(take, take.alignments)
    for entry in replay.entries_until(MAX_TIME_NS):
        if isinstance(entry, feed.Sampled):
            for row in replay.world.rows_of(entry):
                yield row._replace(t_ns=row.t_ns - take.start_ns)


def _is_finite(move: feed.Move) -> bool:
    pose = move.sample.pose
    return math.isfinite(sum(pose.position) + sum(move.scale or ())) and 0.5 < math.hypot(*pose.rotation) < 2
