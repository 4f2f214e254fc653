"""The studio's copy of the shared world, at any recent time."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from nreal_observer.bridge import feed
from nreal_observer.bridge.outputs.pose_log import PoseRow
from nreal_observer.bridge.studio.cues import Cues, Moment
from nreal_observer.bridge.studio.senders import Sender
from nreal_observer.calibration.follower import Follower
from nreal_observer.calibration.history import PoseHistory, Timeline
from nreal_observer.calibration.pose import Pose, Vector
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.shim.batches import VISIBLE, Color, Look

HINDSIGHT_NS = 2 * SECOND  # a guess and its correction look back
UNIT_SCALE: Vector = (1.0, 1.0, 1.0)


@dataclass(frozen=True)
class Placement:
    key: str
    pose: Pose  # anchor_from_object; for a part, object_from_part
    scale: Vector = UNIT_SCALE
    color: Color | None = None
    flags: int | None = None
    opacity: float = 1.0
    look: Look | None = None
    parts: tuple["Placement", ...] | None = None  # the visible ones; None if it has none at all
    headset: str = ""
    moment: Moment | None = field(default=None, compare=False)
    id: int = 0


@dataclass
class Life:
    """One object from creation to removal, on its sender's clock. Samples may come before `added` does."""

    sender: int
    added: feed.ObjectAdded | None = None
    removed_ns: int | None = None
    has_had_parts: bool = False
    history: PoseHistory = field(default_factory=PoseHistory)
    scales: Timeline[Vector] = field(default_factory=Timeline)
    colors: Timeline[Color] = field(default_factory=Timeline)
    hidden: Timeline[bool] = field(default_factory=Timeline)  # on our clock
    cues: Cues = field(default_factory=Cues)

    def __post_init__(self) -> None:
        self.follower = Follower(self.history)


class Stage:
    def __init__(self) -> None:
        self.first_headset_ns: int | None = None
        self.first_pose_ns: int | None = None
        self.assets: dict[bytes, bytes] = {}
        self.senders: dict[int, Sender] = {}
        self.lives: dict[int, Life] = {}
        self._alignments: dict[int, Timeline[Pose | None]] = defaultdict(Timeline)
        self._worlds_left: deque[feed.WorldLeft] = deque()

    def apply(self, entry: feed.FeedEntry) -> None:
        match entry:
            case feed.Sampled() if entry.sender in self.senders:
                self._take_samples(entry)
            case feed.SenderJoined():
                self.senders.setdefault(entry.sender, Sender(entry))
                self.first_headset_ns = self.first_headset_ns or entry.t_ns
            case feed.SenderLeft() if entry.sender in self.senders:
                self.senders[entry.sender].left_ns = entry.t_ns
            case feed.Heartbeat() if entry.sender in self.senders:
                self.senders[entry.sender].hear_heartbeat(entry.t_ns)
            case feed.ClockFitted() if entry.sender in self.senders:
                self.senders[entry.sender].offsets.add(entry.t_ns, entry.offset_ns)
            case feed.WorldAligned():
                self._alignments[entry.world].add(entry.t_ns, entry.anchor_from_world)
            case feed.WorldLeft():
                self._worlds_left.append(entry)
            case feed.ObjectAdded() if entry.sender in self.senders:
                life = self._life(entry.sender, entry.id)
                life.added = entry
                life.cues.hear_of_birth(entry.t_ns)
                if entry.parent is not None:
                    self._life(entry.sender, entry.parent).has_had_parts = True
            case feed.ObjectHidden() if entry.id in self.lives:
                self.lives[entry.id].hidden.add(entry.t_ns, entry.hidden)
            case feed.ValuesSent() if entry.id in self.lives:
                self.lives[entry.id].cues.hear_values(entry.t_ns, entry.data)
            case feed.Called() if entry.id in self.lives:
                self.lives[entry.id].cues.hear_call(entry.t_ns, entry.name)
            case feed.Asset(_, name, None):
                self.assets.pop(name, None)
            case feed.Asset(_, name, bytes() as data):
                self.assets[name] = data

    def delay_for(self, t_ns: int) -> int:
        return max((sender.delay_for(t_ns) for sender in self.senders.values()), default=0)

    def is_uploading(self) -> bool:
        looks = (life.added.look for life in self.lives.values() if life.added and life.removed_ns is None)
        return any(not look.assets <= self.assets.keys() for look in looks if look)

    def anchor_from_world(self, world: int, t_ns: int) -> Pose | None:
        """None while it is not aligned, when it is drawn as if its origin were the anchor's."""
        return self._alignments[world].in_force_or_first(t_ns) if world in self._alignments else None

    def placements_at(self, t_ns: int) -> list[Placement]:
        """Call it for rising times: what it guessed for one picture, it corrects smoothly in the next."""
        objects: dict[int, Placement] = {}
        parts: dict[int, list[Placement]] = defaultdict(list)
        for object_id, life in self.lives.items():
            placement = self._place(life, t_ns)
            if placement and life.added and life.added.parent is not None:
                parts[life.added.parent].append(placement)
            elif placement:
                objects[object_id] = placement
        return [
            replace(one, parts=tuple(parts[id])) if self.lives[id].has_had_parts else one for id, one in objects.items()
        ]

    def rows_of(self, entry: feed.Sampled) -> Iterator[PoseRow]:
        for move in entry.moves:
            life = self.lives.get(move.id)
            if life and life.added and life.added.parent is None:
                sender = self.senders[life.sender]
                t_ns = entry.sampled_ns + sender.offset_at(entry.t_ns)
                sample, alignment = move.sample, self.anchor_from_world(move.sample.world, t_ns)
                pose = (alignment or Pose()) @ sample.pose
                scale = life.scales.in_force(entry.sampled_ns) or UNIT_SCALE
                yield PoseRow(
                    t_ns, sender.headset, move.id, life.added.key, pose, scale, sample.flags, alignment is not None
                )

    def forget_before(self, t_ns: int) -> None:
        t_ns -= HINDSIGHT_NS
        gone = {
            number for number, sender in self.senders.items() if sender.left_ns is not None and sender.left_ns < t_ns
        }
        for object_id, life in list(self.lives.items()):
            own_ns = t_ns - self.senders[life.sender].offset_at(t_ns)
            if life.sender in gone or (life.removed_ns is not None and life.removed_ns < own_ns):
                del self.lives[object_id]
            for timeline in (life.history, life.scales, life.colors):
                timeline.forget_before(own_ns)
            life.cues.forget_before(t_ns, own_ns)
        self.senders = {number: sender for number, sender in self.senders.items() if number not in gone}
        for sender in self.senders.values():
            sender.forget_before(t_ns)
        while self._worlds_left and self._worlds_left[0].t_ns < t_ns:
            self._alignments.pop(self._worlds_left.popleft().world, None)
        for alignments in self._alignments.values():
            alignments.forget_before(t_ns)

    def _life(self, sender: int, object_id: int) -> Life:
        if object_id not in self.lives or self.lives[object_id].sender != sender:
            self.lives[object_id] = Life(sender)  # a stock id that a new connection took over starts afresh
        return self.lives[object_id]

    def _take_samples(self, entry: feed.Sampled) -> None:
        if entry.moves or not entry.removed:  # the relay also removes the objects of a sender that has long been gone
            self.senders[entry.sender].hear_samples(entry.t_ns, entry.sampled_ns)
        for move in entry.moves:
            life = self._life(entry.sender, move.id)
            life.history.add(entry.sampled_ns, move.sample)
            if move.sample.flags is not None:
                life.cues.hear_flags(entry.sampled_ns, move.sample.flags)
            if move.scale:
                life.scales.add(entry.sampled_ns, move.scale)
            if move.color:
                life.colors.add(entry.sampled_ns, move.color)
            self.first_pose_ns = self.first_pose_ns or entry.t_ns
        for object_id in entry.removed:
            life = self._life(entry.sender, object_id)
            life.removed_ns = entry.sampled_ns if life.removed_ns is None else min(life.removed_ns, entry.sampled_ns)

    def _place(self, life: Life, t_ns: int) -> Placement | None:
        sender = self.senders[life.sender]
        own_ns = t_ns - sender.offset_at(t_ns)
        last, _ = life.history.around(own_ns)
        if last is None or life.added is None or (life.removed_ns is not None and life.removed_ns <= own_ns):
            return None
        sample, opacity = last[1], sender.opacity_at(t_ns)
        pose = life.follower.pose_at(own_ns, sender.is_moving(last[0]))
        if (
            pose is None
            or not opacity
            or life.hidden.in_force(t_ns)
            or not (sample.flags is None or sample.flags & VISIBLE)
        ):
            return None
        if life.added.parent is None:
            pose = (self.anchor_from_world(sample.world, t_ns) or Pose()) @ pose
        scale, color = life.scales.in_force(own_ns) or UNIT_SCALE, life.colors.in_force(own_ns)
        seen = (pose, scale, color, sample.flags, opacity, life.added.look)
        return Placement(life.added.key, *seen, None, sender.headset, Moment(life.cues, t_ns, own_ns), life.added.id)
