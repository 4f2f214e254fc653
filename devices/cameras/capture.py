"""Reads a camera on a thread of its own, so that capture times do not depend on how busy the reader is."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nreal_observer.calibration.errors import UserError
from nreal_observer.devices.cameras.camera import Camera, CameraLostError, Picture
from nreal_observer.devices.cameras.stream import StreamCamera
from nreal_observer.devices.cameras.video_file import FileCamera
from nreal_observer.devices.cameras.webcam import Webcam

QUEUE_FRAMES = 15
RETRY_S = 1.0


def open_camera(spec: str, webcam_size: tuple[int, int] | None = None, warn: Callable[[str], None] = print) -> Camera:
    """Opens a webcam's index, a stream's URL or a file's path."""
    if spec.isascii() and spec.isdigit() and len(spec) < 5:
        return Webcam(int(spec), webcam_size)
    return StreamCamera(spec) if "://" in spec else FileCamera(Path(spec), warn)


class Capture:
    """When the queue is full, a file waits and a live camera drops its oldest picture. A lost camera is reopened."""

    def __init__(self, opener: Callable[[], Camera]) -> None:
        self._opener = opener
        self._camera = opener()
        self.name, self.rate, self.is_live = self._camera.name, self._camera.rate, self._camera.is_live
        self.dropped = 0
        self.lost_because: str | None = None
        self._pictures: queue.Queue[Picture] = queue.Queue(QUEUE_FRAMES)
        self._failure: Exception | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="capture", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def next(self, timeout_s: float) -> Picture | None:
        """None if no picture came in time. Raises EOFError after a file's last."""
        ended = not self._thread.is_alive()
        with suppress(queue.Empty):
            return self._pictures.get(timeout=0 if ended else timeout_s)
        if ended:
            raise self._failure or EOFError
        return None

    def close(self) -> None:
        self._stopping.set()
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
                if picture is None:
                    return
                self.lost_because = None
                self._put(picture)
        except Exception as error:
            self._failure = error
        finally:
            self._camera.close()

    def _put(self, picture: Picture) -> None:
        if self.is_live and self._pictures.full():
            with suppress(queue.Empty):
                self._pictures.get_nowait()
                self.dropped += 1
        while not self._stopping.is_set():
            with suppress(queue.Full):
                self._pictures.put(picture, timeout=0.1)
                return

    def _reopen(self) -> None:
        self._camera.close()
        while not self._stopping.wait(RETRY_S):
            with suppress(UserError):
                self._camera = self._opener()
                return
