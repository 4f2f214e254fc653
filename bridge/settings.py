"""What one run of the service was asked to do."""

from dataclasses import dataclass, field
from pathlib import Path

from nreal_observer.bridge.scene import Scene
from nreal_observer.devices.network import ANY_ADDRESS, LOOPBACK

NO_CAMERA = "none"


@dataclass(frozen=True)
class Addresses:
    """Port 0 means any free port."""

    bind: str = ANY_ADDRESS
    sharing_port: int = 1024
    discovery_port: int = 1989
    bus_port: int = 5570

    @staticmethod
    def any_free() -> "Addresses":
        return Addresses(LOOPBACK, 0, 0, 0)


@dataclass(frozen=True)
class Settings:
    camera: str
    addresses: Addresses = field(default_factory=Addresses)
    scene: Scene = field(default_factory=Scene)
    lens: str | None = None
    board: Path | None = None
    record: Path | None = None
    duration_s: float | None = None
    wait_for_headset: bool = False
