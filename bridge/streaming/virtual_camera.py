"""Shows the programme as a camera that other programs on this machine can choose, through pyvirtualcam."""

import logging
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import closing
from fractions import Fraction
from typing import Any

from nreal_observer.bridge.encoding.yuv import fitted
from nreal_observer.bridge.streaming.stream_encoder import stream_size
from nreal_observer.bridge.streaming.targets import VIRTUAL_CAMERA, OutputState, OutputStatus
from nreal_observer.calibration.base.errors import internal_error, printable
from nreal_observer.devices.media.frames import CameraFrame

RETRY_S = 2.0
ADVICE = (
    "Install v4l2loopback and run: sudo modprobe v4l2loopback exclusive_caps=1"
    if sys.platform == "linux"
    else "Install OBS Studio, start its virtual camera once, and stop it again."
)
DRIVER_ERRORS = (RuntimeError, OSError, ImportError)  # pyvirtualcam turns its drivers' errors into the first

logger = logging.getLogger(__name__)


class VirtualCamera:
    """The live output to a virtual camera, whose size is that of the first frame.

    If the driver is slow, only the newest frame is kept. If it fails, the camera is opened again.
    """

    def __init__(self, rate: Fraction, warn: Callable[[str], None], device: str | None = None) -> None:
        self._options: dict[str, Any] = {"device": device} if device else {}
        self._rate = rate
        self._warn = warn
        self._state: OutputState = "waiting"
        self._reason = ""
        self._dropped = 0
        self._newest: deque[CameraFrame] = deque(maxlen=1)
        self._has_frame = threading.Event()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def status(self) -> OutputStatus:
        return OutputStatus(VIRTUAL_CAMERA, self._state, self._dropped, self._reason)

    def show(self, frame: CameraFrame) -> None:
        self._dropped += len(self._newest)
        self._newest.append(frame)
        self._has_frame.set()
        if self._thread is None:
            self._state = "connecting"
            self._thread = threading.Thread(target=self._run, args=stream_size(frame), name=VIRTUAL_CAMERA, daemon=True)
            self._thread.start()

    def stop(self, deadline: float) -> None:
        self._stopping.set()
        self._has_frame.set()

    def join(self, timeout_s: float) -> None:
        if self._thread:
            self._thread.join(timeout_s)
        self._state = "stopped"

    def _run(self, width: int, height: int) -> None:
        while not self._stopping.is_set():
            try:
                self._send(width, height)
            except Exception as error:
                self._reason = printable(" ".join(str(error).split()), 120)
                if self._state != "reconnecting":
                    logger.exception("The virtual camera failed")
                    self._warn(self._warning_for(error))
                self._state = "reconnecting"
                self._stopping.wait(RETRY_S)

    def _warning_for(self, error: Exception) -> str:
        if not isinstance(error, DRIVER_ERRORS):
            return f"{internal_error('The virtual camera', error)} It will keep trying."
        advice = f"Check --virtual-camera-device. {ADVICE}" if self._options else ADVICE
        return f"The virtual camera does not work ({self._reason}). It will keep trying. {advice}"

    def _send(self, width: int, height: int) -> None:
        import pyvirtualcam

        with closing(pyvirtualcam.Camera(width, height, float(self._rate), **self._options)) as camera:
            logger.info("The virtual camera is open, at %dx%d", width, height)
            while self._has_frame.wait() and not self._stopping.is_set():
                self._has_frame.clear()
                if self._newest:
                    camera.send(fitted(self._newest.pop().rgb, (width, height)))
                    self._state, self._reason = "live", ""
                if self._stopping.is_set():  # `stop` sets `_has_frame` too, which may have been cleared just now
                    return
