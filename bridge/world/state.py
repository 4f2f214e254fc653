"""The one store of what the headsets have sent: their objects, poses, alignments and uploads."""

from collections import defaultdict, deque
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.object_events import ObjectEvents
from nreal_observer.bridge.world.pose_stream import PoseStream
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.geometry.pose import Pose, Vector
from nreal_observer.calibration.trajectory.history import PoseHistory, Timeline
from nreal_observer.devices.shim.batches import Color

LOOKBACK_NS = 2 * SECOND  # an extrapolation and its correction read samples up to this old
UNIT_SCALE: Vector = (1.0, 1.0, 1.0)


@dataclass(eq=False)
class ObjectTrack:
    """The history of one object from its creation to its removal. Times are on its sender's clock."""

    sender: int
    stream: PoseStream
    added: feed.ObjectAdded | None = None  # samples may arrive before this entry does
    removed_ns: int | None = None
    has_had_parts: bool = False
    history: PoseHistory = field(default_factory=PoseHistory)
    scales: Timeline[Vector] = field(default_factory=Timeline)
    colors: Timeline[Color] = field(default_factory=Timeline)
    hidden: Timeline[bool] = field(default_factory=Timeline)  # on our clock
    events: ObjectEvents = field(default_factory=ObjectEvents)


class PoseRow(NamedTuple):
    """One sample of one object, as a row of an exported table."""

    t_ns: int
    headset: str
    id: int
    key: str
    pose: Pose  # in the anchor frame
    scale: Vector
    flags: int | None
    is_aligned: bool


class WorldState:
    """Holds the recent history of every headset and object, as the feed describes them.

    Only `apply` and `forget_before` change it. All cameras share it, and each reads it through its own
    `WorldPredictor`.
    """

    def __init__(self) -> None:
        self.first_headset_ns: int | None = None
        self.first_pose_ns: int | None = None
        self.is_anchor_on_wall: bool | None = None  # as the last headset that saw it says
        self.assets: dict[bytes, bytes] = {}
        self.objects: dict[int, ObjectTrack] = {}
        self.streams: dict[int, PoseStream] = {}  # by sender
        self._alignments: dict[int, Timeline[Pose | None]] = defaultdict(Timeline)
        self._worlds_left: deque[feed.WorldLeft] = deque()

    def apply(self, entry: feed.FeedEntry) -> None:
        """Stores one entry of the feed. An entry about an unknown sender or object is ignored."""
        match entry:
            case feed.Sampled() if entry.sender in self.streams:
                self._add_samples(entry)
            case feed.SenderJoined():
                self.streams.setdefault(entry.sender, PoseStream(entry))
                self.first_headset_ns = self.first_headset_ns or entry.t_ns
            case feed.SenderLeft() if entry.sender in self.streams:
                self.streams[entry.sender].left_ns = entry.t_ns
            case feed.Heartbeat() if entry.sender in self.streams:
                self.streams[entry.sender].on_heartbeat(entry.t_ns)
            case feed.ClockFitted() if entry.sender in self.streams:
                self.streams[entry.sender].on_clock_fit(entry.t_ns, entry.offset_ns)
            case feed.WorldAligned():
                self._alignments[entry.world].add(entry.t_ns, entry.anchor_from_world)
                if entry.is_on_wall is not None:
                    self.is_anchor_on_wall = entry.is_on_wall
            case feed.WorldLeft():
                self._worlds_left.append(entry)
            case feed.ObjectAdded() if entry.sender in self.streams:
                track = self._track(entry.sender, entry.id)
                track.added = entry
                track.events.on_created(entry.t_ns)
                if entry.parent is not None:
                    self._track(entry.sender, entry.parent).has_had_parts = True
            case feed.ObjectHidden() if entry.id in self.objects:
                self.objects[entry.id].hidden.add(entry.t_ns, entry.hidden)
            case feed.ValuesSent() if entry.id in self.objects:
                self.objects[entry.id].events.on_values(entry.t_ns, entry.data)
            case feed.Called() if entry.id in self.objects:
                self.objects[entry.id].events.on_call(entry.t_ns, entry.name)
            case feed.Asset(_, name, None):
                self.assets.pop(name, None)
            case feed.Asset(_, name, bytes() as data):
                self.assets[name] = data

    def forget_before(self, t_ns: int) -> None:
        """Drops the history that no frame at or after this time can need."""
        t_ns -= LOOKBACK_NS
        gone = {sender for sender, one in self.streams.items() if one.left_ns is not None and one.left_ns < t_ns}
        for object_id, track in list(self.objects.items()):
            sender_ns = t_ns - track.stream.offset_at(t_ns)
            if track.sender in gone or (track.removed_ns is not None and track.removed_ns < sender_ns):
                del self.objects[object_id]
            for timeline in (track.history, track.scales, track.colors):
                timeline.forget_before(sender_ns)
            track.events.forget_before(t_ns, sender_ns)
        self.streams = {sender: stream for sender, stream in self.streams.items() if sender not in gone}
        for stream in self.streams.values():
            stream.forget_before(t_ns)
        while self._worlds_left and self._worlds_left[0].t_ns < t_ns:
            self._alignments.pop(self._worlds_left.popleft().world, None)
        for alignments in self._alignments.values():
            alignments.forget_before(t_ns)

    def delay_for(self, t_ns: int) -> int:
        """Returns how long after `t_ns` a frame of that time should wait for poses that are still on their way."""
        return max((stream.delay_for(t_ns) for stream in self.streams.values()), default=0)

    def is_uploading(self) -> bool:
        """Returns whether a present object uses a mesh or a texture that has not arrived yet."""
        looks = (track.added.look for track in self.objects.values() if track.added and track.removed_ns is None)
        return any(not look.assets <= self.assets.keys() for look in looks if look)

    def keys_without_uploads(self, except_headsets: Container[str] = ()) -> set[str]:
        """Returns the keys of the objects for which no app has sent a mesh."""
        tracks = (track for track in self.objects.values() if not track.has_had_parts)
        tracks = (track for track in tracks if track.stream.headset not in except_headsets)
        return {track.added.key for track in tracks if track.added and track.added.parent is None}

    def anchor_from_world(self, world: int, t_ns: int) -> Pose | None:
        """Returns a world's alignment. A world with none is drawn as if its origin were the anchor's."""
        return self._alignments[world].in_force_or_first(t_ns) if world in self._alignments else None

    def alignment_of(self, sender: int, sender_ns: int, t_ns: int) -> Pose | None:
        """Returns the alignment, at our time `t_ns`, of the world that a sender was in at its own time `sender_ns`.

        It is None until the sender has sent a pose.
        """
        world = self.streams[sender].worlds.in_force_or_first(sender_ns) if sender in self.streams else None
        return None if world is None else self.anchor_from_world(world, t_ns) or Pose()

    def rows_of(self, entry: feed.Sampled) -> Iterator[PoseRow]:
        """Converts the samples of an entry that has been applied to the anchor frame and to our clock."""
        for move in entry.moves:
            track = self.objects.get(move.id)
            if track and track.added and track.added.parent is None:
                t_ns = entry.sampled_ns + track.stream.offset_at(entry.t_ns)
                sample, alignment = move.sample, self.anchor_from_world(move.sample.world, t_ns)
                pose = (alignment or Pose()) @ sample.pose
                scale = track.scales.in_force(entry.sampled_ns) or UNIT_SCALE
                headset, is_aligned = track.stream.headset, alignment is not None
                yield PoseRow(t_ns, headset, move.id, track.added.key, pose, scale, sample.flags, is_aligned)

    def _track(self, sender: int, object_id: int) -> ObjectTrack:
        # When a new connection takes a stock id over, the object starts with an empty history.
        if object_id not in self.objects or self.objects[object_id].sender != sender:
            self.objects[object_id] = ObjectTrack(sender, self.streams[sender])
        return self.objects[object_id]

    def _add_samples(self, entry: feed.Sampled) -> None:
        stream = self.streams[entry.sender]
        if entry.moves or not entry.removed:  # the relay also removes the objects of a sender that has long been gone
            stream.on_samples(entry.t_ns, entry.sampled_ns)
        if entry.moves and stream.worlds.in_force(entry.sampled_ns) != (world := entry.moves[0].sample.world):
            stream.worlds.add(entry.sampled_ns, world)
        for move in entry.moves:
            track = self._track(entry.sender, move.id)
            track.history.add(entry.sampled_ns, move.sample)
            if move.sample.flags is not None:
                track.events.on_flags(entry.sampled_ns, move.sample.flags)
            if move.scale:
                track.scales.add(entry.sampled_ns, move.scale)
            if move.color:
                track.colors.add(entry.sampled_ns, move.color)
            self.first_pose_ns = self.first_pose_ns or entry.t_ns
        for object_id in entry.removed:
            track = self._track(entry.sender, object_id)
            if track.removed_ns is None or entry.sampled_ns < track.removed_ns:
                track.removed_ns = entry.sampled_ns
