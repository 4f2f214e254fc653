"""What the studio needs of a camera, and the kind of camera that the laptop reads by itself."""

import time
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Protocol

import numpy as np

from nreal_observer.bridge.settings import WEARERS_VIEW
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import USUAL_RATE, Camera, Picture, Sound
from nreal_observer.devices.cameras.capture import Capture, open_camera

# How many pictures of a live camera may wait before one is kept for the take but not composed.
WAITING_WHILE_WATCHING, WAITING_WHILE_RECORDING = 1, 4
BLANK_SIZE = (1280, 720)


class Source(Protocol):
    name: str
    rate: Fraction
    is_live: bool
    dropped: int
    lost_because: str | None
    max_lateness_ns: int  # a picture may still come this long after it was taken
    view: str  # names the lens and zoom of its last picture; empty if they are not worth remembering
    position_ns: int  # in a file
    keeps_own_sound: bool

    @property
    def has_sound(self) -> bool: ...

    @property
    def waiting(self) -> int: ...

    def start(self) -> None: ...

    def next(self, timeout_s: float) -> Picture | None:
        """None if no picture came in time. Raises EOFError after a file's last."""

    def take_sounds(self) -> list[Sound]: ...

    def keep_in(self, take: TakeWriter | None) -> None:
        """Told when a take starts, and with None when it ends."""

    def keep(self, picture: Picture) -> None:
        """Given each picture of the take while it is still clean."""

    def passes_over(self) -> bool:
        """Whether the studio is so far behind that its last picture should not be composed."""

    def close(self) -> None: ...


class LocalSource(Capture):
    """A webcam, a file or a stream."""

    max_lateness_ns = 3 * SECOND
    keeps_own_sound = False

    def __init__(
        self, spec: str, camera: int, size: tuple[int, int] | None, from_ns: int, warn: Callable[[str], None]
    ) -> None:
        def opener() -> Camera:
            return BlankCamera() if spec == WEARERS_VIEW else open_camera(spec, size, warn, from_ns)

        super().__init__(opener)
        self.view = self.name if self.is_live and spec != WEARERS_VIEW else ""
        self.position_ns = from_ns
        self._number = camera
        self._path = None if self.is_live or "://" in spec else Path(spec)
        self._zero_ns: int | None = None  # when a file's first picture was, or would have been
        self._take: TakeWriter | None = None

    def next(self, timeout_s: float) -> Picture | None:
        picture = super().next(timeout_s)
        if picture and self._path:
            self._zero_ns = picture.t_ns - self.position_ns if self._zero_ns is None else self._zero_ns
            self.position_ns = picture.t_ns - self._zero_ns
        return picture

    def keep_in(self, take: TakeWriter | None) -> None:
        self._take = take

    def keep(self, picture: Picture) -> None:
        if self._take:
            file = (self._path, self._zero_ns) if self._path and self._zero_ns is not None else None
            self._take.add_picture(self._number, picture, self.rate, file)

    def passes_over(self) -> bool:
        is_behind = self.is_live and self.waiting > (WAITING_WHILE_RECORDING if self._take else WAITING_WHILE_WATCHING)
        self.dropped += is_behind
        return is_behind


class BlankCamera:
    """Beats time for the wearer's view when there is no real camera."""

    name = "the wearer's view"
    rate = USUAL_RATE
    is_live = True

    def read(self) -> Picture:
        period_ns = round(SECOND / self.rate)
        t_ns = (time.perf_counter_ns() // period_ns + 1) * period_ns
        while (left_ns := t_ns - time.perf_counter_ns()) > 0:
            time.sleep(left_ns / SECOND)
        return Picture(np.zeros((*BLANK_SIZE[::-1], 3), np.uint8), t_ns)

    def close(self) -> None:
        pass
