"""What one run of the service was asked to do."""

from dataclasses import dataclass, field
from ipaddress import IPv4Network
from pathlib import Path

from nreal_observer.bridge.nudges import Nudge
from nreal_observer.bridge.orders import StartRecording
from nreal_observer.bridge.scene import Scene
from nreal_observer.devices.network import ANY_ADDRESS, LOOPBACK

PHONE, NO_CAMERA = "phone", "none"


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
