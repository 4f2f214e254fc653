"""The events and replies that the relay and the studio send to the main process."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nreal_observer.bridge.encoding.result import Recorded
from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.ipc.relay_memory import RelayMemory
from nreal_observer.bridge.scene.model_summary import ModelSummary
from nreal_observer.bridge.storage.nudges import Nudge
from nreal_observer.bridge.streaming.fragments import FeedFragment
from nreal_observer.bridge.streaming.targets import OutputStatus
from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.phone.decodability import Undecodable
from nreal_observer.devices.sharing.values import Value

STATUS_EVERY_S = 0.25

LinkState = Literal["ok", "delayed", "not responding"]
WearBasis = Literal["sensor", "motion"]
AlignmentBasis = Literal["sighting", "measurement", "scene", "nudges"]
ALIGNMENT_BASES: dict[AlignmentBasis, str] = {
    "sighting": "a sighting of the anchor",
    "measurement": "the camera's measurement",
    "scene": "the scene file",
    "nudges": "nudges only",
}


@dataclass(frozen=True)
class RelayReady:
    """The relay has opened these ports."""

    sharing_port: int
    discovery_port: int
    bus_port: int
    feed_port: int
    cast_ports: tuple[int, ...] = ()  # for control and for discovery


@dataclass(frozen=True)
class StudioReady:
    """The studio has opened its cameras and outputs, and receives the feed."""

    markers: list[list[list[float]]]  # the corners of each of the anchor's markers
    wanted_sizes: list[tuple[int, int] | None]  # for each camera, the picture size of its lens file
    view_port: int | None = None
    cast_ports: tuple[int, ...] = ()  # for video and for sound


@dataclass(frozen=True)
class ShimStatus:
    """The part of a headset's status that only an app with the shim has."""

    needs_sighting: bool = False
    tracking_lost: bool = False
    spread_cm: float | None = None
    spread_degrees: float | None = None
    sightings: int = 0
    notes: Sequence[str] = ()  # about content that the shim cannot send
    sighting_problem: str | None = None  # why looking at the anchor picture would not help, and the fix


@dataclass(frozen=True)
class HeadsetStatus:
    """The state of a headset that is on air."""

    name: str
    aligned: bool
    link: LinkState
    objects: int
    ping_ms: float | None
    jitter_ms: float | None
    rate_hz: float
    shim: ShimStatus | None
    aligned_by: AlignmentBasis | None = None
    place_assumed_again: bool = False  # its stock app has restarted since the user last said where it is
    paired: bool = False
    world: int = 0
    measured: Pose | None = None  # the measured alignment that is in use
    nudge: Nudge | None = None
    is_worn: bool = False  # from its sensor, or else from its motion; False until either has shown a wearer
    worn_by: WearBasis | None = None  # None if the app sends no head, so that we cannot tell
    is_connected: bool = True  # False for a shim that has gone without a goodbye, and may return


@dataclass(frozen=True)
class WaitingHeadset:
    """A headset that is connected, but not on air."""

    name: str
    address: str
    shim: bool
    objects: int
    removed: bool  # the user has decided against it, so nobody is asked again


@dataclass(frozen=True)
class UnpairedApp:
    """An app whose shim has a pairing key that this laptop does not have."""

    name: str
    address: str

    @property
    def problem(self) -> str:
        return f"The pairing key of {self.name} at {self.address} does not match this laptop's"

    @property
    def advice(self) -> str:
        return (
            "If it is your app, copy PairingKey.cs from its NrealObserver folder to this laptop, "
            "and run 'nreal-observer pair PairingKey.cs'. It then connects by itself."
        )


@dataclass(frozen=True)
class HeadsetVerdict:
    """A headset was accepted or removed, which is to be saved for later runs."""

    name: str
    accepted: bool


@dataclass(frozen=True)
class RecordingRequested:
    """The app of a headset that is on air asks to start a take, or to stop the one that is running."""

    headset: str
    start: bool  # False to stop
    name: str | None = None  # the app's own text, which is not yet fit for a file's name
    seconds: float | None = None  # finite and positive


@dataclass(frozen=True)
class RpcCall:
    """A recent RPC to an object."""

    name: str
    seconds_ago: float


@dataclass(frozen=True)
class ObjectStatus:
    """The state of one of a headset's objects."""

    id: int
    key: str
    headset: str
    hidden: bool
    has_model: bool
    pose: Pose | None  # in the anchor frame
    fields: tuple[str, ...]
    values: list[Value]
    rpcs: list[RpcCall]  # the newest first


@dataclass(frozen=True)
class ConnectionAttempt:
    """An address that has sent a discovery request or was refused, and is not connected."""

    address: str
    refusal: str | None


@dataclass(frozen=True)
class RelayStatus:
    """The relay's state, which it sends regularly and before each reply."""

    headsets: tuple[HeadsetStatus, ...] = ()
    objects: tuple[ObjectStatus, ...] = ()
    attempts: tuple[ConnectionAttempt, ...] = ()
    locked: bool = False
    values_replaced: int = 0  # relayed values that a newer one replaced while they were queued for a client
    feed_dropped: int = 0
    waiting: tuple[WaitingHeadset, ...] = ()
    key_mismatches: tuple[UnpairedApp, ...] = ()


@dataclass(frozen=True)
class RecordingStatus:
    """The state of the recording that is running or being finished."""

    path: Path
    seconds: float
    finishing: bool
    minutes_left: float | None = None  # until the disk is full
    take: Path | None = None
    limit_ns: int | None = None  # as in its plan
    needs_sync_mark: bool = False  # the take has no camera, so a beep and a flash must mark it for a clip
    from_ns: int = 0  # where the take starts on the timeline
    until_ns: int | None = None  # where it ends, once that is known


@dataclass(frozen=True)
class MeasuredAlignment:
    """A headset's alignment as a camera has measured it, during a delay calibration."""

    headset: str
    world: int
    anchor_from_world: Pose
    error_cm: float | None  # of the alignment in use; None if there was none
    error_degrees: float | None = None
    error_px: float | None = None


@dataclass(frozen=True)
class CalibrationStatus:
    """The progress or the result of a camera's calibration."""

    kind: Literal["lens", "delay"]
    state: Literal["collecting", "solving", "done", "failed"]
    text: str
    share: float = 0.0
    coverage: Sequence[Sequence[float]] = ()  # of the picture, in rows, from 0 to 1


@dataclass(frozen=True)
class CameraStatus:
    """The state of one camera: its picture, its location, its lens and its frame counts."""

    number: int = 1
    name: str = ""
    has_picture: bool = False
    problem: str | None = None  # why no content is being drawn
    size: tuple[int, int] | None = None
    pose: Pose | None = None  # anchor_from_camera
    horizontal_fov: float | None = None
    basis: str | None = None
    markers: int = 0
    error_px: float = 0.0
    expected_px: float | None = None
    expected_cm: float | None = None
    lens: str = "assumed"  # where the lens parameters came from
    delay_ms: float = 0.0
    delay_error_ms: float | None = None  # None until it has been measured
    alignment: MeasuredAlignment | None = None
    calibration: CalibrationStatus | None = None
    matte: str = ""
    matte_hint: str = ""
    matte_problem: str = ""  # why the models that find people are not used
    matte_ms: float | None = None  # their thread's time for a picture
    people: int = 0  # who are outlined
    fps: float = 0.0
    latency_ms: float | None = None  # from a frame's timestamp to its composite, less the wait for poses and people
    frames: int = 0
    located: int = 0
    dropped: int = 0
    position_ns: int = 0  # how far a file has been played
    undecodable: Undecodable | None = None  # a phone's stream, for which its page should try another codec
    device: str | None = None  # the name of the webcam or the phone
    typed_delay_ms: float | None = None  # the delay that the user has set by hand


@dataclass(frozen=True)
class AppViewStatus:
    """The state of the pictures that one headset draws itself. The last three fields are what its shim reports."""

    headset: str
    kind: str  # "app view", "first-person cast" or "observer cast"
    is_shown: bool
    size: tuple[int, int] | None
    fps: int  # the pictures that were decoded in the last second
    dropped: int  # the pictures that the decoder had no time for
    transport: str | None  # "encoder", "jpeg" or "paused"
    app_frame_ms: float | None
    cost_ms: float | None


@dataclass(frozen=True)
class StudioStatus:
    """The studio's state, which it sends regularly and before each reply. A restarted studio goes on from it."""

    cameras: tuple[CameraStatus, ...] = ()
    programme: int = 1
    inset: bool = False
    matte: bool = True
    hides_anchor: bool = False
    quality: str = ""
    is_quality_lowered: bool = False
    outputs: tuple[OutputStatus, ...] = ()
    recording: RecordingStatus | None = None
    began_ns: int | None = None
    app_views: tuple[AppViewStatus, ...] = ()
    cast_view: tuple[float, float, float, float] | None = None  # the tangents of the camera on air, with --cast
    models: tuple[ModelSummary, ...] = ()
    headset: str | None = None  # whose content is on air; None for all
    is_camera_absent: bool = False  # the wearer's view is recorded, because there is no camera
    broken_models: tuple[tuple[str, str], ...] = ()  # an object's key, and why its model file cannot be read
    camera_after_take: int | None = None  # the one that goes on air again after a take without a camera

    @property
    def on_air(self) -> CameraStatus:
        """The camera on air. For the wearer's view it is the first camera, whose frames clock that view."""
        return self.cameras[max(self.programme - 1, 0)] if self.cameras else CameraStatus(name="none")


@dataclass(frozen=True)
class Preview:
    """The newest picture of a preview that was asked for with `WantPreview`."""

    name: str
    jpeg: bytes


@dataclass(frozen=True)
class MapSaved:
    """The result of `SaveMap`."""

    path: Path
    markers: int


@dataclass(frozen=True)
class RecordingFailed:
    """A recording has ended with an error, and the service goes on."""

    text: str


@dataclass(frozen=True)
class Notice:
    """A line of text for the user. The terminal shows it, and the dashboard too if it is a warning."""

    text: str
    is_warning: bool = True


@dataclass(frozen=True)
class Failed:
    """An error that ends the service."""

    text: str


@dataclass(frozen=True)
class Finished:
    """The studio's work is done: its files or the duration have run out, or it was asked to end."""


@dataclass(frozen=True)
class ChildEnded:
    """A child process has ended. The main process makes this event itself."""

    name: str
    exit_status: int | None


@dataclass(frozen=True)
class Reply:
    """A child's answer to the request with this id: either a result or a refusal."""

    id: int
    result: object = None
    refusal: RefusalError | None = None


Event = (
    RelayReady
    | StudioReady
    | RelayStatus
    | RelayMemory
    | HeadsetVerdict
    | RecordingRequested
    | StudioStatus
    | Preview
    | FeedFragment
    | Notice
    | Recorded
    | RecordingFailed
    | Failed
    | Finished
    | ChildEnded
)


class NoticeFilter:
    """Remembers recent notices, so that a fault that comes with every frame is reported only once."""

    def __init__(self, memory: int = 1000) -> None:
        self._seen: BoundedDict[str, None] = BoundedDict(memory)

    def is_new(self, text: str) -> bool:
        is_new = text not in self._seen
        self._seen[text] = None
        return is_new
