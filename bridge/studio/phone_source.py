"""The phone as a camera of the studio. Its packets come from the main process, and wait here still compressed."""

import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import zmq

from nreal_observer.bridge.studio.source import DRAW_WITHIN_NS, FrameArrival, SendBuffer
from nreal_observer.bridge.take.records import MotionSensed, Record, XrTracked
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.encoder_crop import EncoderCrop
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.sensors import SensorSample, XrPose
from nreal_observer.devices.media.frames import USUAL_RATE, CameraFrame, Sound, drained, plausible_rate
from nreal_observer.devices.network.addresses import LOOPBACK
from nreal_observer.devices.phone.decodability import DecodeMonitor, Undecodable
from nreal_observer.devices.phone.decoder import PhoneDecoder
from nreal_observer.devices.phone.packets import Audio, Packet, Ping, Video, split_packets
from nreal_observer.devices.phone.readings import MotionReader, read_xr
from nreal_observer.devices.phone.stream_check import StreamCheck

logger = logging.getLogger(__name__)

MAX_FRAMES, MAX_BYTES = 4000, 128 << 20  # the bounds of the queue before the decoder, which holds over a minute
MAX_SAMPLES = 20_000  # of the motion sensors: more than a full queue of frames carries. The oldest are dropped
MAX_SOUNDS = 8000  # a whole backlog may arrive at once
WAIT_WHILE_WATCHING_NS = 150 * MILLISECOND  # how long a frame may wait for a busy studio before it is skipped
# During a recording, the drawing gets extra time to catch up: this many times a late frame's lateness, or the length
# of a pause, which the recorder must fill first. The extra time then shrinks by this share of the time that passes.
CATCH_UP_FACTOR, CATCH_UP_DECAY = 3, 0.25
MAX_CATCH_UP_NS = 120 * SECOND
MIN_REPORTED_GAP_NS = SECOND
MAX_PREROLL_BYTES = 32 << 20


class _EncodedFrame(NamedTuple):
    header: Video
    payload: bytes
    crop: EncoderCrop
    due_ns: int
    number: int  # counts the queued frames
    xr_pose: XrPose | None
    lens: Lens | None


class PrerollBuffer:
    """Keeps a phone's frames since its last key frame, because a take that starts later needs them to decode."""

    def __init__(self, camera: int) -> None:
        self._camera = camera
        self._frames: list[tuple[Video, bytes, list[Record]]] = []
        self._bytes = 0
        self._take: TakeWriter | None = None
        self._stored = 0  # how many of the frames `_take` has been given

    def add(self, header: Video, payload: bytes, readings: list[Record]) -> None:
        if header.key or self._bytes > MAX_PREROLL_BYTES:
            self._frames, self._bytes, self._stored = [], 0, 0
        self._frames.append((header, payload, readings))
        self._bytes += len(payload)

    def store(self, take: TakeWriter) -> None:
        """Gives the take the newest frame, and those before it that the take lacks."""
        for header, payload, readings in self._frames[self._stored if take is self._take else 0 :]:
            take.add_phone_frame(self._camera, header, payload)
            if readings:
                take.log_all(readings)
        self._take, self._stored = take, len(self._frames)


class PhoneSource:
    """The `Source` for a phone.

    One thread receives the packets and stores them in the take. It never waits for the other thread, which decodes one
    frame ahead of the drawing. If either thread fails, `next` raises its error.
    """

    name = "phone"
    is_live = True
    has_sound = True  # the page does not promise any, but a recording must have a track ready for it
    is_stereo = False
    position_ns = 0
    lost_because = None
    max_lateness_ns = 300 * SECOND  # the page keeps the first minute of a gap, however long that is

    def __init__(self, port: int, camera: int, warn: Callable[[str], None]) -> None:
        self.rate = USUAL_RATE
        self.is_recording = False
        self.send_buffer = SendBuffer()
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.PULL)
        self._socket.setsockopt(zmq.RCVHWM, 100)
        self._socket.connect(f"tcp://{LOOPBACK}:{port}")  # before `start`, so that no early packet is refused
        self._on_arrival: Callable[[FrameArrival], None] = lambda _: None
        self._camera = camera
        self._preroll = PrerollBuffer(camera)
        self._motion = MotionReader()
        # Samples wait apart from their frames, so that those of a frame that is left out go with the next one.
        self._unstored_samples: deque[SensorSample] = deque(maxlen=MAX_SAMPLES)
        self._unshown_samples: deque[tuple[int, SensorSample]] = deque(maxlen=MAX_SAMPLES)  # with a frame's number
        self._warn = warn
        self._check = StreamCheck()
        self._decoder = PhoneDecoder()
        self._decode_monitor = DecodeMonitor()  # for faults between key frames, which the check does not see
        self._warned_codec: str | None = None
        self._frames: queue.Queue[_EncodedFrame] = queue.Queue()
        self._bytes_in = self._bytes_out = 0
        self._decoded: queue.Queue[CameraFrame] = queue.Queue(1)
        self._sounds: deque[Sound] = deque(maxlen=MAX_SOUNDS)
        self._was_recording = self._is_overflowing = False
        self._catch_up = (0, 0)  # the extra time, and when it was worked out
        self._last_ns = self._newest_ns = 0  # the capture times last shown, and last received
        self._frames_in = self._frames_out = self._frames_discarded = 0  # counts of the queued frames
        self._not_queued = self._not_shown = 0
        self._failure: Exception | None = None
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=(step,), name=name, daemon=True)
            for name, step in (("phone receiver", self._receive), ("phone decoder", self._decode_next))
        ]

    @property
    def waiting(self) -> int:
        return self._frames_in - self._frames_out - self._frames_discarded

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

    def next(self, timeout_s: float) -> CameraFrame | None:
        if self._failure:
            raise self._failure
        try:
            frame = self._decoded.get(timeout=timeout_s)
        except queue.Empty:
            return None
        self._frames_out += 1
        return frame

    def drain_sounds(self) -> list[Sound]:
        return drained(self._sounds)

    def close(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            if thread.ident is not None:
                thread.join()
        self._socket.close(linger=0)

    def _repeat(self, step: Callable[[], None]) -> None:
        try:
            while not self._stopping.is_set():
                step()
        except Exception as error:
            logger.exception("The thread '%s' failed", threading.current_thread().name)
            self._failure = error

    def _receive(self) -> None:
        self._warn_if_undecodable()
        if not self._socket.poll(50):
            return
        packet: Packet = next(split_packets(self._socket.recv()))
        now_ns = time.perf_counter_ns()
        self.send_buffer.has_left = isinstance(packet.header, Ping) and packet.header.has_left
        match header := packet.header:
            case Ping():
                self.send_buffer.on_ping(header, now_ns)
            case Audio():
                self._sounds.append(Sound(np.frombuffer(packet.payload, "<i2"), header.rate, header.t_ns))
            case Video():
                self._receive_frame(header, packet.payload, now_ns)

    def _receive_frame(self, header: Video, payload: bytes, now_ns: int) -> None:
        samples = self._motion.read(header)
        self._unstored_samples += samples
        self._unshown_samples += [(self._frames_in + 1, sample) for sample in samples]
        if (checked := self._check.check(header, payload)) is None:
            self._not_queued += 1
            return
        xr_pose, lens = read_xr(header, (checked.header.width, checked.header.height), checked.crop)
        header, crop = checked
        self._warn_of_gap(header.t_ns)
        catch_up_ns = self._update_catch_up_time(header.t_ns, now_ns)
        self._preroll.add(header, payload, self._records_for(header.t_ns, xr_pose, lens))
        size = (header.height, header.width) if header.rotation % 180 else (header.width, header.height)
        due_ns = now_ns + max(DRAW_WITHIN_NS, catch_up_ns)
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
        self._frames.put(_EncodedFrame(header, payload, crop, skip_after_ns, self._frames_in, xr_pose, lens))

    def _records_for(self, t_ns: int, xr_pose: XrPose | None, lens: Lens | None) -> list[Record]:
        records: list[Record] = [XrTracked(t_ns, self._camera, xr_pose, lens)] if lens else []
        if self._unstored_samples:
            records.append(MotionSensed.of(t_ns, self._camera, self._unstored_samples))
            self._unstored_samples.clear()
        return records

    def _warn_if_undecodable(self) -> None:
        codec = undecodable.codec if (undecodable := self.undecodable) else None
        if codec and codec != self._warned_codec:
            remedy = "Try another browser on the phone." if codec == "jpeg" else "Its page will try another codec."
            cost = " Until then, the recording holds the last picture." if self.is_recording else ""
            self._warn(f"The phone's {codec.upper()} video cannot be decoded. {remedy}{cost}")
        self._warned_codec = codec

    def _warn_of_gap(self, captured_ns: int) -> None:
        """Warns of a gap before this frame. The page sends in order, so the gap's own frames will never come."""
        gap_ns = captured_ns - self._newest_ns
        if self._was_recording and self.is_recording and gap_ns > MIN_REPORTED_GAP_NS:
            age_s = (time.perf_counter_ns() - captured_ns) / SECOND
            ended = time.strftime("%H:%M:%S", time.localtime(time.time() - age_s))
            self._warn(
                f"{gap_ns / SECOND:.0f} s of the phone's video, up to {ended}, never came. "
                "The recording holds the last picture there."
            )
        self._was_recording = self.is_recording

    def _update_catch_up_time(self, captured_ns: int, now_ns: int) -> int:
        left_ns = self._catch_up[0] - round(CATCH_UP_DECAY * (now_ns - self._catch_up[1]))
        lateness_ns, pause_ns = now_ns - captured_ns, captured_ns - self._newest_ns
        needed_ns = max(left_ns, CATCH_UP_FACTOR * lateness_ns, pause_ns)
        catch_up_ns = min(needed_ns, MAX_CATCH_UP_NS) if self.is_recording else 0
        self._catch_up, self._newest_ns = (catch_up_ns, now_ns), captured_ns
        return catch_up_ns

    def _decode_next(self) -> None:
        try:
            frame = self._frames.get(timeout=0.05)
        except queue.Empty:
            return
        self._bytes_out += len(frame.payload)
        decoded = self._decode(frame)
        self._frames_discarded += decoded is None
        while decoded and not self._stopping.is_set():
            with suppress(queue.Full):
                self._decoded.put(decoded, timeout=0.05)
                return

    def _decode(self, encoded: _EncodedFrame) -> CameraFrame | None:
        frames = self._decoder.decode(encoded.header, encoded.payload)
        self._decode_monitor.add(encoded.header, is_decoded=bool(frames and not frames[-1][1].is_corrupt))
        if frames is None:
            self._not_shown += 1
        if not frames:
            return None
        # The newest frames are never skipped, or a studio slower than the phone might show nothing.
        if time.perf_counter_ns() > encoded.due_ns and self._frames.qsize() > 2:
            self._not_shown += len(frames)
            return None
        header, frame = frames[-1]
        self.rate = _rate_of(header)
        self._last_ns = max(header.t_ns, self._last_ns + 1)
        upright = self._decoder.picture(header, frame, self._last_ns)
        upright = replace(upright, view=header.lens, crop=encoded.crop, sensors=self._samples_up_to(encoded.number))
        # A decoder that holds frames back gives an earlier picture, which this pose does not describe.
        xr_pose = encoded.xr_pose if header.seq == encoded.header.seq else None
        fits = encoded.lens is not None and (encoded.lens.width, encoded.lens.height) == upright.size
        return replace(upright, lens=encoded.lens, xr_pose=xr_pose) if fits else upright

    def _samples_up_to(self, number: int) -> tuple[SensorSample, ...]:
        waiting, samples = self._unshown_samples, []
        while waiting and waiting[0][0] <= number:
            samples.append(waiting.popleft()[1])
        return tuple(samples)


def _rate_of(header: Video) -> Fraction:
    return plausible_rate(round(min(max(header.fps, 0), 1000)))
