"""What one run of the service was asked to do."""

from dataclasses import dataclass, field
from ipaddress import IPv4Network
from pathlib import Path

from nreal_observer.bridge.nudges import Nudge
from nreal_observer.bridge.orders import StartRecording
from nreal_observer.bridge.relay.memory import RelayMemory
from nreal_observer.bridge.scene import Scene
from nreal_observer.devices.network import ANY_ADDRESS, LOOPBACK

PHONE, NO_CAMERA, WEARERS_VIEW = "phone", "none", "wearer"
MAX_CAMERAS = 8
MAX_DELAY_MS = 2000


@dataclass(frozen=True)
class Addresses:
    """Port 0 means any free port."""

    bind: str = ANY_ADDRESS
    sharing_port: int = 1024
    discovery_port: int = 1989
    web_port: int = 8443
    bus_port: int = 5570
    local_port: int = 8470

    @staticmethod
    def any_free() -> "Addresses":
        return Addresses(LOOPBACK, 0, 0, 0, 0, 0)


@dataclass(frozen=True)
class CameraChoice:
    source: str
    lens: str | None = None
    delay_ns: int | None = None  # None for the one that was measured last, if any


@dataclass(frozen=True)
class Settings:
    camera: str
    addresses: Addresses = field(default_factory=Addresses)
    scene: Scene = field(default_factory=Scene)
    lens: str | None = None
    board: Path | None = None
    record: StartRecording | None = None
    duration_s: float | None = None
    wait_for_headset: bool = False
    microphone: str | None = None
    allowed: tuple[IPv4Network, ...] = ()
    nudges: dict[str, Nudge] = field(default_factory=dict)
    more_cameras: tuple[CameraChoice, ...] = ()
    delay_ns: int | None = None
    starts_on_wearer: bool = False
    inset: bool = False
    quality: str | None = None  # None follows what the laptop can do
    streams: tuple[str, ...] = ()
    stream_bit_rate: int | None = None  # of the video, in bit/s; None follows its size and rate
    virtual_camera_device: str | None = None  # None takes the first that is free
    logo: Path | None = None
    logo_corner: str = "bottom-right"
    relay_memory: RelayMemory = field(default_factory=RelayMemory)

    @property
    def cameras(self) -> tuple[CameraChoice, ...]:
        first = CameraChoice(self.camera, self.lens, self.delay_ns)
        return () if self.camera == NO_CAMERA else (first, *self.more_cameras)

    @property
    def has_real_camera(self) -> bool:
        return self.camera not in (NO_CAMERA, WEARERS_VIEW)

    @property
    def phones(self) -> list[int]:
        """The numbers of the cameras that are phones."""
        return [number for number, camera in enumerate(self.cameras, 1) if camera.source == PHONE]
