"""All the live outputs, fed at a constant rate by a thread of their own, whatever the camera does."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

from nreal_observer.bridge.outputs.encoders import ENCODER_ERRORS
from nreal_observer.bridge.outputs.live.link import Link
from nreal_observer.bridge.outputs.live.programme import Piece, Programme, next_key_frame, stream_size
from nreal_observer.bridge.outputs.live.rate_control import default_bit_rate
from nreal_observer.bridge.outputs.live.targets import VIRTUAL_CAMERA, OutputStatus, check_target, name_of
from nreal_observer.bridge.outputs.live.virtual_camera import VirtualCamera
from nreal_observer.calibration.errors import os_reason
from nreal_observer.devices.cameras.camera import MAX_SOUNDS, Picture, Sound

WAITING_PICTURES = 4  # they even out the camera's jitter
MAX_RATE = 60
CATCH_UP_S, ASLEEP_S = 1, 10
CLOSING_S = 1.0


class LiveOutputs:
    """Nothing here makes its caller wait, or raises once it is built. `warn` is called from other threads."""

    def __init__(
        self,
        targets: Sequence[str],
        rate: Fraction,
        warn: Callable[[str], None],
        bit_rate: int | None = None,
        camera_device: str | None = None,
    ) -> None:
        """By default the first picture sets the bit rate, and the virtual camera takes the first free device."""
        self._bit_rate = bit_rate
        self._rate = Fraction(rate) / math.ceil(rate / MAX_RATE)
        self._warn = warn
        targets = list(dict.fromkeys(map(check_target, targets)))
        self._outputs = [
            VirtualCamera(self._rate, warn, camera_device)
            if target == VIRTUAL_CAMERA
            else Link(target, name_of(target, targets), self._rate, warn)
            for target in targets
        ]
        self._links = [output for output in self._outputs if isinstance(output, Link)]
        self._cameras = [output for output in self._outputs if isinstance(output, VirtualCamera)]
        self._pictures: deque[Picture] = deque(maxlen=WAITING_PICTURES)
        self._sounds: deque[Sound] = deque(maxlen=MAX_SOUNDS)
        self._dropped = 0
        self._programme: Programme | None = None
        self._encoder_has_failed = False
        self._begun = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="live outputs", daemon=True)
        if self._outputs:
            self._thread.start()

    def offer(self, picture: Picture) -> None:
        """It is not copied, so leave it as it is."""
        if self._outputs:
            self._dropped += len(self._pictures) == WAITING_PICTURES
            self._pictures.append(picture)
            self._begun.set()

    def offer_sound(self, sound: Sound) -> None:
        if self._links:
            self._sounds.append(sound)

    def statuses(self) -> list[OutputStatus]:
        statuses = (output.status for output in self._outputs)
        return [replace(status, dropped=status.dropped + self._dropped) for status in statuses]

    def close(self) -> None:
        """Takes about a second at the most."""
        deadline = time.monotonic() + CLOSING_S
        self._stopping.set()
        self._begun.set()
        if self._outputs:
            self._thread.join(CLOSING_S / 2)
        for output in self._outputs:
            output.stop(deadline)
        for output in self._outputs:
            output.join(max(deadline + 0.3 - time.monotonic(), 0))

    def _run(self) -> None:
        self._begun.wait()
        if self._stopping.is_set():
            return
        shown, number = self._pictures[0], 0
        self._bit_rate = self._bit_rate or default_bit_rate(stream_size(shown), self._rate)
        for link in self._links:
            link.start(self._bit_rate)
        start = time.monotonic()
        while not self._stopping.wait(max(start + number / self._rate - time.monotonic(), 0)):
            behind_s = time.monotonic() - start - number / self._rate
            if behind_s > ASLEEP_S:  # the laptop slept: go on as if it had not
                start += behind_s
            elif behind_s > CATCH_UP_S:  # it is too busy: leave frames out, so that viewers do not run dry
                number = min(number + int((behind_s - CATCH_UP_S) * self._rate), next_key_frame(number, self._rate))
            picture = self._pictures.popleft() if self._pictures else None
            shown = picture or shown
            for camera in self._cameras:
                camera.show(shown)
            if self._links:
                self._send(self._encoded(number, picture, shown))
            number += 1
        if self._programme:
            with suppress(*ENCODER_ERRORS):
                self._send(self._programme.close(number))

    def _encoded(self, number: int, picture: Picture | None, shown: Picture) -> list[Piece]:
        try:
            if self._programme is None:
                self._programme = Programme(shown, self._rate, number, not self._encoder_has_failed, self._bit_rate)
            return self._programme.frame(number, picture, self._sounds)
        except ENCODER_ERRORS as error:
            if not self._encoder_has_failed:
                self._warn(f"The live outputs' encoder failed ({os_reason(error)}). It starts again, in software.")
            self._programme, self._encoder_has_failed = None, True
            self._dropped += 1
            return []

    def _send(self, pieces: list[Piece]) -> None:
        for link in self._links:
            for piece in pieces:
                link.backlog.add(piece)
