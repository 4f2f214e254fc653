"""Reads a webcam through OpenCV, which knows each system's capture interface."""

import re
import time
from contextlib import suppress

import cv2
import numpy as np

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.devices.capture.native_stderr import captured_on_macos
from nreal_observer.devices.media.frames import USUAL_RATE, CameraFrame, CameraLostError, plausible_rate

USUAL_SIZE = (1280, 720)
MJPEG, JPEG_START = cv2.VideoWriter.fourcc(*"MJPG"), b"\xff\xd8\xff"
DECODE_FLAGS = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
# FFmpeg, which reads the take, would turn the picture or change its range by these two segments. Live, OpenCV does not.
OBEYED_BY_FFMPEG, IGNORED_MARKER = re.compile(rb"\xff[\xe1\xfe](?=..(?:Exif|CS=ITU601))", re.DOTALL), b"\xff\xef"
READ_ATTEMPTS = 5  # a busy USB port spoils a frame now and then, and reopening would cost seconds
PERMISSION_WAIT_S, PERMISSION_POLL_S = 60.0, 0.25
# OpenCV tells macOS's answer only by printing it. Status 0 means that the user has not answered yet.
UNANSWERED, REFUSALS = "not authorized to capture video (status 0)", ("not authorized", "access has been denied")


class CameraPermissionError(UserError):
    """macOS does not let this terminal use any camera."""


class Webcam:
    """A camera that is built in or plugged in. Its frames are timestamped as they are grabbed."""

    is_live = True

    def __init__(self, index: int, size: tuple[int, int] | None = None) -> None:
        self.name = f"webcam {index}"
        # Otherwise OpenCV prints a line for each backend that it tries. OpenCV 5 moved the function.
        getattr(cv2.utils, "logging", cv2).setLogLevel(0)
        self._index, self._size = index, size or USUAL_SIZE
        self._capture = _open_when_permitted(index)
        if not self._capture.isOpened():
            raise UserError(
                f"Camera {index} cannot be opened. Plug it in, close other programs that use it, and allow camera "
                "access for this terminal. 'nreal-observer doctor' lists the cameras."
            )
        self._choose_format()
        self.rate = plausible_rate(self._capture.get(cv2.CAP_PROP_FPS))
        # A take can store the camera's own JPEGs, which saves encoding each picture a second time.
        self._is_raw = bool(self._capture.set(cv2.CAP_PROP_CONVERT_RGB, 0))
        self._has_given_jpeg = False

    def read(self) -> CameraFrame:
        for _ in range(READ_ATTEMPTS):
            with suppress(cv2.error):
                if not self._capture.grab():
                    break
                t_ns = time.perf_counter_ns()  # before decoding, which takes a varying time
                is_retrieved, data = self._capture.retrieve()
                if is_retrieved and data is not None and (frame := self._frame_of(data, t_ns)):
                    return frame
        raise CameraLostError("it gives no picture")

    def close(self) -> None:
        self._capture.release()

    def _choose_format(self) -> None:
        # Uncompressed 720p does not fit through USB 2 at 30 fps. A camera ignores what it cannot do.
        self._capture.set(cv2.CAP_PROP_FOURCC, MJPEG)
        self._capture.set(cv2.CAP_PROP_FRAME_WIDTH, self._size[0])
        self._capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self._size[1])
        self._capture.set(cv2.CAP_PROP_FPS, float(USUAL_RATE))

    def _frame_of(self, data: cv2.typing.MatLike, t_ns: int) -> CameraFrame | None:
        if not self._is_raw:
            return CameraFrame(np.asarray(cv2.cvtColor(data, cv2.COLOR_BGR2RGB), np.uint8), t_ns)
        jpeg = data.tobytes()
        if jpeg.startswith(JPEG_START) and (rgb := cv2.imdecode(data.ravel(), DECODE_FLAGS)) is not None:
            self._has_given_jpeg = True
            return CameraFrame(np.asarray(rgb, np.uint8), t_ns, jpeg=OBEYED_BY_FFMPEG.sub(IGNORED_MARKER, jpeg))
        if not self._has_given_jpeg:
            # The camera sends another format. Not every backend of OpenCV can go back to converting it while open.
            self._capture.release()
            self._capture, self._is_raw = cv2.VideoCapture(self._index), False
            self._choose_format()
        return None


def _open_when_permitted(index: int) -> cv2.VideoCapture:
    """Opens the webcam, and waits for the user's permission. On macOS, OpenCV asks for it but does not wait."""
    deadline = time.monotonic() + PERMISSION_WAIT_S
    while True:
        with captured_on_macos() as printed:
            capture = cv2.VideoCapture(index)
        if not any(refusal in printed.getvalue() for refusal in REFUSALS):
            return capture
        if UNANSWERED not in printed.getvalue() or time.monotonic() > deadline:
            raise CameraPermissionError(
                "macOS has not allowed camera access. In System Settings > Privacy & Security > Camera, allow this "
                "terminal, and start it again."
            )
        time.sleep(PERMISSION_POLL_S)
