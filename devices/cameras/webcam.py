"""A webcam, through OpenCV, which knows each system's capture interface."""

import os
import time
from contextlib import suppress

import cv2
import numpy as np

from nreal_observer.calibration.errors import UserError
from nreal_observer.devices.cameras.camera import USUAL_RATE, CameraLostError, Picture, plausible_rate

USUAL_SIZE = (1280, 720)
TRIES = 5  # a busy USB port spoils a frame now and then, and reopening would cost seconds


class Webcam:
    is_live = True

    def __init__(self, index: int, size: tuple[int, int] | None = None) -> None:
        self.name = f"webcam {index}"
        # Or it prints a line for each backend that it tries. OpenCV 5 moved the function.
        getattr(cv2.utils, "logging", cv2).setLogLevel(0)
        os.environ.setdefault(
            "OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS", "0"
        )  # or Windows may take a minute to open it
        self._capture = cv2.VideoCapture(index)
        if not self._capture.isOpened():
            raise UserError(
                f"Camera {index} cannot be opened. Plug it in, close other programs that use it, and allow camera "
                "access for this terminal. 'nreal-observer doctor' lists the cameras."
            )
        width, height = size or USUAL_SIZE
        # Uncompressed 720p does not fit through USB 2 at 30 fps. A camera ignores what it cannot do.
        self._capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        self._capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
        self._capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
        self._capture.set(cv2.CAP_PROP_FPS, float(USUAL_RATE))
        self.rate = plausible_rate(self._capture.get(cv2.CAP_PROP_FPS))

    def read(self) -> Picture:
        for _ in range(TRIES):
            with suppress(cv2.error):
                if not self._capture.grab():
                    break
                t_ns = time.perf_counter_ns()  # before decoding, which takes a varying time
                decoded, bgr = self._capture.retrieve()
                if decoded and bgr is not None:
                    return Picture(np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), dtype=np.uint8), t_ns)
        raise CameraLostError("it gives no picture")

    def close(self) -> None:
        self._capture.release()
