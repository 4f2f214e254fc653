"""What the studio needs of a camera, and the kind of camera that the laptop reads by itself."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Protocol

from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import Picture, Sound
from nreal_observer.devices.cameras.capture import Capture, open_camera


class Source(Protocol):
    name: str
    rate: Fraction
    is_live: bool
    has_sound: bool
    dropped: int
    lost_because: str | None
    max_lateness_ns: int  # a picture may still come this long after it was taken

    def start(self) -> None: ...

    def next(self, timeout_s: float) -> Picture | None:
        """None if no picture came in time. Raises EOFError after a file's last."""

    def take_sounds(self) -> list[Sound]: ...

    def keep_stream(self, take: Path | None) -> None:
        """Told when a recording starts, and with None when it ends."""

    def close(self) -> None: ...


class LocalSource(Capture):
    """A webcam, a file or a stream."""

    has_sound = False
    max_lateness_ns = 3 * SECOND

    def __init__(self, spec: str, webcam_size: tuple[int, int] | None, warn: Callable[[str], None]) -> None:
        super().__init__(partial(open_camera, spec, webcam_size, warn))

    def take_sounds(self) -> list[Sound]:
        return []

    def keep_stream(self, take: Path | None) -> None:
        """Only a phone's stream is kept."""
