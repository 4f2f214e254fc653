"""What the relay and the studio tell the main process."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nreal_observer.bridge.nudges import Nudge
from nreal_observer.bridge.outputs.live.targets import OutputStatus
from nreal_observer.bridge.relay.memory import RelayMemory
from nreal_observer.calibration.pose import Pose
from nreal_observer.devices.phone.decodability import Undecodable
from nreal_observer.devices.recent import Recent
from nreal_observer.devices.sharing.values import Value

STATUS_EVERY_S = 0.25

LinkState = Literal["ok", "delayed", "not responding"]
AlignmentBasis = Literal["sighting", "measurement", "scene", "nudges"]
ALIGNMENT_BASES: dict[AlignmentBasis, str] = {
    "sighting": "a sighting of the anchor",
    "measurement": "the camera's measurement",
    "scene": "the scene file",
    "nudges": "nudges only",
}


@dataclass(frozen=True)
class RelayReady:
    sharing_port: int
    discovery_port: int
    bus_port: int
    feed_port: int


@dataclass(frozen=True)
class StudioReady:
    markers: list[list[list[float]]]  # the anchor's, by their corners
    wanted_sizes: list[tuple[int, int] | None]  # each camera's lens file's


@dataclass(frozen=True)
class ShimStatus:
    needs_sighting: bool = False
    tracking_lost: bool = False
    spread_cm: float | None = None
    spread_degrees: float | None = None
    sightings: int = 0
    notes: Sequence[str] = ()  # what it cannot send


@dataclass(frozen=True)
class HeadsetStatus:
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


@dataclass(frozen=True)
class WaitingHeadset:
    """A headset that is connected, but not on air."""

    name: str
    address: str
    shim: bool
    objects: int
    removed: bool  # the user has decided against it, so nobody is asked again


@dataclass(frozen=True)
class KeyMismatch:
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
class RpcCall:
    name: str
    seconds_ago: float


@dataclass(frozen=True)
class ObjectStatus:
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
class Knock:
    """An address that has looked for us, or was turned away, and is not connected."""

    address: str
    refusal: str | None


@dataclass(frozen=True)
class RelayStatus:
    headsets: tuple[HeadsetStatus, ...] = ()
    objects: tuple[ObjectStatus, ...] = ()
    knocks: tuple[Knock, ...] = ()
    locked: bool = False
    values_replaced: int = 0  # by newer ones, while waiting for their turn to a client
    feed_dropped: int = 0
    waiting: tuple[WaitingHeadset, ...] = ()
    key_mismatches: tuple[KeyMismatch, ...] = ()


@dataclass(frozen=True)
class RecordingStatus:
    path: Path
    seconds: float
    finishing: bool
    minutes_left: float | None = None  # on the disk
    take: Path | None = None


@dataclass(frozen=True)
class MeasuredAlignment:
    headset: str
    world: int
    anchor_from_world: Pose
    error_cm: float | None  # of the alignment in use; None if there was none
    error_degrees: float | None = None
    error_px: float | None = None


@dataclass(frozen=True)
class CalibrationStatus:
    kind: Literal["lens", "delay"]
    state: Literal["collecting", "solving", "done", "failed"]
    text: str
    share: float = 0.0
    coverage: Sequence[Sequence[float]] = ()  # of the picture, in rows, from 0 to 1


@dataclass(frozen=True)
class CameraStatus:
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
    lens: str = "assumed"  # where it came from
    delay_ms: float = 0.0
    delay_error_ms: float | None = None  # None until it has been measured
    alignment: MeasuredAlignment | None = None
    calibration: CalibrationStatus | None = None
    matte: str = ""
    matte_hint: str = ""
    fps: float = 0.0
    latency_ms: float | None = None  # from a picture's stamp to its composite, less the wait for poses
    frames: int = 0
    located: int = 0
    dropped: int = 0
    position_ns: int = 0  # in a file
    undecodable: Undecodable | None = None  # a phone's stream, for which its page should try another codec


@dataclass(frozen=True)
class StudioStatus:
    """Also what a studio that starts after a crash goes on from."""

    cameras: tuple[CameraStatus, ...] = ()
    programme: int = 1
    inset: bool = False
    matte: bool = True
    quality: str = ""
    is_quality_lowered: bool = False
    outputs: tuple[OutputStatus, ...] = ()
    recording: RecordingStatus | None = None
    began_ns: int | None = None

    @property
    def on_air(self) -> CameraStatus:
        """The wearer's view is drawn in step with the first camera."""
        return self.cameras[max(self.programme - 1, 0)] if self.cameras else CameraStatus(name="none")


@dataclass(frozen=True)
class Preview:
    name: str
    jpeg: bytes


@dataclass(frozen=True)
class MapSaved:
    path: Path
    markers: int
    failure: str | None = None


@dataclass(frozen=True)
class RecordingFailed:
    text: str


@dataclass(frozen=True)
class Notice:
    text: str
    is_warning: bool = True


@dataclass(frozen=True)
class Recorded:
    path: Path
    frames: int = 0
    seconds: float = 0.0
    # What keeping the rate constant took.
    repeated: int = 0
    skipped: int = 0
    missing_s: float = 0.0  # at the end, from a camera that had gone quiet
    take: Path | None = None


@dataclass(frozen=True)
class Failed:
    text: str


@dataclass(frozen=True)
class Finished:
    """The file or the duration has run out."""


Report = (
    RelayReady
    | StudioReady
    | RelayStatus
    | RelayMemory
    | HeadsetVerdict
    | StudioStatus
    | Preview
    | MapSaved
    | Notice
    | Recorded
    | RecordingFailed
    | Failed
    | Finished
)


class SaidOnce:
    """Keeps a fault that comes with every frame from being reported with every frame."""

    def __init__(self, memory: int = 1000) -> None:
        self._said: Recent[str, None] = Recent(memory)

    def is_new(self, text: str) -> bool:
        is_new = text not in self._said
        self._said[text] = None
        return is_new
