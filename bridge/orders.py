"""What the main process asks of the relay and the studio."""

from dataclasses import dataclass
from pathlib import Path

from nreal_observer.bridge.nudges import Nudge
from nreal_observer.bridge.scene import Scene
from nreal_observer.calibration.pose import Pose


@dataclass(frozen=True)
class SetLock:
    locked: bool


@dataclass(frozen=True)
class SetHidden:
    id: int
    hidden: bool


@dataclass(frozen=True)
class SetNudges:
    nudges: dict[str, Nudge]


@dataclass(frozen=True)
class SetAlignment:
    """As the camera measured it. It holds for this world only."""

    world: int
    anchor_from_world: Pose


@dataclass(frozen=True)
class SetScene:
    """The scene file, or a model, was edited. The relay and the studio both get this."""

    scene: Scene


@dataclass(frozen=True)
class Call:
    headset: str
    id: int | None  # None for the app itself
    method: str


@dataclass(frozen=True)
class StartRecording:
    path: Path
    take: Path
    replaces: bool = False


@dataclass(frozen=True)
class StopRecording:
    pass


@dataclass(frozen=True)
class WantPreview:
    """Lasts a few seconds, so that pictures are compressed only while someone is looking."""

    size: str


RelayOrder = SetLock | SetHidden | SetNudges | SetAlignment | SetScene | Call
StudioOrder = StartRecording | StopRecording | WantPreview
