"""A camera that other programs on this machine can choose, through pyvirtualcam."""

import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import closing
from fractions import Fraction
from typing import Any

from nreal_observer.bridge.outputs.live.programme import stream_size
from nreal_observer.bridge.outputs.live.targets import VIRTUAL_CAMERA, OutputStatus, State
from nreal_observer.bridge.outputs.yuv import fitted
from nreal_observer.calibration.errors import printable
from nreal_observer.devices.cameras.camera import Picture

RETRY_S = 2.0
ADVICE = (
    "Install v4l2loopback and run: sudo modprobe v4l2loopback exclusive_caps=1"
    if sys.platform == "linux"
    else "Install OBS Studio, start its virtual camera once, and stop it again."
)


class VirtualCamera:
    """The first picture sets its size. If the driver is slow, only the newest picture is kept."""

    def __init__(self, rate: Fraction, warn: Callable[[str], None], device: str | None = None) -> None:
        self._options: dict[str, Any] = {"device": device} if device else {}
        self._rate = rate
        self._warn = warn
        self._state: State = "waiting"
        self._reason = ""
        self._dropped = 0
        self._newest: deque[Picture] = deque(maxlen=1)
        self._shown = threading.Event()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def status(self) -> OutputStatus:
        return OutputStatus(VIRTUAL_CAMERA, self._state, self._dropped, self._reason)

    def show(self, picture: Picture) -> None:
        self._dropped += len(self._newest)
        self._newest.append(picture)
        self._shown.set()
        if self._thread is None:
            self._state = "connecting"
            self._thread = threading.Thread(
                target=self._run, args=stream_size(picture), name=VIRTUAL_CAMERA, daemon=True
            )
            self._thread.start()

    def stop(self, by: float) -> None:
        self._stopping.set()
        self._shown.set()

    def join(self, timeout_s: float) -> None:
        if self._thread:
            self._thread.join(timeout_s)
        self._state = "stopped"

    def _run(self, width: int, height: int) -> None:
        while not self._stopping.is_set():
            try:
                self._send(width, height)
            except Exception as error:  # each system's driver raises its own
                self._reason = printable(" ".join(str(error).split()), 120)
                if self._state != "reconnecting":
                    advice = f"Check --virtual-camera-device. {ADVICE}" if self._options else ADVICE
                    self._warn(f"The virtual camera does not work ({self._reason}). It will keep trying. {advice}")
                self._state = "reconnecting"
                self._stopping.wait(RETRY_S)

    def _send(self, width: int, height: int) -> None:
        import pyvirtualcam

        with closing(pyvirtualcam.Camera(width, height, float(self._rate), **self._options)) as camera:
            while self._shown.wait() and not self._stopping.is_set():
                self._shown.clear()
                if self._newest:
                    camera.send(fitted(self._newest.pop().rgb, (width, height)))
                    self._state, self._reason = "live", ""
                if self._stopping.is_set():  # its signal may have been cleared just now
                    return
