"""Compresses composites for the pages, on a thread of its own. It drops what it has no time for."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.reports import Preview

WANTED_FOR_S = 3.0
# The longest side, the JPEG quality, and the least time between two.
SIZES = {"full": (1920, 88, 0.0), "small": (800, 65, 0.055)}


class Previewer:
    def __init__(self, deliver: Callable[[Preview], None]) -> None:
        self._deliver = deliver
        self._wanted_until = dict.fromkeys(SIZES, 0.0)
        self._made_at = dict.fromkeys(SIZES, 0.0)
        self._newest: queue.Queue[NDArray[np.uint8]] = queue.Queue(1)
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="preview", daemon=True)
        self._thread.start()

    def want(self, size: str) -> None:
        self._wanted_until[size] = time.monotonic() + WANTED_FOR_S

    def offer(self, rgb: NDArray[np.uint8]) -> None:
        with suppress(queue.Empty):
            self._newest.get_nowait()
        self._newest.put(rgb)

    def close(self) -> None:
        self._stopping = True
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping:
            with suppress(queue.Empty):
                rgb = self._newest.get(timeout=0.1)
                for size, (side, quality, gap_s) in SIZES.items():
                    if self._made_at[size] + gap_s <= (now := time.monotonic()) < self._wanted_until[size]:
                        self._made_at[size] = now
                        self._deliver(Preview(size, _jpeg(rgb, side, quality)))


def _jpeg(rgb: NDArray[np.uint8], side: int, quality: int) -> bytes:
    scale = side / max(rgb.shape)
    scaled = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_LINEAR) if scale < 1 else rgb
    return cv2.imencode(".jpg", cv2.cvtColor(scaled, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, quality))[
        1
    ].tobytes()
