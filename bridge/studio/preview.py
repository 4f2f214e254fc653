"""Compresses composites to JPEG for the web pages, on a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.ipc.events import Notice, Preview
from nreal_observer.calibration.base.errors import internal_error

WANTED_FOR_S = 3.0
FEED, MONITOR = "full", "small"  # the programme for an audience, and for the operator
# The longest side, the JPEG quality, and the shortest time between two previews.
SIZES = {FEED: (1920, 88, 0.0), MONITOR: (800, 65, 0.055)}
OFF_AIR = (640, 65, 0.1)

logger = logging.getLogger(__name__)


class Previewer:
    """Compresses the previews that someone is watching. A newer picture replaces one that is still waiting."""

    def __init__(self, send: Callable[[Preview | Notice], None]) -> None:
        self._send = send
        self._wanted_until: dict[str, float] = {}
        self._offered_at: dict[str, float] = {}
        self._newest: dict[str, NDArray[np.uint8]] = {}
        self._has_work = threading.Event()
        self._stopping = self._has_failed = False
        self._thread = threading.Thread(target=self._run, name="preview", daemon=True)
        self._thread.start()

    def want(self, name: str) -> None:
        self._wanted_until[name] = time.monotonic() + WANTED_FOR_S

    def is_due(self, name: str) -> bool:
        gap_s = SIZES.get(name, OFF_AIR)[2]
        return self._offered_at.get(name, 0.0) + gap_s <= time.monotonic() < self._wanted_until.get(name, 0.0)

    def offer(self, name: str, rgb: NDArray[np.uint8]) -> None:
        """Queues a picture if its preview is due. It is not copied, so the caller must not change it."""
        if self.is_due(name):
            self._offered_at[name], self._newest[name] = time.monotonic(), rgb
            self._has_work.set()

    def close(self) -> None:
        self._stopping = True
        self._has_work.set()
        self._thread.join()

    def _run(self) -> None:
        while self._has_work.wait() and not self._stopping:
            self._has_work.clear()
            for name in list(self._newest):
                try:
                    self._send(Preview(name, _jpeg(self._newest.pop(name), name)))
                except Exception as error:  # the next picture may work
                    if not self._has_failed:
                        logger.exception("A preview could not be made.")
                        self._send(Notice(str(internal_error("A preview", error))))
                    self._has_failed = True
            if self._stopping:
                return


def _jpeg(rgb: NDArray[np.uint8], name: str) -> bytes:
    side, quality, _ = SIZES.get(name, OFF_AIR)
    scale = side / max(rgb.shape)
    scaled = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_LINEAR) if scale < 1 else rgb
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(scaled, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, quality))
    return jpeg.tobytes()
