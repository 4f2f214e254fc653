"""What the studio needs of a camera, and the kind of camera that the laptop reads by itself."""

import time
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from nreal_observer.bridge.settings import WEARERS_VIEW
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.calibration.encoder_crop import NO_CROP, EncoderCrop
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import USUAL_RATE, Camera, Picture, Sound
from nreal_observer.devices.cameras.capture import Capture, open_camera
from nreal_observer.devices.phone.decodability import Undecodable

# How many pictures of a live camera may wait before one is stored but not composed.
WAITING_WHILE_WATCHING, WAITING_WHILE_RECORDING = 1, 4
DRAW_WITHIN_NS = SECOND
BLANK_SIZE = (1280, 720)


class FrameArrival(NamedTuple):
    """A frame as it comes from its camera, before anything is tracked or drawn."""

    t_ns: int  # the camera's own stamp
    size: tuple[int, int]  # upright
    rate: Fraction
    view: str
    due_ns: int | None  # the time by which it should have been drawn; None if the camera waits for the drawing
    store: Callable[[TakeWriter], None]  # call it before the arrival's handler returns


class Source(Protocol):
    name: str
    rate: Fraction
    is_live: bool  # false for a file that waits for the drawing
    is_recording: bool
    max_lateness_ns: int  # a picture may still come this long after it was taken
    buffer_ns: int  # the camera keeps this much of what it films while it cannot send
    view: str  # names the lens and zoom of its last picture; empty if they are not worth remembering
    crop: EncoderCrop  # what a phone's encoder cut from its last picture
    position_ns: int  # in a file

    @property
    def has_sound(self) -> bool: ...

    @property
    def dropped(self) -> int: ...

    @property
    def lost_because(self) -> str | None: ...

    @property
    def undecodable(self) -> Undecodable | None: ...

    @property
    def waiting(self) -> int:
        """How many frames wait to be drawn."""

    def start(self, on_arrival: Callable[[FrameArrival], None]) -> None:
        """A live camera calls `on_arrival` on a thread of its own, for every frame, however slow the drawing is."""

    def next(self, timeout_s: float) -> Picture | None:
        """The next picture to draw, or None if none came in time. Raises EOFError after a file's last."""

    def should_draw(self, picture: Picture) -> bool:
        """Call it when a picture's turn has come. It is false if the drawing is too far behind."""

    def take_sounds(self) -> list[Sound]: ...

    def may_have_backlog(self, now_ns: int) -> bool:
        """Whether the camera may hold frames that it has not sent yet."""

    def has_sound_backlog(self, now_ns: int) -> bool:
        """Whether the camera has said that it holds sound that it has not sent yet."""

    def close(self) -> None: ...


class LocalSource:
    """A webcam, a file or a stream."""

    max_lateness_ns = 3 * SECOND
    buffer_ns = 0
    crop = NO_CROP
    undecodable = None

    def __init__(
        self,
        spec: str,
        camera: int,
        size: tuple[int, int] | None,
        from_ns: int,
        warn: Callable[[str], None],
    ) -> None:
        def opener() -> Camera:
            return BlankCamera() if spec == WEARERS_VIEW else open_camera(spec, size, warn, from_ns)

        self._capture = capture = Capture(opener)
        self.name, self.rate, self.is_live = capture.name, capture.rate, capture.is_live
        self.is_recording = False
        self.view = self.name if self.is_live and spec != WEARERS_VIEW else ""
        self.position_ns = from_ns
        self._number = camera
        self._path = None if self.is_live or "://" in spec else Path(spec)
        self._zero_ns: int | None = None  # when a file's first picture was, or would have been
        self._skipped = 0
        self._on_arrival: Callable[[FrameArrival], None] = lambda _: None

    @property
    def has_sound(self) -> bool:
        return self._capture.has_sound

    @property
    def is_stereo(self) -> bool:
        return self._capture.is_stereo

    @property
    def waiting(self) -> int:
        return self._capture.waiting

    @property
    def dropped(self) -> int:
        return self._capture.dropped + self._skipped

    @property
    def lost_because(self) -> str | None:
        return self._capture.lost_because

    def keep_pace_with_live_cameras(self) -> None:
        """Makes a file play on however slow the drawing is. Call it before `start`."""
        self.is_live = True

    def start(self, on_arrival: Callable[[FrameArrival], None]) -> None:
        self._on_arrival = on_arrival
        self._capture.start(self._arrive if self.is_live else None)

    def next(self, timeout_s: float) -> Picture | None:
        return self._capture.next(timeout_s)

    def should_draw(self, picture: Picture) -> bool:
        if not self.is_live:
            self._arrive(picture)
            return True
        is_behind = self.waiting > (WAITING_WHILE_RECORDING if self.is_recording else WAITING_WHILE_WATCHING)
        self._skipped += is_behind
        return not is_behind

    def take_sounds(self) -> list[Sound]:
        return self._capture.take_sounds()

    def may_have_backlog(self, now_ns: int) -> bool:
        return False

    def has_sound_backlog(self, now_ns: int) -> bool:
        return False

    def close(self) -> None:
        self._capture.close()

    def _arrive(self, picture: Picture) -> None:
        if self._path:
            self._zero_ns = picture.t_ns - self.position_ns if self._zero_ns is None else self._zero_ns
            self.position_ns = picture.t_ns - self._zero_ns
        size = (picture.rgb.shape[1], picture.rgb.shape[0])
        due_ns = time.perf_counter_ns() + DRAW_WITHIN_NS if self.is_live else None
        self._on_arrival(FrameArrival(picture.t_ns, size, self.rate, self.view, due_ns, partial(self._store, picture)))

    def _store(self, picture: Picture, take: TakeWriter) -> None:
        file = (self._path, self._zero_ns) if self._path and self._zero_ns is not None else None
        take.add_picture(self._number, picture, self.rate, file)


class BlankCamera:
    """Gives black frames that clock the wearer's view when there is no real camera."""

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
