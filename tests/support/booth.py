"""A booth's stand-ins: glasses that a test puts on and off, and a phone whose picture says which visitor is there."""

import math
import queue
import threading
from contextlib import closing, suppress
from functools import cache

import cv2
import numpy as np

from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.shim.batches import PUT_OFF, PUT_ON, VISIBLE, Declaration
from nreal_observer.devices.simulator.batcher import SimulatedObject
from nreal_observer.devices.simulator.shim_client import ShimClient
from support.browser import number_of, numbered
from support.filming_phone import FilmingPhone, jpeg_of_the_anchor
from support.video import frames_of


class Glasses:
    """An app with the shim. Set `is_worn`, or put a `frames.Record` into `requests`."""

    def __init__(self, service):
        self.is_worn, self.requests = False, queue.SimpleQueue()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(service.sharing_port,), daemon=True)
        self._thread.start()

    def close(self):
        self._stopping.set()
        self._thread.join()

    def _run(self, port):
        with suppress(OSError), closing(ShimClient("127.0.0.1", port, [], lambda *_: None)) as client:
            while not self._stopping.is_set():
                if client.wants_sighting:
                    client.send_sighting(Pose())
                if not self.requests.empty():
                    client.request_take(self.requests.get())
                sway = 0.05 * math.sin(client.now_us() / 4e5) * self.is_worn
                flags = VISIBLE | (PUT_ON if self.is_worn else PUT_OFF)
                objects = {
                    1: SimulatedObject(Declaration("head"), Pose((sway, 0.5, 0.5)), flags),
                    2: SimulatedObject(Declaration("Ball"), Pose((0, 0.1, 0))),
                }
                client.sample(client.now_us(), objects)
                client.serve(0.04)


class BoothPhone(FilmingPhone):
    def show_visitor(self, number):
        self._jpeg = _jpeg_with(number)

    def close(self):
        self.stop()


@cache
def _jpeg_with(number):
    picture = cv2.imdecode(np.frombuffer(jpeg_of_the_anchor(), np.uint8), cv2.IMREAD_COLOR)
    return cv2.imencode(".jpg", numbered(picture, number))[1].tobytes()


def visitors_in(path):
    """Returns the numbers that a video's frames show."""
    return {number_of(frame) for frame in frames_of(path)}


def link_in(png):
    """Decodes the QR code in a picture with OpenCV, which shares no code with the encoder."""
    picture = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE)
    return cv2.QRCodeDetectorAruco().detectAndDecode(picture)[0] or cv2.QRCodeDetector().detectAndDecode(picture)[0]
