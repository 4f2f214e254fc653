"""A stand-in for OpenCV's `VideoCapture`: a USB webcam that sends MJPEG at 30 fps."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

RATE, BUFFERS = 30, 4  # as Video4Linux has, which drops frames when they are all full


class FakeWebcam:
    """Plays a folder of JPEG files for ever."""

    def __init__(self, folder: Path) -> None:
        self._jpegs = [np.fromfile(path, np.uint8)[None] for path in sorted(folder.glob("*.jpg"))]
        self._converts = True
        self._started, self._index = time.perf_counter(), 0

    def isOpened(self) -> bool:
        return True

    def set(self, name: int, value: float) -> bool:
        self._converts = bool(value) if name == cv2.CAP_PROP_CONVERT_RGB else self._converts
        return True

    def get(self, name: int) -> float:
        return RATE if name == cv2.CAP_PROP_FPS else 0

    def grab(self) -> bool:
        elapsed = time.perf_counter() - self._started
        self._index = max(self._index + 1, int(elapsed * RATE) - BUFFERS)
        time.sleep(max(self._index / RATE - elapsed, 0))
        return True

    def retrieve(self) -> tuple[bool, cv2.typing.MatLike | None]:
        jpeg = self._jpegs[self._index % len(self._jpegs)]
        return True, cv2.imdecode(jpeg, cv2.IMREAD_COLOR) if self._converts else jpeg

    def release(self) -> None:
        pass


@contextmanager
def plugged_in(folder: Path) -> Iterator[None]:
    """Makes every webcam play the folder's files, in the Python programs that start meanwhile."""
    code = "import cv2, pathlib; from benchmarks.fake_webcam import FakeWebcam\n"
    code += "cv2.VideoCapture = lambda _: FakeWebcam(pathlib.Path(__file__).parent)\n"
    (folder / "sitecustomize.py").write_text(code, encoding="utf-8")
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(map(str, (folder.absolute(), Path(__file__).parents[1])))):
        yield
