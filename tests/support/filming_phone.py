"""A scripted phone that films without a pause, as the page does, with a tone for its sound."""

import threading
import time
from contextlib import suppress
from functools import cache
from itertools import count

import cv2
import numpy as np

from support.footage import floor_picture, small_camera, view_from
from support.phone import Phone, now_ms, packet, video

VIEW = view_from((0, 0.9, 1.3))
PIECE_MS, RATE = 40, 16_000


@cache
def jpeg_of_the_anchor():
    return cv2.imencode(".jpg", small_camera().shoot(VIEW, floor_picture()))[1].tobytes()


class FilmingPhone:
    """Set `has_sound` to silence it for a while. Its sound is sent `sound_lag_ms` after its pictures."""

    def __init__(self, service, name="test-phone", tone_hz=440, sound_lag_ms=0, has_sound=True):
        self.has_sound = has_sound
        self._phone, self._tone_hz, self._sound_lag_ms = Phone(service, name), tone_hz, sound_lag_ms
        self._jpeg = jpeg_of_the_anchor()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self):
        self._stopping.set()
        self._thread.join()

    def _run(self):
        start_ms, numbers, frames, pieces = now_ms(), count(1), 0, 0
        with suppress(OSError):  # the service has ended
            while not self._stopping.is_set():
                packets = []
                while (t_ms := start_ms + frames * 1000 / 30) <= now_ms():
                    frames += 1
                    packets.append(video(next(numbers), self._jpeg, frame=frames, t_ms=t_ms, width=640, height=360))
                while (t_ms := start_ms + pieces * PIECE_MS) + PIECE_MS + self._sound_lag_ms <= now_ms():
                    if self.has_sound:
                        header = {"kind": "audio", "seq": next(numbers), "t_ms": t_ms, "rate": RATE}
                        packets.append(packet(header, self._tone(pieces)))
                    pieces += 1
                self._phone.send(*packets)
                time.sleep(0.03)

    def _tone(self, piece):
        size = RATE * PIECE_MS // 1000
        seconds = (piece * size + np.arange(size)) / RATE
        return (12_000 * np.sin(2 * np.pi * self._tone_hz * seconds)).astype("<i2").tobytes()


def tones_of(samples, rate=48_000):
    """The pitch in each tenth of a second, or 0 where any part of it is silent."""
    windows = samples[: len(samples) // (rate // 10) * (rate // 10)].reshape(-1, rate // 10)
    is_heard = np.abs(windows).reshape(len(windows), 10, -1).max(axis=2).min(axis=1) > 0.1
    return (10 * np.abs(np.fft.rfft(windows)).argmax(axis=1) * is_heard).tolist()
