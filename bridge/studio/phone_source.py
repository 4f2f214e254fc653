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
from nreal_observer.calibration.encoder_crop import NO_CROP, EncoderCrop
from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.cameras.camera import USUAL_RATE, Picture, Sound, drained, plausible_rate
from nreal_observer.devices.network import LOOPBACK
from nreal_observer.devices.phone.decodability import DecodeMonitor, Undecodable
from nreal_observer.devices.phone.decoder import PhoneDecoder
from nreal_observer.devices.phone.packets import Audio, Packet, Ping, Video, split_packets
from nreal_observer.devices.phone.stream_check import StreamCheck

MAX_FRAMES, MAX_BYTES = 4000, 128 << 20  # that wait to be decoded: over a minute
MAX_SOUNDS = 8000  # as a whole backlog may come at once
WAIT_WHILE_WATCHING_NS = 150 * MILLISECOND  # how long a frame may wait for a busy studio before it is skipped
# Frames sent late may wait this many times their lateness, and those after a pause as long as the pause, which the
# recorder must first fill. That grace then wears off at this rate.
CATCH_UP_FACTOR, GRACE_DECAY = 3, 0.25
MAX_GRACE_NS = 120 * SECOND
PING_LASTS_NS, USUALLY_QUEUED = SECOND, 10  # the page pings four times a second
GAP_WORTH_SAYING_NS = SECOND


class _Waiting(NamedTuple):
    header: Video
    payload: bytes
    crop: EncoderCrop
    due_ns: int


class _Decoded(NamedTuple):
    picture: Picture
    header: Video
    crop: EncoderCrop


class PhoneSource:
    """One thread receives and stores, and never waits for the other, which decodes a picture ahead of the drawing."""

    name = "phone"
    is_live = True
    has_sound = True  # the page does not promise any, but a recording must have a track ready for it
    position_ns = 0
    lost_because = None
    buffer_ns = 60 * SECOND
    max_lateness_ns = 300 * SECOND  # the page keeps the first minute of a gap, however long that is

    def __init__(self, port: int, camera: int, warn: Callable[[str], None]) -> None:
        self.view = ""
        self.crop = NO_CROP
        self.rate = USUAL_RATE
        self.is_recording = False
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.PULL)
        self._socket.setsockopt(zmq.RCVHWM, 100)
        self._socket.connect(f"tcp://{LOOPBACK}:{port}")  # now, so that nothing is turned away once we are ready
        self._on_arrival: Callable[[FrameArrival], None] = lambda _: None
        self._preroll = PrerollBuffer(camera)
        self._warn = warn
        self._check = StreamCheck()
        self._decoder = PhoneDecoder()
        self._decode_monitor = DecodeMonitor()  # for faults between key frames, which the check does not see
        self._warned_codec: str | None = None
        self._frames: queue.Queue[_Waiting] = queue.Queue()
        self._bytes_in = self._bytes_out = 0
        self._decoded: queue.Queue[_Decoded] = queue.Queue(1)
        self._sounds: deque[Sound] = deque(maxlen=MAX_SOUNDS)
        self._was_recording = self._is_overflowing = self._has_left = False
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

    @property
    def undecodable(self) -> Undecodable | None:
        return self._check.monitor.undecodable or self._decode_monitor.undecodable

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
        self.view, self.crop, self.rate = decoded.header.lens, decoded.crop, _rate_of(decoded.header)
        return decoded.picture

    def should_draw(self, picture: Picture) -> bool:
        return True  # late frames are skipped earlier, before the work of converting them

    def take_sounds(self) -> list[Sound]:
        return drained(self._sounds)

    def may_have_backlog(self, now_ns: int) -> bool:
        return not self._has_left and ((ping := self._recent_ping(now_ns)) is None or ping.queued > USUALLY_QUEUED)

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
        self._warn_if_undecodable()
        if not self._socket.poll(50):
            return
        packet: Packet = next(split_packets(self._socket.recv()))
        now_ns = time.perf_counter_ns()
        self._has_left = isinstance(packet.header, Ping) and packet.header.has_left
        match header := packet.header:
            case Ping():
                self._ping = (header, now_ns)
            case Audio():
                self._sounds.append(Sound(np.frombuffer(packet.payload, "<i2"), header.rate, header.t_ns))
            case Video():
                self._receive_frame(header, packet.payload, now_ns)

    def _receive_frame(self, header: Video, payload: bytes, now_ns: int) -> None:
        if (checked := self._check.check(header, payload)) is None:
            self._not_queued += 1
            return
        header, crop = checked
        self._warn_of_gap(header.t_ns)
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
        skip_after_ns = due_ns if self.is_recording else now_ns + WAIT_WHILE_WATCHING_NS
        self._frames.put(_Waiting(header, payload, crop, skip_after_ns))

    def _warn_if_undecodable(self) -> None:
        codec = undecodable.codec if (undecodable := self.undecodable) else None
        if codec and codec != self._warned_codec:
            remedy = "Try another browser on the phone." if codec == "jpeg" else "Its page will try another codec."
            cost = " Until then, the recording holds the last picture." if self.is_recording else ""
            self._warn(f"The phone's {codec.upper()} video cannot be decoded. {remedy}{cost}")
        self._warned_codec = codec

    def _warn_of_gap(self, captured_ns: int) -> None:
        """A frame that follows a gap proves that the gap's own frames will never come, as the page sends in order."""
        gap_ns = captured_ns - self._newest_ns
        if self._was_recording and self.is_recording and gap_ns > GAP_WORTH_SAYING_NS:
            ended = time.strftime(
                "%H:%M:%S", time.localtime(time.time() - (time.perf_counter_ns() - captured_ns) / SECOND)
            )
            self._warn(
                f"{gap_ns / SECOND:.0f} s of the phone's video, up to {ended}, never came. "
                "The recording holds the last picture there."
            )
        self._was_recording = self.is_recording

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
        self._decode_monitor.add(waiting.header, is_decoded=bool(frames and not frames[-1][1].is_corrupt))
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
        return _Decoded(self._decoder.picture(header, frame, self._last_ns), header, waiting.crop)


def _rate_of(header: Video) -> Fraction:
    return plausible_rate(round(min(max(header.fps, 0), 1000)))
