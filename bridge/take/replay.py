"""Feeds a take's poses to a stage with hindsight: late samples are there in time, and alignments are final."""

import math
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import count

from msgspec import structs

from nreal_observer.bridge import feed
from nreal_observer.bridge.outputs.pose_log import PoseRow
from nreal_observer.bridge.scene import is_head
from nreal_observer.bridge.studio.stage import Placement, Stage
from nreal_observer.bridge.take.index import MAX_TIME_NS
from nreal_observer.bridge.take.reader import Take
from nreal_observer.calibration.pose import Pose
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.shim.batches import is_input

MIN_AHEAD_NS = 3 * SECOND  # for the next sample, and for a clock's better fit
MAX_AHEAD_NS = 300 * SECOND  # as long as a shim may stay away
FORGET_EVERY_NS = SECOND
FIRST_SPARE_ID = 1 << 40


class NudgedStage(Stage):
    """Moves each headset's content by its nudge.

    The wearer is in the picture and cannot be moved. So their head, their hands and their controller stay in place.
    """

    def __init__(self, nudges: Mapping[str, Pose]) -> None:
        super().__init__()
        self._nudges = nudges

    def placements_at(self, t_ns: int) -> list[Placement]:
        return [self._nudged(placement) for placement in super().placements_at(t_ns)]

    def _nudged(self, placement: Placement) -> Placement:
        is_wearers = is_head(placement.key) or is_input(placement.key)
        nudge = self._nudges.get(placement.headset)
        return placement if is_wearers or nudge is None else replace(placement, pose=nudge @ placement.pose)


class Replay:
    """A stage that follows a take's log, a little ahead of the time that is drawn."""

    def __init__(
        self,
        take: Take,
        alignments: Mapping[int, Pose | None],
        without_headsets: Collection[str] = (),
        nudges: Mapping[str, Pose] | None = None,
    ) -> None:
        self.stage = NudgedStage(nudges) if nudges else Stage()
        self._left_out = {number for number, joined in take.senders.items() if joined.headset in without_headsets}
        for world, anchor_from_world in alignments.items():
            self.stage.apply(feed.WorldAligned(0, world, anchor_from_world))
        self._entries: Iterator[feed.FeedEntry] = (one for one in take.read_log() if isinstance(one, feed.FeedEntry))
        self._upcoming = next(self._entries, None)
        self._ahead_ns = MIN_AHEAD_NS + min(take.lateness_ns, MAX_AHEAD_NS)
        self._forgotten_ns = -MAX_TIME_NS
        self._spent_assets: deque[feed.Asset] = deque()
        self._stand_ins: dict[int, tuple[int, int]] = {}  # by id: the sender that took it over, and its id here
        self._spare_ids = count(FIRST_SPARE_ID)

    def advance_to(self, t_ns: int) -> Stage:
        """For rising times."""
        for _ in self.entries_until(t_ns + self._ahead_ns):
            pass
        while self._spent_assets and self._spent_assets[0].t_ns < t_ns:
            self.stage.apply(self._spent_assets.popleft())
        return self.stage

    def entries_until(self, t_ns: int) -> Iterator[feed.FeedEntry]:
        """Applies each, and gives it as it was applied."""
        while self._upcoming and self._upcoming.t_ns <= t_ns:
            entry, self._upcoming = self._upcoming, next(self._entries, None)
            if applied := self._adapted(entry):
                self.stage.apply(applied)
                yield applied
            if (settled_ns := entry.t_ns - self._ahead_ns) > self._forgotten_ns + FORGET_EVERY_NS:
                self._forgotten_ns = settled_ns
                self.stage.forget_before(settled_ns)

    def _adapted(self, entry: feed.FeedEntry) -> feed.FeedEntry | None:
        match entry:
            case feed.WorldAligned() | feed.WorldLeft():
                return None
            case feed.SenderJoined() | feed.ObjectAdded() | feed.Sampled() if entry.sender in self._left_out:
                return None
            case feed.Asset(_, _, None):
                self._spent_assets.append(entry)
                return None
            case feed.Asset(_, name, _):
                self._spent_assets = deque(spent for spent in self._spent_assets if spent.hash != name)
            case feed.ObjectAdded():
                return structs.replace(entry, id=self._id_for(entry.sender, entry.id))
            case feed.Sampled() if abs(entry.sampled_ns) < MAX_TIME_NS:
                moves = [
                    structs.replace(move, id=self._id_for(entry.sender, move.id))
                    for move in entry.moves
                    if _is_finite(move)
                ]
                return structs.replace(
                    entry, moves=moves, removed=[self._id_for(entry.sender, id) for id in entry.removed]
                )
            case feed.Sampled():
                return None
            case feed.ObjectHidden() | feed.ValuesSent() | feed.Called() if entry.id in self._stand_ins:
                return structs.replace(entry, id=self._stand_ins[entry.id][1])
        return entry

    def _id_for(self, sender: int, object_id: int) -> int:
        """A stock app that connects again keeps its ids. Read ahead, its new objects would displace the old."""
        owner, stand_in = self._stand_ins.get(object_id, (None, object_id))
        life = self.stage.lives.get(stand_in)
        if owner != sender and life and life.sender != sender:
            self._stand_ins[object_id] = (sender, stand_in := next(self._spare_ids))
        return stand_in


def pose_rows(take: Take) -> Iterator[PoseRow]:
    """Every sample, in order of arrival."""
    replay = Replay(take, take.alignments)
    for entry in replay.entries_until(MAX_TIME_NS):
        if isinstance(entry, feed.Sampled):
            for row in replay.stage.rows_of(entry):
                yield row._replace(t_ns=row.t_ns - take.start_ns)


def _is_finite(move: feed.Move) -> bool:
    pose = move.sample.pose
    return math.isfinite(sum(pose.position) + sum(move.scale or ())) and 0.5 < math.hypot(*pose.rotation) < 2
