"""Samples the world for one camera's frames, and extrapolates the objects whose poses are late."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from msgspec import Struct, structs

from nreal_observer.bridge.scene.reader import is_head
from nreal_observer.bridge.world.object_events import ObjectState
from nreal_observer.bridge.world.pose_stream import PoseStream
from nreal_observer.bridge.world.state import UNIT_SCALE, ObjectTrack, WorldState
from nreal_observer.calibration.geometry.pose import Pose, Vector
from nreal_observer.calibration.trajectory.predictor import PosePredictor
from nreal_observer.devices.shim.batches import TRACKING_LOST, VISIBLE, Color, PartLook, is_input


class Placement(Struct, frozen=True):  # there may be thousands in a frame, and a dataclass is far slower to make
    """Where one visible object is at one time, and how its app says that it looks."""

    key: str
    pose: Pose  # anchor_from_object; for a part, object_from_part
    scale: Vector = UNIT_SCALE
    color: Color | None = None
    flags: int | None = None
    opacity: float = 1.0
    look: PartLook | None = None
    parts: tuple["Placement", ...] | None = None  # the visible ones; None if it has none at all
    headset: str = ""
    state: ObjectState | None = None
    id: int = 0


@dataclass(frozen=True)
class WorldSample:
    """Every visible object at one time, with the uploaded meshes and textures by their hashes."""

    placements: Sequence[Placement]
    assets: Mapping[bytes, bytes] = field(default_factory=dict)
    t_ns: int = 0
    headset: str | None = None  # the only one whose objects are in `placements`; None for all
    left_out: Sequence[Placement] = ()  # the objects of the other headsets

    @property
    def heads(self) -> list[Placement]:
        return [placement for placement in self.placements if is_head(placement.key)]

    @property
    def wearers_heads(self) -> list[Placement]:
        """The heads of all wearers. One whose content is left out still stands in the picture."""
        return [one for one in (*self.placements, *self.left_out) if is_head(one.key)]

    @property
    def hands(self) -> list[dict[str, Vector]]:
        """Each tracked hand's joints, by their names."""
        hands: dict[tuple[str, str], dict[str, Vector]] = defaultdict(dict)
        for one in (*self.placements, *self.left_out):
            if one.key.startswith("hand.") and not (one.flags or 0) & TRACKING_LOST:
                hand, _, joint = one.key.rpartition(".")
                hands[one.headset, hand][joint] = one.pose.position
        return list(hands.values())

    def of_headset(self, headset: str | None) -> "WorldSample":
        """Leaves out the objects of all other headsets. None leaves out nothing."""
        if headset is None:
            return self
        own = [one for one in self.placements if one.headset == headset]
        others = [one for one in self.placements if one.headset != headset]
        return replace(self, placements=own, headset=headset, left_out=others)

    def nudged(self, nudges: Mapping[str, Pose], moves: Mapping[str, Pose] | None = None) -> "WorldSample":
        """Moves each headset's content by its nudge, and then single objects by the move for their key.

        A move shifts an object along the anchor's axes, and turns it about those axes where it stands.
        The wearer is in the picture and cannot be moved, so their head, hands and controller stay in place.
        """

        def moved(one: Placement) -> Placement:
            if is_head(one.key) or is_input(one.key):
                return one
            pose = nudges[one.headset] @ one.pose if one.headset in nudges else one.pose
            if moves and (move := moves.get(one.key)):
                pose = Pose(pose.position) @ move @ Pose(rotation=pose.rotation)
            return structs.replace(one, pose=pose)

        return replace(self, placements=list(map(moved, self.placements))) if nudges or moves else self


class _Shared:
    """Remembers, for one sample, the answers that many objects have in common."""

    def __init__(self, world: WorldState) -> None:
        self.offset_at, self.opacity_at = cache(PoseStream.offset_at), cache(PoseStream.opacity_at)
        self.anchor_from_world = cache(world.anchor_from_world)


class WorldPredictor:
    """One camera's reader of the shared `WorldState`.

    It remembers where it extrapolated each object to, so that it can correct that smoothly in the next frames. That is
    why each camera has its own, and why it must be asked once for each frame, in the order of their times.
    """

    def __init__(self, world: WorldState, *, began_ns: int | None = None) -> None:
        """An object that had a pose before `began_ns` is held at its first pose at all earlier times."""
        self._world = world
        self._began_ns = began_ns
        self._predictors: dict[ObjectTrack, PosePredictor] = {}

    def delay_for(self, t_ns: int) -> int:
        """Returns how long after `t_ns` the sample of that time should wait for late poses."""
        return self._world.delay_for(t_ns)

    def sample(self, t_ns: int) -> WorldSample:
        tracks, known = self._world.objects, self._predictors
        self._predictors = {track: known.get(track) or PosePredictor(track.history) for track in tracks.values()}
        objects: dict[int, Placement] = {}
        parts: dict[int, list[Placement]] = defaultdict(list)
        shared = _Shared(self._world)
        for object_id, track in tracks.items():
            placement = self._place(track, t_ns, shared)
            if placement and track.added and track.added.parent is not None:
                parts[track.added.parent].append(placement)
            elif placement:
                objects[object_id] = placement
        placements = [
            structs.replace(one, parts=tuple(parts[id])) if tracks[id].has_had_parts else one
            for id, one in objects.items()
        ]
        return WorldSample(placements, self._world.assets, t_ns)

    def head_positions(self, t_ns: int) -> list[Vector]:
        """Returns where the heads are. It is cheap however many objects there are. Do not mix it with `sample`."""
        heads = (track for track in self._world.objects.values() if track.added and is_head(track.added.key))
        self._predictors = {track: self._predictors.get(track) or PosePredictor(track.history) for track in heads}
        shared = _Shared(self._world)
        return [head.pose.position for track in self._predictors if (head := self._place(track, t_ns, shared))]

    def _place(self, track: ObjectTrack, t_ns: int, shared: _Shared) -> Placement | None:
        stream, added = track.stream, track.added
        sender_ns = t_ns - shared.offset_at(stream, t_ns)
        last, first = track.history.around(sender_ns)
        if last is None and first and self._began_ns is not None and t_ns + first[0] - sender_ns < self._began_ns:
            t_ns, sender_ns, last = t_ns + first[0] - sender_ns, first[0], first
        if last is None or added is None or (track.removed_ns is not None and track.removed_ns <= sender_ns):
            return None
        sample, opacity = last[1], shared.opacity_at(stream, t_ns)
        pose = self._predictors[track].pose_at(sender_ns, stream.is_moving(last[0]))
        is_visible = sample.flags is None or sample.flags & VISIBLE
        if pose is None or not opacity or not is_visible or track.hidden.in_force(t_ns):
            return None
        if added.parent is None and (anchor_from_world := shared.anchor_from_world(sample.world, t_ns)):
            pose = anchor_from_world @ pose
        return Placement(
            added.key,
            pose,
            scale=track.scales.in_force(sender_ns) or UNIT_SCALE,
            color=track.colors.in_force(sender_ns),
            flags=sample.flags,
            opacity=opacity,
            look=added.look,
            headset=stream.headset,
            state=ObjectState(track.events, t_ns, sender_ns),
            id=added.id,
        )
