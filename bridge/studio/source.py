"""The studio's interface to a camera, and the cameras that the laptop reads itself: webcams, streams and files."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from nreal_observer.bridge.ipc.settings import WEARERS_VIEW
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.capture.reader import Capture, open_camera
from nreal_observer.devices.media.frames import USUAL_RATE, Camera, CameraFrame, Sound
from nreal_observer.devices.phone.decodability import Undecodable
from nreal_observer.devices.phone.packets import Ping

# If more frames of a live camera wait, the oldest is skipped. A take still gets it.
MAX_WAITING_WHILE_WATCHING, MAX_WAITING_WHILE_RECORDING = 1, 8
DRAW_WITHIN_NS = SECOND
BLANK_SIZE = (1280, 720)
PING_LASTS_NS, USUALLY_QUEUED = SECOND, 10  # the phone's page pings four times a second


class FrameArrival(NamedTuple):
    """A frame as it comes from its camera, before anything is tracked or drawn."""

    t_ns: int  # the camera's own stamp
    size: tuple[int, int]  # upright
    rate: Fraction
    view: str
    due_ns: int | None  # the time by which it should have been drawn; None if the camera waits for the drawing
    store: Callable[[TakeWriter], None]  # writes the frame to a take; valid only inside `on_arrival`


@dataclass
class InputProgress:
    """How far one camera's video or sound has arrived, whatever the drawing has done with it."""

    reached_ns: int | None = None  # the newest capture time, on the timeline
    began_at_ns: int = 0  # when the first frame or sound arrived
    advanced_at_ns: int = 0  # when `reached_ns` last moved forward

    def advance(self, t_ns: int, now_ns: int) -> None:
        if self.reached_ns is None or t_ns > self.reached_ns:
            self.reached_ns, self.advanced_at_ns = t_ns, now_ns
            self.began_at_ns = self.began_at_ns or now_ns

    def has_passed(self, t_ns: int) -> bool:
        return self.reached_ns is not None and self.reached_ns >= t_ns


class SendBuffer:
    """What is known of the buffer in which a phone keeps its frames and sound while the network is down."""

    capacity_ns = 60 * SECOND

    def __init__(self) -> None:
        self.has_left = False  # the page has closed, so nothing more will come
        self._ping: tuple[Ping, int] | None = None  # the last ping, and when it arrived

    @property
    def is_known(self) -> bool:
        """Whether any page has reported its buffer."""
        return self._ping is not None

    def on_ping(self, ping: Ping, now_ns: int) -> None:
        self._ping = (ping, now_ns)

    def may_hold_frames(self, now_ns: int) -> bool:
        """Returns whether frames may still be waiting on the phone. A silent phone may be in a Wi-Fi gap."""
        return not self.has_left and ((ping := self._recent_ping(now_ns)) is None or ping.queued > USUALLY_QUEUED)

    def holds_sound(self, now_ns: int) -> bool:
        """Returns whether the phone has just reported that it has sound to send."""
        return (ping := self._recent_ping(now_ns)) is not None and ping.queued > 0 and ping.microphone == "on"

    def _recent_ping(self, now_ns: int) -> Ping | None:
        last = self._ping
        return last[0] if last and now_ns - last[1] < PING_LASTS_NS else None


class Source(Protocol):
    """One camera as the studio sees it. Every frame goes to `on_arrival`, and those worth drawing also to `next`."""

    name: str
    rate: Fraction
    is_live: bool  # false for a file that waits for the drawing
    is_recording: bool
    has_sound: bool
    is_stereo: bool
    max_lateness_ns: int  # a frame may still arrive this long after it was captured
    position_ns: int  # how far a file has been played

    @property
    def send_buffer(self) -> SendBuffer | None:
        """The buffer on the camera's own side, which only a phone has."""

    @property
    def dropped(self) -> int: ...

    @property
    def lost_because(self) -> str | None: ...

    @property
    def undecodable(self) -> Undecodable | None: ...

    @property
    def waiting(self) -> int:
        """The number of frames that wait to be drawn."""

    def start(self, on_arrival: Callable[[FrameArrival], None]) -> None:
        """Starts reading. A live camera calls `on_arrival` on its own thread, and a file calls it from `next`."""

    def next(self, timeout_s: float) -> CameraFrame | None:
        """Returns the next frame to draw, or None if none came in time. Raises EOFError after a file's last frame.

        A live camera skips frames here while the drawing is behind.
        """

    def drain_sounds(self) -> list[Sound]:
        """Returns the sound that has arrived since the last call."""

    def close(self) -> None: ...


class LocalSource:
    """The `Source` for a webcam, a stream or a file."""

    max_lateness_ns = 3 * SECOND
    send_buffer = None
    undecodable = None

    def __init__(
        self, spec: str, camera: int, size: tuple[int, int] | None, from_ns: int, warn: Callable[[str], None]
    ) -> None:
        def opener() -> Camera:
            return BlankCamera() if spec == WEARERS_VIEW else open_camera(spec, size, warn, from_ns)

        self._capture = capture = Capture(opener)
        self.name, self.rate, self.is_live = capture.name, capture.rate, capture.is_live
        self.has_sound, self.is_stereo, self.is_recording = capture.has_sound, capture.is_stereo, False
        self._view = self.name if self.is_live and spec != WEARERS_VIEW else ""
        self.position_ns = from_ns
        self._number = camera
        self._path = None if self.is_live or "://" in spec else Path(spec)
        self._zero_ns: int | None = None  # when a file's first frame was, or would have been
        self._skipped = 0
        self._on_arrival: Callable[[FrameArrival], None] = lambda _: None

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
        self._capture.start(self._announce if self.is_live else None)

    def next(self, timeout_s: float) -> CameraFrame | None:
        frame = self._capture.next(timeout_s)
        if frame and not self.is_live:
            self._announce(frame)
        max_waiting = MAX_WAITING_WHILE_RECORDING if self.is_recording else MAX_WAITING_WHILE_WATCHING
        while frame and self.is_live and self.waiting > max_waiting:
            self._skipped += 1
            frame = self._capture.next(0)
        return frame and replace(frame, view=self._view)

    def drain_sounds(self) -> list[Sound]:
        return self._capture.drain_sounds()

    def close(self) -> None:
        self._capture.close()

    def _announce(self, frame: CameraFrame) -> None:
        if self._path:
            self._zero_ns = frame.t_ns - self.position_ns if self._zero_ns is None else self._zero_ns
            self.position_ns = frame.t_ns - self._zero_ns
        due_ns = time.perf_counter_ns() + DRAW_WITHIN_NS if self.is_live else None
        store = partial(self._store, frame)
        self._on_arrival(FrameArrival(frame.t_ns, frame.size, self.rate, view=self._view, due_ns=due_ns, store=store))

    def _store(self, frame: CameraFrame, take: TakeWriter) -> None:
        file = (self._path, self._zero_ns) if self._path and self._zero_ns is not None else None
        take.add_frame(self._number, frame, self.rate, file)


class BlankCamera:
    """Gives black frames that clock the wearer's view when there is no real camera."""

    name = "the wearer's view"
    rate = USUAL_RATE
    is_live = True

    def read(self) -> CameraFrame:
        period_ns = round(SECOND / self.rate)
        t_ns = (time.perf_counter_ns() // period_ns + 1) * period_ns
        while (left_ns := t_ns - time.perf_counter_ns()) > 0:
            time.sleep(left_ns / SECOND)
        return CameraFrame(np.zeros((*BLANK_SIZE[::-1], 3), np.uint8), t_ns)

    def close(self) -> None:
        pass
