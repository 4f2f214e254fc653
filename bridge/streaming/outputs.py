"""Feeds all the live outputs at a constant frame rate, from a thread of its own, whatever the camera does."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

from nreal_observer.bridge.encoding.encoders import ENCODER_ERRORS
from nreal_observer.bridge.streaming.server_output import ServerOutput
from nreal_observer.bridge.streaming.stream_encoder import (
    StreamChunk,
    StreamEncoder,
    default_bit_rate,
    next_key_frame,
    stream_size,
)
from nreal_observer.bridge.streaming.targets import VIRTUAL_CAMERA, OutputStatus, check_target, output_name
from nreal_observer.bridge.streaming.virtual_camera import VirtualCamera
from nreal_observer.calibration.base.errors import internal_error, os_reason
from nreal_observer.devices.media.frames import MAX_SOUNDS, CameraFrame, Sound

QUEUE_FRAMES = 4  # these even out the camera's jitter
MAX_RATE = 60
MAX_LAG_S = 1  # when the thread is further behind, it skips frames
SLEEP_LAG_S = 10  # a longer lag means that the laptop was asleep
CLOSE_TIMEOUT_S = 1.0

logger = logging.getLogger(__name__)


class LiveOutputs:
    """Sends the programme to the servers and the virtual camera that the user named.

    Once it is built, no method raises, and only `close` waits. `warn` is called from other threads.
    """

    def __init__(
        self,
        targets: Sequence[str],
        rate: Fraction,
        warn: Callable[[str], None],
        bit_rate: int | None = None,
        camera_device: str | None = None,
    ) -> None:
        """By default the first frame sets the bit rate, and the virtual camera takes the first free device."""
        self._bit_rate = bit_rate
        self._rate = Fraction(rate) / math.ceil(rate / MAX_RATE)
        self._warn = warn
        targets = list(dict.fromkeys(map(check_target, targets)))
        self._outputs = [
            VirtualCamera(self._rate, warn, camera_device)
            if target == VIRTUAL_CAMERA
            else ServerOutput(target, output_name(target, targets), self._rate, warn)
            for target in targets
        ]
        self._servers = [output for output in self._outputs if isinstance(output, ServerOutput)]
        self._cameras = [output for output in self._outputs if isinstance(output, VirtualCamera)]
        self._frames: deque[CameraFrame] = deque(maxlen=QUEUE_FRAMES)
        self._sounds: deque[Sound] = deque(maxlen=MAX_SOUNDS)
        self._dropped = 0
        self._encoder: StreamEncoder | None = None
        self._encoder_has_failed = False
        self._has_frame = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="live outputs", daemon=True)
        if self._outputs:
            self._thread.start()

    def offer(self, frame: CameraFrame) -> None:
        """Queues a frame, and drops the oldest if the queue is full. It is not copied, so do not change it."""
        if self._outputs:
            self._dropped += len(self._frames) == QUEUE_FRAMES
            self._frames.append(frame)
            self._has_frame.set()

    def offer_sound(self, sound: Sound) -> None:
        if self._servers:
            self._sounds.append(sound)

    def statuses(self) -> list[OutputStatus]:
        statuses = (output.status for output in self._outputs)
        return [replace(status, dropped=status.dropped + self._dropped) for status in statuses]

    def close(self) -> None:
        """Ends all the outputs. It takes about a second at the most."""
        deadline = time.monotonic() + CLOSE_TIMEOUT_S
        self._stopping.set()
        self._has_frame.set()
        if self._outputs:
            self._thread.join(CLOSE_TIMEOUT_S / 2)
        self._stop_outputs(deadline)

    def _stop_outputs(self, deadline: float) -> None:
        for output in self._outputs:
            output.stop(deadline)
        for output in self._outputs:
            output.join(max(deadline + 0.3 - time.monotonic(), 0))

    def _run(self) -> None:
        self._has_frame.wait()
        try:
            if not self._stopping.is_set():
                self._send_until_stopped()
        except Exception as error:
            logger.exception("The live outputs failed")
            self._stop_outputs(time.monotonic())
            self._warn(str(internal_error("The live outputs", error)))

    def _send_until_stopped(self) -> None:
        last_frame, number = self._frames[0], 0
        self._bit_rate = self._bit_rate or default_bit_rate(stream_size(last_frame), self._rate)
        for server in self._servers:
            server.start(self._bit_rate)
        start = time.monotonic()
        while not self._stopping.wait(max(start + number / self._rate - time.monotonic(), 0)):
            lag_s = time.monotonic() - start - number / self._rate
            if lag_s > SLEEP_LAG_S:  # the laptop slept: go on as if it had not
                start += lag_s
            elif lag_s > MAX_LAG_S:  # the laptop is too busy: skip frames, so that the viewers' buffers do not empty
                number = min(number + int((lag_s - MAX_LAG_S) * self._rate), next_key_frame(number, self._rate))
            frame = self._frames.popleft() if self._frames else None
            last_frame = frame or last_frame
            for camera in self._cameras:
                camera.show(last_frame)
            if self._servers:
                self._send(self._encode(number, frame, last_frame))
            number += 1
        if self._encoder:
            with suppress(*ENCODER_ERRORS):
                self._send(self._encoder.close(number))

    def _encode(self, number: int, frame: CameraFrame | None, last_frame: CameraFrame) -> list[StreamChunk]:
        try:
            if self._encoder is None:
                self._encoder = StreamEncoder(
                    last_frame,
                    self._rate,
                    first_number=number,
                    may_use_hardware=not self._encoder_has_failed,
                    bit_rate=self._bit_rate,
                )
            return self._encoder.encode(number, frame, self._sounds)
        except ENCODER_ERRORS as error:
            if not self._encoder_has_failed:
                logger.exception("The live outputs' encoder failed")
                self._warn(f"The live outputs' encoder failed ({os_reason(error)}). It starts again, in software.")
            self._encoder, self._encoder_has_failed = None, True
            self._dropped += 1
            return []

    def _send(self, chunks: list[StreamChunk]) -> None:
        for server in self._servers:
            for chunk in chunks:
                server.send(chunk)
