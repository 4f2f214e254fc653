"""Compresses composites for the pages, on a thread of its own. It drops what it has no time for."""

import threading
import time
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.reports import Preview

WANTED_FOR_S = 3.0
FEED, MONITOR = "full", "small"  # the programme for an audience, and for the operator
# The longest side, the JPEG quality, and the least time between two.
SIZES = {FEED: (1920, 88, 0.0), MONITOR: (800, 65, 0.055)}
OFF_AIR = (640, 65, 0.1)


class Previewer:
    def __init__(self, deliver: Callable[[Preview], None]) -> None:
        self._deliver = deliver
        self._wanted_until: dict[str, float] = {}
        self._offered_at: dict[str, float] = {}
        self._newest: dict[str, NDArray[np.uint8]] = {}
        self._news = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="preview", daemon=True)
        self._thread.start()

    def want(self, name: str) -> None:
        self._wanted_until[name] = time.monotonic() + WANTED_FOR_S

    def is_due(self, name: str) -> bool:
        gap_s = SIZES.get(name, OFF_AIR)[2]
        return self._offered_at.get(name, 0.0) + gap_s <= time.monotonic() < self._wanted_until.get(name, 0.0)

    def offer(self, name: str, rgb: NDArray[np.uint8]) -> None:
        """The picture is not copied, so leave it as it is."""
        if self.is_due(name):
            self._offered_at[name], self._newest[name] = time.monotonic(), rgb
            self._news.set()

    def close(self) -> None:
        self._stopping = True
        self._news.set()
        self._thread.join()

    def _run(self) -> None:
        while self._news.wait() and not self._stopping:
            self._news.clear()
            for name in list(self._newest):
                side, quality, _ = SIZES.get(name, OFF_AIR)
                self._deliver(Preview(name, _jpeg(self._newest.pop(name), side, quality)))
            if self._stopping:
                return


def _jpeg(rgb: NDArray[np.uint8], side: int, quality: int) -> bytes:
    scale = side / max(rgb.shape)
    scaled = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_LINEAR) if scale < 1 else rgb
    return cv2.imencode(".jpg", cv2.cvtColor(scaled, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, quality))[
        1
    ].tobytes()
