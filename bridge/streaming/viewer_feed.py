"""Makes the viewers' feed on a thread of its own, and only while someone watches."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from nreal_observer.bridge.encoding.encoders import ENCODER_ERRORS
from nreal_observer.bridge.streaming.feed_encoder import FeedEncoder
from nreal_observer.bridge.streaming.fragments import FeedFragment
from nreal_observer.calibration.base.errors import internal_error
from nreal_observer.devices.media.frames import MAX_SOUNDS, CameraFrame, Sound

WANTED_FOR_S = 3.0
# The thread rests for twice as long as it has worked. On a busy laptop its work takes longer, so the viewers lose
# frames first. A low priority would be worse: a thread that waits for a core may hold Python's lock meanwhile.
REST_PER_WORK, MAX_REST_S = 2.0, 0.25
RETRY_S = 1.0

logger = logging.getLogger(__name__)


class ViewerFeed:
    """Encodes the programme once for all the viewers. No method raises, and only `close` waits."""

    def __init__(self, send: Callable[[FeedFragment], None], warn: Callable[[str], None]) -> None:
        """`send` and `warn` are called from the feed's thread."""
        self._send = send
        self._warn = warn
        self._wanted_until = 0.0
        self._newest: deque[CameraFrame] = deque(maxlen=1)
        self._sounds: deque[Sound] = deque(maxlen=MAX_SOUNDS)
        self._encoder: FeedEncoder | None = None
        self._has_failed = False
        self._has_frame = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="viewers' feed", daemon=True)
        self._thread.start()

    def want(self) -> None:
        """Asks for the feed during the next few seconds."""
        self._wanted_until = time.monotonic() + WANTED_FOR_S

    def offer(self, frame: CameraFrame) -> None:
        """Replaces any frame that still waits. It is not copied, so the caller must not change it."""
        if time.monotonic() < self._wanted_until:
            self._newest.append(frame)
            self._has_frame.set()

    def offer_sound(self, sound: Sound) -> None:
        if time.monotonic() < self._wanted_until:
            self._sounds.append(sound)

    def close(self) -> None:
        self._stopping.set()
        self._has_frame.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping.is_set():
            if not self._has_frame.wait(WANTED_FOR_S):
                self._end_stream()
            self._has_frame.clear()
            if self._newest:
                self._stopping.wait(self._encode(self._newest.pop()))
        self._end_stream()

    def _encode(self, frame: CameraFrame) -> float:
        """Returns how long the thread is to rest."""
        started = time.perf_counter()
        try:
            if self._encoder is None or not self._encoder.can_continue_with(frame):
                self._end_stream()
                self._encoder = FeedEncoder(frame)
            for fragment in self._encoder.encode(frame, self._sounds):
                self._send(fragment)
        except Exception as error:  # a new stream may work
            if not self._has_failed:
                logger.exception("The viewers' feed could not be encoded.")
                self._warn(str(internal_error("The viewers' feed", error)))
            self._has_failed = True
            self._end_stream()
            return RETRY_S
        return min((time.perf_counter() - started) * REST_PER_WORK, MAX_REST_S)

    def _end_stream(self) -> None:
        encoder, self._encoder = self._encoder, None
        if encoder:
            with suppress(*ENCODER_ERRORS):
                encoder.close()
