"""What the relay and the studio tell the main process."""

from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path

STATUS_EVERY_S = 0.25


@dataclass(frozen=True)
class RelayReady:
    sharing_port: int
    discovery_port: int
    bus_port: int
    feed_port: int


@dataclass(frozen=True)
class StudioReady:
    pass


@dataclass(frozen=True)
class HeadsetStatus:
    name: str
    aligned: bool
    responding: bool
    objects: int


@dataclass(frozen=True)
class RelayStatus:
    headsets: tuple[HeadsetStatus, ...] = ()
    values_replaced: int = 0  # by newer ones, while waiting for their turn to a client
    feed_dropped: int = 0


@dataclass(frozen=True)
class StudioStatus:
    camera: str
    problem: str | None = None  # why no content is being drawn
    markers: int = 0
    error_px: float = 0.0
    fps: float = 0.0
    frames: int = 0
    located: int = 0
    dropped: int = 0
    recorded_s: float | None = None


@dataclass(frozen=True)
class Notice:
    text: str
    is_warning: bool = True


@dataclass(frozen=True)
class Recorded:
    path: Path
    frames: int
    seconds: float
    repeated: int  # frames shown again to keep the rate constant


@dataclass(frozen=True)
class Failed:
    text: str


@dataclass(frozen=True)
class Finished:
    """The file or the duration has run out."""


Report = RelayReady | StudioReady | RelayStatus | StudioStatus | Notice | Recorded | Failed | Finished


class SaidOnce:
    """Keeps a fault that comes with every frame from being reported with every frame."""

    def __init__(self, memory: int = 1000) -> None:
        self._memory = memory
        self._said: OrderedDict[str, None] = OrderedDict()

    def is_new(self, text: str) -> bool:
        if text in self._said:
            return False
        self._said[text] = None
        if len(self._said) > self._memory:
            self._said.popitem(last=False)
        return True
