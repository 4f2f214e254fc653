"""Reads a camera on a thread of its own, so that capture times do not depend on how busy the reader is."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nreal_observer.calibration.errors import UserError
from nreal_observer.devices.cameras.camera import MAX_SOUNDS, Camera, CameraLostError, Hearing, Picture, Sound, drained
from nreal_observer.devices.cameras.file_camera import FileCamera
from nreal_observer.devices.cameras.stream import StreamCamera
from nreal_observer.devices.cameras.webcam import Webcam

QUEUE_FRAMES, QUEUE_BYTES = 15, 64_000_000  # ten pictures at 1080p, and never fewer than two
RETRY_S = 1.0


def open_camera(
    spec: str, webcam_size: tuple[int, int] | None = None, warn: Callable[[str], None] = print, from_ns: int = 0
) -> Camera:
    """Opens a webcam's index, a stream's URL or a file's path."""
    if spec.isascii() and spec.isdigit() and len(spec) < 5:
        return Webcam(int(spec), webcam_size)
    return StreamCamera(spec) if "://" in spec else FileCamera(Path(spec), warn, from_ns)


class Capture:
    """When the queue is full, a file waits and a live camera drops its oldest picture. A lost camera is reopened."""

    def __init__(self, opener: Callable[[], Camera]) -> None:
        self._opener = opener
        self._camera = opener()
        self.name, self.rate, self.is_live = self._camera.name, self._camera.rate, self._camera.is_live
        self.has_sound = isinstance(self._camera, Hearing) and self._camera.has_sound
        self.is_stereo = self.has_sound and isinstance(self._camera, Hearing) and self._camera.is_stereo
        self.dropped = 0
        self.lost_because: str | None = None
        self._pictures: deque[Picture] = deque()
        self._sounds: deque[Sound] = deque(maxlen=MAX_SOUNDS)
        self._changed = threading.Condition()
        self._on_picture: Callable[[Picture], None] | None = None
        self._ended = False
        self._failure: Exception | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="capture", daemon=True)

    @property
    def waiting(self) -> int:
        return len(self._pictures)

    def start(self, on_picture: Callable[[Picture], None] | None = None) -> None:
        """`on_picture` gets every picture on the capture thread. With it, a file drops pictures and does not wait."""
        self._on_picture = on_picture
        self._thread.start()

    def next(self, timeout_s: float) -> Picture | None:
        """None if no picture came in time. Raises EOFError after a file's last."""
        with self._changed:
            self._changed.wait_for(lambda: self._pictures or self._ended, timeout_s)
            if self._pictures:
                self._changed.notify_all()
                return self._pictures.popleft()
            if self._ended:
                raise self._failure or EOFError
        return None

    def take_sounds(self) -> list[Sound]:
        """On the pictures' clock. A picture's sound is here no later than the picture."""
        return drained(self._sounds)

    def close(self) -> None:
        with self._changed:
            self._stopping.set()
            self._changed.notify_all()
        if self._thread.ident is None:
            self._camera.close()
        else:
            self._thread.join(timeout=1)  # one stuck in a read ends with the process

    def _run(self) -> None:
        try:
            while not self._stopping.is_set():
                try:
                    picture = self._camera.read()
                except CameraLostError as error:
                    if not self.is_live:
                        raise UserError(f"{self.name}: broke off before its end ({error}).") from None
                    self.lost_because = str(error)
                    self._reopen()
                    continue
                if self.has_sound and isinstance(self._camera, Hearing):
                    self._sounds.extend(self._camera.take_sounds())
                if picture is None:
                    return
                self.lost_because = None
                self._put(picture)
        except Exception as error:
            self._failure = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()
            self._camera.close()

    def _put(self, picture: Picture) -> None:
        room = max(min(QUEUE_FRAMES, QUEUE_BYTES // picture.rgb.nbytes), 2)
        drops = self.is_live or self._on_picture is not None
        if self._on_picture:
            self._on_picture(picture)
        with self._changed:
            if not drops:
                self._changed.wait_for(lambda: len(self._pictures) < room or self._stopping.is_set())
            while drops and len(self._pictures) >= room:
                self._pictures.popleft()
                self.dropped += 1
            self._pictures.append(picture)
            self._changed.notify_all()

    def _reopen(self) -> None:
        self._camera.close()
        while not self._stopping.wait(RETRY_S):
            with suppress(UserError):
                self._camera = self._opener()
                return
