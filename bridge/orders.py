"""What the main process asks of the relay and the studio."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nreal_observer.bridge.nudges import Nudge
from nreal_observer.bridge.scene import Scene
from nreal_observer.bridge.take.claim import Replaceable
from nreal_observer.calibration.pose import Pose


@dataclass(frozen=True)
class SetLock:
    locked: bool


@dataclass(frozen=True)
class SetHidden:
    id: int
    hidden: bool


@dataclass(frozen=True)
class SetAccepted:
    """Puts a waiting headset on air, or removes a headset."""

    headset: str
    accepted: bool


@dataclass(frozen=True)
class SetRecording:
    """Tells the relay whether a take is being recorded, as that limits uploads."""

    is_recording: bool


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
    replaces: Replaceable = field(default_factory=Replaceable)
    is_the_whole_job: bool = False  # as with --record, whose failure ends the service


@dataclass(frozen=True)
class StopRecording:
    pass


@dataclass(frozen=True)
class WantPreview:
    """Lasts a few seconds, so that pictures are compressed only while someone is looking."""

    name: str  # "full" or "small" for the programme, or what `camera_preview` gives


def camera_preview(camera: int) -> str:
    return f"camera {camera}"


@dataclass(frozen=True)
class SetProgramme:
    camera: int
    inset: bool


@dataclass(frozen=True)
class SetDelay:
    camera: int
    delay_ns: int


@dataclass(frozen=True)
class Calibrate:
    camera: int
    kind: Literal["lens", "delay"] | None  # None cancels
    headset: str | None = None  # whose head wears the marker; None for the first that has a head


@dataclass(frozen=True)
class LearnBackground:
    camera: int


@dataclass(frozen=True)
class SetMatte:
    enabled: bool


@dataclass(frozen=True)
class SaveMap:
    camera: int
    path: Path


@dataclass(frozen=True)
class FollowFeed:
    """A relay has started, or started again."""

    port: int


RelayOrder = SetLock | SetAccepted | SetRecording | SetHidden | SetNudges | SetAlignment | SetScene | Call
CameraOrder = SetDelay | Calibrate | LearnBackground | SaveMap
StudioOrder = (
    StartRecording | StopRecording | WantPreview | SetProgramme | SetMatte | SetScene | FollowFeed | CameraOrder
)
