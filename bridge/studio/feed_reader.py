"""The studio's end of the relay's feed."""

import math
import time
from collections import deque

import zmq

from nreal_observer.bridge import feed
from nreal_observer.bridge.studio.stage import Stage
from nreal_observer.calibration.units import MILLISECOND
from nreal_observer.devices.network import LOOPBACK

MAX_UNLOGGED = 200_000


class FeedReader:
    def __init__(self, port: int) -> None:
        self.stage = Stage()
        self.unlogged: deque[feed.Sampled] = deque(maxlen=MAX_UNLOGGED)  # for a recording to take
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        self._socket.subscribe(b"")
        self._socket.connect(f"tcp://{LOOPBACK}:{port}")

    def read_until(self, t_ns: int) -> None:
        """Applies everything that arrives up to this time, which may have passed."""
        while self._read_one(t_ns):
            pass

    def wait_for_poses(self, captured_ns: int) -> None:
        """Until every sender has been heard from after this time, or is later than it usually is."""
        self.read_until(0)
        while self._read_one(captured_ns + self.stage.delay_for(captured_ns)):
            self.read_until(0)

    def forget_before(self, t_ns: int) -> None:
        self.stage.forget_before(t_ns)
        while self.unlogged and self.unlogged[0].t_ns < t_ns:
            self.unlogged.popleft()

    def close(self) -> None:
        self._socket.close(linger=0)

    def _read_one(self, deadline_ns: int) -> bool:
        if not self._socket.poll(max(math.ceil((deadline_ns - time.perf_counter_ns()) / MILLISECOND), 0)):
            return False
        entry = feed.decode_entry(self._socket.recv())
        self.stage.apply(entry)
        if isinstance(entry, feed.Sampled):
            self.unlogged.append(entry)
        return True
