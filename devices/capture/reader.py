"""Reads a camera on a thread of its own, so that capture times do not depend on how busy the consumer is."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.devices.capture.file_camera import FileCamera
from nreal_observer.devices.capture.stream import StreamCamera
from nreal_observer.devices.capture.webcam import Webcam
from nreal_observer.devices.media.frames import (
    MAX_SOUNDS,
    Camera,
    CameraFrame,
    CameraLostError,
    Sound,
    SoundSource,
    drained,
)

QUEUE_FRAMES, QUEUE_BYTES = 15, 64_000_000  # ten frames at 1080p, and never fewer than two
RETRY_S = 1.0

logger = logging.getLogger(__name__)


def open_camera(
    spec: str, webcam_size: tuple[int, int] | None = None, warn: Callable[[str], None] = print, from_ns: int = 0
) -> Camera:
    """Opens a webcam's index, a stream's URL or a file's path."""
    if spec.isascii() and spec.isdigit() and len(spec) < 5:
        return Webcam(int(spec), webcam_size)
    return StreamCamera(spec) if "://" in spec else FileCamera(Path(spec), warn, from_ns)


class Capture:
    """Reads a camera's frames and sound into bounded queues, and opens the camera again if it is lost.

    When the frame queue is full, a file waits, and a live camera drops its oldest frame.
    """

    def __init__(self, open_device: Callable[[], Camera]) -> None:
        self._open = open_device
        self._camera = open_device()
        self.name, self.rate, self.is_live = self._camera.name, self._camera.rate, self._camera.is_live
        self.has_sound = isinstance(self._camera, SoundSource) and self._camera.has_sound
        self.is_stereo = self.has_sound and isinstance(self._camera, SoundSource) and self._camera.is_stereo
        self.dropped = 0
        self.lost_because: str | None = None
        self._frames: deque[CameraFrame] = deque()
        self._sounds: deque[Sound] = deque(maxlen=MAX_SOUNDS)
        self._changed = threading.Condition()
        self._on_frame: Callable[[CameraFrame], None] | None = None
        self._has_ended = False
        self._failure: Exception | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="capture", daemon=True)
        logger.info("The camera %s is open, at %.2f fps", self.name, self.rate)

    @property
    def waiting(self) -> int:
        """The number of frames in the queue."""
        return len(self._frames)

    def start(self, on_frame: Callable[[CameraFrame], None] | None = None) -> None:
        """Starts the thread, on which `on_frame` gets every frame. With it, a file drops frames and does not wait."""
        self._on_frame = on_frame
        self._thread.start()

    def next(self, timeout_s: float) -> CameraFrame | None:
        """Returns the oldest frame, or None if none came in time.

        Once the queue is empty, it raises EOFError at the end of a file, or the exception that ended the thread.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._frames or self._has_ended, timeout_s)
            if self._frames:
                self._changed.notify_all()
                return self._frames.popleft()
            if self._has_ended:
                raise self._failure or EOFError
        return None

    def drain_sounds(self) -> list[Sound]:
        """Removes and returns the queued sound, on the frames' clock. It is queued no later than its frame."""
        return drained(self._sounds)

    def close(self) -> None:
        with self._changed:
            self._stopping.set()
            self._changed.notify_all()
        if self._thread.ident is None:
            self._camera.close()
        else:
            self._thread.join(timeout=1)  # a thread that is stuck in a read ends with the process

    def _run(self) -> None:
        try:
            try:
                self._read_until_stopped()
            finally:
                self._camera.close()
        except Exception as error:
            logger.error(
                "Reading the camera %s failed: %s", self.name, error, exc_info=not isinstance(error, UserError)
            )
            self._failure = error
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def _read_until_stopped(self) -> None:
        while not self._stopping.is_set():
            try:
                frame = self._camera.read()
            except CameraLostError as error:
                if not self.is_live:
                    raise UserError(f"{self.name}: broke off before its end ({error}).") from None
                if self.lost_because is None:
                    logger.warning("The camera %s was lost: %s", self.name, error)
                self.lost_because = str(error)
                self._reopen()
                continue
            if self.has_sound and isinstance(self._camera, SoundSource):
                self._sounds.extend(self._camera.drain_sounds())
            if frame is None:
                return
            if self.lost_because is not None:
                logger.info("The camera %s is back", self.name)
            self.lost_because = None
            self._put(frame)

    def _put(self, frame: CameraFrame) -> None:
        capacity = max(min(QUEUE_FRAMES, QUEUE_BYTES // (3 * frame.size[0] * frame.size[1])), 2)
        may_drop = self.is_live or self._on_frame is not None
        if self._on_frame:
            self._on_frame(frame)
        with self._changed:
            if not may_drop:
                self._changed.wait_for(lambda: len(self._frames) < capacity or self._stopping.is_set())
            while may_drop and len(self._frames) >= capacity:
                self._frames.popleft()
                self.dropped += 1
            self._frames.append(frame)
            self._changed.notify_all()

    def _reopen(self) -> None:
        self._camera.close()
        while not self._stopping.wait(RETRY_S):
            with suppress(UserError):
                self._camera = self._open()
                return
