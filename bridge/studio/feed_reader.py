"""The studio's end of the relay's feed."""

import math
import time

import zmq

from nreal_observer.bridge.feed import decode_entry
from nreal_observer.bridge.studio.stage import Stage
from nreal_observer.calibration.units import MILLISECOND
from nreal_observer.devices.network import LOOPBACK


class FeedReader:
    def __init__(self, port: int) -> None:
        self.stage = Stage()
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        self._socket.subscribe(b"")
        self._socket.connect(f"tcp://{LOOPBACK}:{port}")

    def read_until(self, t_ns: int) -> None:
        """Applies everything that arrives up to this time, which may have passed."""
        while self._socket.poll(max(math.ceil((t_ns - time.perf_counter_ns()) / MILLISECOND), 0)):
            self.stage.apply(decode_entry(self._socket.recv()))

    def close(self) -> None:
        self._socket.close(linger=0)
