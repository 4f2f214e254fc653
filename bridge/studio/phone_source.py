"""The phone as the studio's camera. Its packets come from the main process, and wait here still compressed."""

import queue
import threading
import time
from collections import deque
from contextlib import suppress
from typing import NamedTuple

import zmq

from nreal_observer.bridge.studio.stream_keeper import StreamKeeper, sound_of
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.cameras.camera import MAX_SOUNDS, USUAL_RATE, Picture, Sound, drained, plausible_rate
from nreal_observer.devices.network import LOOPBACK
from nreal_observer.devices.phone.decoder import PhoneDecoder
from nreal_observer.devices.phone.packets import Audio, Packet, Video, split_packets

MAX_PACKETS = 8000  # over a minute of picture and sound
MAX_BYTES = 128 << 20
# How long a frame may wait for a busy studio before it is passed over.
WAIT_WHILE_WATCHING_NS, WAIT_WHILE_RECORDING_NS = 150 * MILLISECOND, SECOND
# Frames sent late may wait this many times their lateness, and those after a pause as long as the pause, which the
# recorder must first fill. That grace then wears off at this rate.
CATCH_UP_FACTOR, GRACE_DECAY = 3, 0.25
MAX_GRACE_NS = 120 * SECOND


class Decoded(NamedTuple):
    picture: Picture
    header: Video
    key: Video | None  # the key frame that it builds on


class PhoneSource:
    """One thread receives and another decodes, a picture ahead of the studio."""

    name = "phone"
    is_live = True
    has_sound = True
    position_ns = 0
    max_lateness_ns = 300 * SECOND  # the page keeps the first minute of a gap, however long that is

    def __init__(self, port: int, camera: int, keeps_sound: bool) -> None:
        self.view = ""
        self.keeps_own_sound = keeps_sound
        self.rate = USUAL_RATE
        self.dropped = 0
        self.lost_because: str | None = None
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.PULL)
        self._socket.setsockopt(zmq.RCVHWM, 100)
        self._socket.connect(f"tcp://{LOOPBACK}:{port}")  # now, so that nothing is turned away once we are ready
        self._keeper = StreamKeeper(camera, keeps_sound)
        self._decoder = PhoneDecoder()
        self._packets: queue.Queue[tuple[int, Packet]] = queue.Queue(MAX_PACKETS)  # each with its deadline
        self._bytes_in = self._bytes_out = 0
        self._decoded: queue.Queue[Decoded | Exception] = queue.Queue(1)
        self._sounds: deque[Sound] = deque(maxlen=MAX_SOUNDS)
        self._key: Video | None = None
        self._is_recording = False
        self._grace = (0, 0)  # how much, and as of when
        self._last_ns = self._newest_ns = 0  # the capture times last shown, and last received
        self._frames_in = self._frames_out = self._frames_spent = 0  # received; shown; of no use
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=work, name="phone", daemon=True) for work in (self._receive, self._run)
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def next(self, timeout_s: float) -> Picture | None:
        try:
            decoded = self._decoded.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if isinstance(decoded, Exception):
            raise decoded
        self._frames_out += 1
        if decoded.key:
            self._keeper.shown(decoded.key)
        self.view, self.rate = decoded.header.lens, plausible_rate(round(min(max(decoded.header.fps, 0), 1000)))
        return decoded.picture

    def take_sounds(self) -> list[Sound]:
        return drained(self._sounds)

    @property
    def waiting(self) -> int:
        return self._frames_in - self._frames_out - self._frames_spent

    def keep_in(self, take: TakeWriter | None) -> None:
        self._is_recording, self._grace = take is not None, (0, 0)
        self._keeper.keep_in(take)

    def keep(self, picture: Picture) -> None:
        """Its packets were kept as they came."""

    def passes_over(self) -> bool:
        return False  # `next` has done that, before the work of converting them

    def close(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            if thread.ident is not None:
                thread.join()
        self._socket.close(linger=0)
        self._keeper.keep_in(None)

    def _run(self) -> None:
        try:
            while not self._stopping.is_set():
                with suppress(queue.Empty):
                    self._unpack(*self._packets.get(timeout=0.05))
        except Exception as error:
            self._hand_over(error)

    def _unpack(self, due_ns: int, packet: Packet) -> None:
        header, payload = packet
        self._bytes_out += len(payload)
        if isinstance(header, Audio):
            self._sounds.append(sound_of(header, payload))
        elif isinstance(header, Video) and (decoded := self._decode(header, payload, due_ns)):
            self._hand_over(decoded)
        elif isinstance(header, Video):
            self._frames_spent += 1

    def _hand_over(self, decoded: Decoded | Exception) -> None:
        while not self._stopping.is_set():
            with suppress(queue.Full):
                return self._decoded.put(decoded, timeout=0.05)
        return None

    def _decode(self, header: Video, payload: bytes, due_ns: int) -> Decoded | None:
        self._key = header if header.key else self._key
        frames = self._decoder.decode(header, payload)
        if frames is None:
            self.dropped += 1
        if not frames:
            return None
        # The newest frame is never passed over, or a studio slower than the phone might show nothing.
        if time.perf_counter_ns() > due_ns and self._packets.qsize() > 4:
            self.dropped += len(frames)
            return None
        header, frame = frames[-1]
        self._last_ns = max(header.t_ns, self._last_ns + 1)
        return Decoded(self._decoder.picture(header, frame, self._last_ns), header, self._key)

    def _receive(self) -> None:
        while not self._stopping.is_set():
            # When there is no room, nothing is taken, and the wait passes back to the phone's own queue.
            if self._packets.full() or self._bytes_in - self._bytes_out > MAX_BYTES:
                self._stopping.wait(0.02)
            elif self._socket.poll(50):
                self._take(*split_packets(self._socket.recv()))

    def _take(self, packet: Packet) -> None:
        now_ns = time.perf_counter_ns()
        wait_ns = WAIT_WHILE_WATCHING_NS
        self._keeper.add(packet)
        if isinstance(packet.header, Video):
            self._frames_in += 1
            if self._is_recording:
                wait_ns = max(WAIT_WHILE_RECORDING_NS, self._renew_grace(packet.header.t_ns, now_ns))
            self._newest_ns = packet.header.t_ns
        self._bytes_in += len(packet.payload)
        self._packets.put((now_ns + wait_ns, packet))

    def _renew_grace(self, captured_ns: int, now_ns: int) -> int:
        left_ns = self._grace[0] - round(GRACE_DECAY * (now_ns - self._grace[1]))
        lateness_ns, pause_ns = now_ns - captured_ns, captured_ns - self._newest_ns
        self._grace = (min(max(left_ns, CATCH_UP_FACTOR * lateness_ns, pause_ns), MAX_GRACE_NS), now_ns)
        return self._grace[0]
