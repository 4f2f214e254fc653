"""The phone as the studio's camera. Its packets come from the main process, and wait here still compressed."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import zmq

from nreal_observer.bridge.studio.preroll import PrerollBuffer
from nreal_observer.bridge.studio.source import DRAW_WITHIN_NS, FrameArrival
from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.cameras.camera import USUAL_RATE, Picture, Sound, drained, plausible_rate
from nreal_observer.devices.network import LOOPBACK
from nreal_observer.devices.phone.decoder import PhoneDecoder
from nreal_observer.devices.phone.packets import Audio, Packet, Ping, Video, split_packets

MAX_FRAMES, MAX_BYTES = 4000, 128 << 20  # that wait to be decoded: over a minute
MAX_SOUNDS = 8000  # as a whole backlog may come at once
WAIT_WHILE_WATCHING_NS = 150 * MILLISECOND  # how long a frame may wait for a busy studio before it is skipped
# Frames sent late may wait this many times their lateness, and those after a pause as long as the pause, which the
# recorder must first fill. That grace then wears off at this rate.
CATCH_UP_FACTOR, GRACE_DECAY = 3, 0.25
MAX_GRACE_NS = 120 * SECOND
PING_LASTS_NS, USUALLY_QUEUED = SECOND, 10  # the page pings four times a second


class _Waiting(NamedTuple):
    header: Video
    payload: bytes
    due_ns: int


class _Decoded(NamedTuple):
    picture: Picture
    header: Video


class PhoneSource:
    """One thread receives and stores, and never waits for the other, which decodes a picture ahead of the drawing."""

    name = "phone"
    is_live = True
    has_sound = True  # the page does not promise any, but a recording must have a track ready for it
    position_ns = 0
    lost_because = None
    buffer_ns = 60 * SECOND
    max_lateness_ns = 300 * SECOND  # the page keeps the first minute of a gap, however long that is

    def __init__(self, port: int, camera: int) -> None:
        self.view = ""
        self.rate = USUAL_RATE
        self.is_recording = False
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.PULL)
        self._socket.setsockopt(zmq.RCVHWM, 100)
        self._socket.connect(f"tcp://{LOOPBACK}:{port}")  # now, so that nothing is turned away once we are ready
        self._on_arrival: Callable[[FrameArrival], None] = lambda _: None
        self._preroll = PrerollBuffer(camera)
        self._decoder = PhoneDecoder()
        self._frames: queue.Queue[_Waiting] = queue.Queue()
        self._bytes_in = self._bytes_out = 0
        self._decoded: queue.Queue[_Decoded] = queue.Queue(1)
        self._sounds: deque[Sound] = deque(maxlen=MAX_SOUNDS)
        self._has_had_key = self._is_overflowing = False
        self._ping: tuple[Ping, int] | None = None  # the last one, and when it came
        self._grace = (0, 0)  # how much, and as of when
        self._last_ns = self._newest_ns = 0  # the capture times last shown, and last received
        self._frames_in = self._frames_out = self._frames_spent = 0  # queued; shown; of no use
        self._not_queued = self._not_shown = 0
        self._failure: Exception | None = None
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=(step,), name="phone", daemon=True)
            for step in (self._receive, self._decode_next)
        ]

    @property
    def waiting(self) -> int:
        return self._frames_in - self._frames_out - self._frames_spent

    @property
    def dropped(self) -> int:
        return self._not_queued + self._not_shown

    def start(self, on_arrival: Callable[[FrameArrival], None]) -> None:
        self._on_arrival = on_arrival
        for thread in self._threads:
            thread.start()

    def next(self, timeout_s: float) -> Picture | None:
        if self._failure:
            raise self._failure
        try:
            decoded = self._decoded.get(timeout=timeout_s)
        except queue.Empty:
            return None
        self._frames_out += 1
        self.view, self.rate = decoded.header.lens, _rate_of(decoded.header)
        return decoded.picture

    def should_draw(self, picture: Picture) -> bool:
        return True  # late frames are skipped earlier, before the work of converting them

    def take_sounds(self) -> list[Sound]:
        return drained(self._sounds)

    def may_have_backlog(self, now_ns: int) -> bool:
        return (ping := self._recent_ping(now_ns)) is None or ping.queued > USUALLY_QUEUED

    def has_sound_backlog(self, now_ns: int) -> bool:
        return (ping := self._recent_ping(now_ns)) is not None and ping.queued > 0 and ping.microphone == "on"

    def close(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            if thread.ident is not None:
                thread.join()
        self._socket.close(linger=0)

    def _recent_ping(self, now_ns: int) -> Ping | None:
        last = self._ping
        return last[0] if last and now_ns - last[1] < PING_LASTS_NS else None

    def _repeat(self, step: Callable[[], None]) -> None:
        try:
            while not self._stopping.is_set():
                step()
        except Exception as error:
            self._failure = error

    def _receive(self) -> None:
        if not self._socket.poll(50):
            return
        packet: Packet = next(split_packets(self._socket.recv()))
        now_ns = time.perf_counter_ns()
        match header := packet.header:
            case Ping():
                self._ping = (header, now_ns)
            case Audio():
                self._sounds.append(Sound(np.frombuffer(packet.payload, "<i2"), header.rate, header.t_ns))
            case Video():
                self._receive_frame(header, packet.payload, now_ns)

    def _receive_frame(self, header: Video, payload: bytes, now_ns: int) -> None:
        self._has_had_key |= header.key
        if not (self._has_had_key and payload):
            self._not_queued += 1
            return
        grace_ns = self._renew_grace(header.t_ns, now_ns)
        self._preroll.add(header, payload)
        size = (header.height, header.width) if header.rotation % 180 else (header.width, header.height)
        due_ns = now_ns + max(DRAW_WITHIN_NS, grace_ns)
        self._on_arrival(FrameArrival(header.t_ns, size, _rate_of(header), header.lens, due_ns, self._preroll.store))
        is_full = self._frames.qsize() >= MAX_FRAMES or self._bytes_in - self._bytes_out > MAX_BYTES
        # Once a frame has been left out, those up to the next key frame cannot be decoded.
        self._is_overflowing = is_full or (self._is_overflowing and not header.key)
        if self._is_overflowing:
            self._not_queued += 1
            return
        self._frames_in += 1
        self._bytes_in += len(payload)
        self._frames.put(_Waiting(header, payload, due_ns if self.is_recording else now_ns + WAIT_WHILE_WATCHING_NS))

    def _renew_grace(self, captured_ns: int, now_ns: int) -> int:
        left_ns = self._grace[0] - round(GRACE_DECAY * (now_ns - self._grace[1]))
        lateness_ns, pause_ns = now_ns - captured_ns, captured_ns - self._newest_ns
        grace_ns = min(max(left_ns, CATCH_UP_FACTOR * lateness_ns, pause_ns), MAX_GRACE_NS) if self.is_recording else 0
        self._grace, self._newest_ns = (grace_ns, now_ns), captured_ns
        return grace_ns

    def _decode_next(self) -> None:
        try:
            frame = self._frames.get(timeout=0.05)
        except queue.Empty:
            return
        self._bytes_out += len(frame.payload)
        decoded = self._decode(frame)
        self._frames_spent += decoded is None
        while decoded and not self._stopping.is_set():
            with suppress(queue.Full):
                self._decoded.put(decoded, timeout=0.05)
                return

    def _decode(self, waiting: _Waiting) -> _Decoded | None:
        frames = self._decoder.decode(waiting.header, waiting.payload)
        if frames is None:
            self._not_shown += 1
        if not frames:
            return None
        # The newest frames are never skipped, or a studio slower than the phone might show nothing.
        if time.perf_counter_ns() > waiting.due_ns and self._frames.qsize() > 2:
            self._not_shown += len(frames)
            return None
        header, frame = frames[-1]
        self._last_ns = max(header.t_ns, self._last_ns + 1)
        return _Decoded(self._decoder.picture(header, frame, self._last_ns), header)


def _rate_of(header: Video) -> Fraction:
    return plausible_rate(round(min(max(header.fps, 0), 1000)))
