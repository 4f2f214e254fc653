"""The studio's copy of the shared world, at any recent time."""

from dataclasses import dataclass, field

from nreal_observer.bridge import feed
from nreal_observer.calibration.history import Miss, PoseHistory, Timeline
from nreal_observer.calibration.pose import Pose


@dataclass(frozen=True)
class Placement:
    key: str
    anchor_from_object: Pose


@dataclass
class _Life:
    """One object from creation to removal. Each has its own history, so nothing is blended across a reconnect."""

    added: feed.ObjectAdded
    history: PoseHistory = field(default_factory=PoseHistory)
    hidden: Timeline[bool] = field(default_factory=Timeline)
    removed_ns: int | None = None


class Stage:
    def __init__(self) -> None:
        self.first_headset_ns: int | None = None
        self.first_pose_ns: int | None = None
        self._headsets: dict[str, Timeline[feed.HeadsetChanged]] = {}
        self._living: dict[int, _Life] = {}
        self._removed: list[_Life] = []

    def apply(self, entry: feed.FeedEntry) -> None:
        match entry:
            case feed.ObjectMoved() if entry.id in self._living:
                self._living[entry.id].history.add(entry.t_ns, entry.world_from_object)
                self.first_pose_ns = self.first_pose_ns or entry.t_ns
            case feed.HeadsetChanged():
                self._headsets.setdefault(entry.headset, Timeline()).add(entry.t_ns, entry)
                self.first_headset_ns = self.first_headset_ns or entry.t_ns
            case feed.ObjectAdded():
                self._living.setdefault(entry.id, _Life(entry))
            case feed.ObjectHidden() if entry.id in self._living:
                self._living[entry.id].hidden.add(entry.t_ns, entry.hidden)
            case feed.ObjectRemoved() if entry.id in self._living:
                life = self._living.pop(entry.id)
                life.removed_ns = entry.t_ns
                self._removed.append(life)

    def placements_at(self, t_ns: int) -> list[Placement]:
        placements = []
        for life in (*self._removed, *self._living.values()):
            timeline = self._headsets.get(life.added.headset)
            headset = timeline.in_force(t_ns) if timeline else None
            if headset is None:
                continue
            if life.hidden.in_force(t_ns) or (life.removed_ns is not None and life.removed_ns <= t_ns):
                continue
            found = life.history.at(t_ns)
            # An app may send an object only when it moves. It stays put, as it does in the other headsets.
            pose = life.history.in_force(t_ns) if isinstance(found, Miss) else found
            if pose:
                placements.append(Placement(life.added.key, (headset.anchor_from_world or Pose()) @ pose))
        return placements

    def forget_before(self, t_ns: int) -> None:
        self._removed = [life for life in self._removed if life.removed_ns is not None and life.removed_ns > t_ns]
        for life in self._living.values():
            life.history.forget_before(t_ns)
        for name, timeline in list(self._headsets.items()):
            timeline.forget_before(t_ns)
            last = timeline.in_force(t_ns)
            if len(timeline) == 1 and last and not last.connected:
                del self._headsets[name]
