"""What one run of the service was asked to do."""

import secrets
from dataclasses import dataclass, field
from ipaddress import IPv4Network
from pathlib import Path

from nreal_observer.bridge.ipc.relay_memory import RelayMemory
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.storage.nudges import Nudge
from nreal_observer.bridge.take.claim import Replaceable
from nreal_observer.bridge.take.folder import USUAL_BYTES_PER_S
from nreal_observer.devices.cast import control as cast
from nreal_observer.devices.network.addresses import ANY_ADDRESS, LOOPBACK

PHONE, NO_CAMERA, WEARERS_VIEW = "phone", "none", "wearer"
MAX_CAMERAS = 8
CAMERA_BYTES_PER_S, MJPEG_BYTES_PER_S = 1.5e6, 6e6  # in a take: a phone's 1080p H.264, and a webcam's own JPEGs


@dataclass(frozen=True)
class Addresses:
    """The address and the ports that the service listens on. Port 0 means any free port."""

    bind: str = ANY_ADDRESS
    sharing_port: int = 1024
    discovery_port: int = 1989
    web_port: int = 8443
    bus_port: int = 5570
    local_port: int = 8470
    view_port: int = 0
    cast_ports: tuple[int, ...] = (cast.CONTROL_PORT, cast.DISCOVERY_PORT, cast.VIDEO_PORT, cast.SOUND_PORT)

    @staticmethod
    def any_free() -> "Addresses":
        return Addresses(LOOPBACK, 0, 0, 0, 0, 0)


@dataclass(frozen=True)
class CameraChoice:
    """One --camera option, with its --lens and --delay."""

    source: str
    lens: str | None = None
    delay_ns: int | None = None  # None for the one that was measured last, if any
    device: str | None = None  # the phone that this camera was in the last run
    is_delay_remembered: bool = False  # `delay_ns` was typed in that run, and holds only for that device


@dataclass(frozen=True)
class RecordingPlan:
    """Where a recording is to be written, and which existing files it may replace."""

    path: Path
    take: Path
    replaces: Replaceable = field(default_factory=Replaceable)
    is_the_whole_job: bool = False  # as with --record, whose failure ends the service
    is_resumed: bool = False  # it continues a recording that a crash has cut short
    limit_ns: int | None = None  # where on the timeline it ends by itself


@dataclass(frozen=True)
class Settings:
    """The options of one run, which both child processes get when they start."""

    cameras: tuple[CameraChoice, ...] = ()
    addresses: Addresses = field(default_factory=Addresses)
    scene: Scene = field(default_factory=Scene)
    board: Path | None = None
    print_scale: float | None = None  # the anchor's true size over its intended size
    is_anchor_on_wall: bool | None = None  # None finds it out
    record: RecordingPlan | None = None
    duration_s: float | None = None
    wait_for_headset: bool = False
    microphone: str | None = None
    allowed: tuple[IPv4Network, ...] = ()
    nudges: dict[str, Nudge] = field(default_factory=dict)
    uses_app_view: bool = True  # or else every object is drawn as a mesh
    receives_cast: bool = False
    view_secret: bytes = field(default_factory=secrets.token_bytes, repr=False)  # it signs the tickets for app view
    starts_on_wearer: bool = False
    inset: bool = False
    matte: bool = True  # whether people hide the content behind them
    hides_anchor: bool = False
    quality: str | None = None  # None adapts it to the laptop's speed
    streams: tuple[str, ...] = ()
    stream_bit_rate: int | None = None  # of the video, in bit/s; None chooses it by the size and frame rate
    virtual_camera_device: str | None = None  # None for the first that is free
    logo: Path | None = None
    logo_corner: str = "bottom-right"
    relay_memory: RelayMemory = field(default_factory=RelayMemory)

    @property
    def has_real_camera(self) -> bool:
        return any(camera.source != WEARERS_VIEW for camera in self.cameras)

    @property
    def usual_bytes_per_s(self) -> float:
        """How fast a recording and its take fill the disk, before that has been measured."""
        sources = [camera.source for camera in self.cameras]
        extra_cameras, webcams = max(len(sources) - 1, 0), sum(map(str.isdigit, sources))
        return USUAL_BYTES_PER_S + extra_cameras * CAMERA_BYTES_PER_S + webcams * MJPEG_BYTES_PER_S

    @property
    def phones(self) -> list[int]:
        """The numbers of the cameras that are phones."""
        return [number for number, camera in enumerate(self.cameras, 1) if camera.source == PHONE]
