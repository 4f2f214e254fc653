"""A stand-in for the studio, which gives the real viewers' feed numbered pictures and a tone."""

import threading
import time

import numpy as np

from nreal_observer.bridge.ipc.commands import WantViewerFeed
from nreal_observer.bridge.streaming.viewer_feed import ViewerFeed
from nreal_observer.devices.media.frames import CameraFrame, Sound
from support.browser import numbered

FPS, TONE_HZ = 20, 750
PERIOD_NS, SAMPLES = 10**9 // FPS, 48_000 // FPS


def picture(number, size=(320, 180)):
    return numbered(np.full((size[1], size[0], 3), (40, 120, 200), np.uint8), number % 1024)


def tone(number):
    """Returns the sound that goes with this picture."""
    return (8000 * np.sin(2 * np.pi * TONE_HZ * (number * SAMPLES + np.arange(SAMPLES)) / 48_000)).astype(np.int16)


class Programme:
    """Takes the place of a web server's `children`. Set `server` before anyone watches."""

    def __init__(self):
        self.server, self.size, self.number, self.is_paused = None, (320, 180), 0, False
        self._feed = ViewerFeed(lambda fragment: self.server.on_event(fragment), print)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def post(self, command):
        if command == WantViewerFeed():
            self._feed.want()

    def close(self):
        self._stopping.set()
        self._thread.join()
        self._feed.close()

    def _run(self):
        start = time.monotonic()
        while not self._stopping.wait(start + self.number / FPS - time.monotonic()):
            self.number += 1
            if not self.is_paused:
                self._feed.offer_sound(Sound(tone(self.number), 48_000, self.number * PERIOD_NS))
                self._feed.offer(CameraFrame(picture(self.number, self.size), self.number * PERIOD_NS))
