"""The commands that the main process sends to the relay and the studio.

A command goes to each process whose union, at the end of this module, lists it. Its result is None unless its
docstring names another.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.storage.nudges import Nudge
from nreal_observer.calibration.geometry.pose import Pose

ALL_HEADSETS = ""


class RefusalError(Exception):
    """The reason why a command or an HTTP call was not carried out, with the HTTP status for it."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(status, text)  # both are needed to pickle it
        self.status = status
        self.text = text

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class SetLock:
    """Refuses new headsets, or admits them again."""

    locked: bool


@dataclass(frozen=True)
class SetHidden:
    """Hides an object in the picture, or shows it."""

    id: int
    hidden: bool


@dataclass(frozen=True)
class SetAccepted:
    """Puts a waiting headset on air, or removes a headset."""

    headset: str
    accepted: bool


@dataclass(frozen=True)
class Dismiss:
    """Forgets a headset that does not respond. Unlike a removed one, it is on air again if it returns."""

    headset: str


@dataclass(frozen=True)
class SetRecording:
    """Tells the relay whether a take is being recorded, because uploads are limited during a take."""

    is_recording: bool


@dataclass(frozen=True)
class SetNudges:
    """Replaces the nudges of all headsets."""

    nudges: dict[str, Nudge]


@dataclass(frozen=True)
class SetAlignment:
    """Aligns one of a headset's worlds as a camera has measured it."""

    world: int
    anchor_from_world: Pose


@dataclass(frozen=True)
class SetScene:
    """Applies an edit of the scene file or of a model."""

    scene: Scene


@dataclass(frozen=True)
class SendRpc:
    """Sends an RPC to an object, or to the app of a headset with the shim."""

    headset: str
    object_id: int | None  # None for the app itself
    method: str


@dataclass(frozen=True)
class StartRecording:
    """Starts a recording in this folder, unless one is running. The result is the recording's path."""

    folder: Path
    name: str | None = None  # any text, from which the file's name is made
    seconds: float | None = None  # it stops by itself after this long
    without_camera: bool = False  # the wearer's view is on air for this recording alone


@dataclass(frozen=True)
class StopRecording:
    """Stops the recording. The result is `Recorded`, and comes once the file is complete."""

    at_ns: int | None = None  # when the user pressed Stop, if that was earlier. It never stops a later recording


@dataclass(frozen=True)
class MarkSync:
    """Notes in the take that a beep and a flash begin at this time."""

    t_ns: int


@dataclass(frozen=True)
class WantPreview:
    """Asks for a preview during the next few seconds, so that frames are compressed only while someone looks."""

    name: str  # "full" or "small" for the programme, or the result of `camera_preview`


@dataclass(frozen=True)
class WantViewerFeed:
    """Asks for the viewers' feed during the next few seconds, so that it is encoded only while someone watches."""


def camera_preview(camera: int) -> str:
    """Returns the name of one camera's own preview."""
    return f"camera {camera}"


@dataclass(frozen=True)
class SetProgramme:
    """Cuts to a camera, shows or hides the inset, and chooses whose content is on air. None leaves one as it is."""

    camera: int | None  # 0 for the wearer's view
    inset: bool | None
    headset: str | None = None  # ALL_HEADSETS for the content of every one


@dataclass(frozen=True)
class SetDelay:
    """Sets a camera's delay."""

    camera: int
    delay_ns: int


@dataclass(frozen=True)
class Calibrate:
    """Starts or cancels a camera's calibration."""

    camera: int
    kind: Literal["lens", "delay"] | None  # None cancels
    headset: str | None = None  # the one that carries the marker; None for the first that sends a head pose


@dataclass(frozen=True)
class LearnBackground:
    """Makes a camera's matte learn the empty room from the next frames."""

    camera: int


@dataclass(frozen=True)
class SetMatte:
    """Sets whether people hide the content behind them."""

    enabled: bool


@dataclass(frozen=True)
class HideAnchor:
    """Sets whether the printed sheets are painted out of the picture."""

    enabled: bool


@dataclass(frozen=True)
class SaveMap:
    """Saves a camera's marker map as a new board file in this folder. The result is `MapSaved`."""

    camera: int
    folder: Path


@dataclass(frozen=True)
class FollowFeed:
    """Gives the studio the feed's port, whenever a relay has started."""

    port: int


@dataclass(frozen=True)
class OfferView:
    """Gives the relay the studio's port for view connections, which it offers to the shims on air."""

    port: int


@dataclass(frozen=True)
class SetCastView:
    """Gives the relay the field of view of the camera on air, with which an Observer View cast is to draw."""

    tangents: tuple[float, float, float, float]


@dataclass(frozen=True)
class ShutDown:
    """Tells a child process to finish its work and end. `Parent` handles it."""


HeadsetCommand = SetLock | SetAccepted | Dismiss | SetHidden | SetNudges | SetAlignment | SendRpc
RelayCommand = HeadsetCommand | SetRecording | SetScene | OfferView | SetCastView
CameraCommand = SetDelay | Calibrate | LearnBackground | SaveMap
StudioCommand = (
    StartRecording
    | StopRecording
    | MarkSync
    | WantPreview
    | WantViewerFeed
    | SetProgramme
    | SetMatte
    | HideAnchor
    | SetScene
    | FollowFeed
    | CameraCommand
)
Command = RelayCommand | StudioCommand
# These set state that a child loses in a crash, so the latest of each kind is sent again to every new child.
StandingCommand = SetNudges | SetRecording | FollowFeed | OfferView | SetCastView
