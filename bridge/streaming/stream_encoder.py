"""Encodes the one MPEG-TS stream that all the servers get. It reads no clock: each call is one frame."""

import io
import logging
from collections import deque
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import av
from av.video.frame import PictureType

from nreal_observer.bridge.encoding.encoders import ENCODER_ERRORS, KEY_FRAME_EVERY_S, SOFTWARE, Encoder, live_encoder
from nreal_observer.bridge.encoding.sound_track import RATE, SoundTrack
from nreal_observer.bridge.encoding.yuv import even_size, to_yuv
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.devices.media.frames import CameraFrame, Sound

MAX_PIXELS = 1920 * 1080
SOUND_LEAD_NS = 100 * MILLISECOND
TS_PACKET = 188
# With these options, the MPEG-TS tables come only before key frames, and so mark where a receiver can join.
CONTAINER_OPTIONS = {"pat_period": "1000000", "sdt_period": "1000000", "pes_payload_size": "0", "flush_packets": "1"}
BITS_PER_PIXEL = 0.095
# With the sound, the highest stays under 6 Mbit/s, which is Twitch's limit.
LOWEST_DEFAULT, HIGHEST_DEFAULT = 1_000_000, 5_700_000
BUFFER_S = Fraction(1, 2)  # the VBV buffer: a key frame may use this much of the rate in advance
FILLER_START, FILLER_BYTE, FILLER_END = b"\0\0\0\1\x0c", b"\xff", b"\x80"  # H.264, NAL unit type 12

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StreamChunk:
    """Some bytes of the stream, and the number of frames in them. A receiver can join only at a key frame."""

    data: bytes
    starts_key_frame: bool
    frames: int


def stream_size(frame: CameraFrame) -> tuple[int, int]:
    """Returns the frame's size, made even, and scaled down to the area of 1080p if it is larger."""
    width, height = frame.size
    scale = min((MAX_PIXELS / (width * height)) ** 0.5, 1)
    return even_size(round(width * scale), round(height * scale))


def next_key_frame(number: int, rate: Fraction) -> int:
    """Returns the number of the first key frame at or after this frame. Skipping frames does not move key frames."""
    return number + -number % _key_frame_interval(rate)


def _key_frame_interval(rate: Fraction) -> int:
    return max(round(KEY_FRAME_EVERY_S * rate), 1)


def default_bit_rate(size: tuple[int, int], rate: Fraction) -> int:
    """Returns the video's bit rate in bit/s, without the sound, for this frame size and frame rate."""
    wanted = round(round(BITS_PER_PIXEL * size[0] * size[1] * rate), -5)
    return min(max(wanted, LOWEST_DEFAULT), HIGHEST_DEFAULT)


class BitRatePadder:
    """Adds filler data to H.264 packets, wherever the encoder has used less than the bit rate.

    x264 can do this itself, but it counts frames, so its rate falls when frames are left out. Not all hardware can.
    """

    def __init__(self, bit_rate: int, rate: Fraction, first_number: int) -> None:
        self._bytes_per_frame = bit_rate / (8 * rate)
        self._max_debt = bit_rate * BUFFER_S / 8
        self._number = first_number - 1
        self._balance = Fraction(0)  # in bytes; it is negative after a large frame

    def padded(self, packet: "av.Packet[Any]", number: int) -> "av.Packet[Any]":
        """Returns the packet with any filler added. `number` is the frame's number, counting skipped frames too."""
        self._balance += (number - self._number) * self._bytes_per_frame - packet.size
        self._balance, self._number = max(self._balance, -self._max_debt), number
        count = int(self._balance) - len(FILLER_START) - len(FILLER_END)
        if count < 0:
            return packet
        self._balance -= int(self._balance)
        padded = av.Packet(bytes(packet) + FILLER_START + FILLER_BYTE * count + FILLER_END)
        assert packet.stream is not None
        padded.stream, padded.is_keyframe = packet.stream, packet.is_keyframe
        padded.pts, padded.dts, padded.time_base = packet.pts, packet.dts, packet.time_base
        return padded


class StreamEncoder:
    """Encodes H.264 at a constant bit rate, and AAC, into MPEG-TS chunks."""

    def __init__(
        self,
        first: CameraFrame,
        rate: Fraction,
        *,
        first_number: int = 0,
        may_use_hardware: bool = True,
        bit_rate: int | None = None,
    ) -> None:
        """`first_number` is the number of the first frame in the stream. `bit_rate` is the video's, in bit/s."""
        self._rate = rate
        self._size = stream_size(first)
        self._bit_rate = bit_rate or default_bit_rate(self._size, rate)
        self._padder = BitRatePadder(self._bit_rate, rate, first_number)
        self._key_frame_due = first_number
        self._yuv = to_yuv(first.rgb, self._size)
        try:
            self._open(live_encoder() if may_use_hardware else SOFTWARE)
        except ENCODER_ERRORS:
            logger.warning("The live encoder did not open", exc_info=True)
            self._open(SOFTWARE)
        self._sound = SoundTrack(
            self._container, first.t_ns - round(first_number * SECOND / rate), timeout_samples=RATE // 2, is_stereo=True
        )
        self._sound.skip(float(first_number / rate))

    def encode(self, number: int, frame: CameraFrame | None, sounds: deque[Sound]) -> list[StreamChunk]:
        """Encodes the frame, or the last one again for None. It removes and encodes the sounds that are due."""
        stream_ns = round(number * SECOND / self._rate)
        if frame:
            self._yuv = to_yuv(frame.rgb, self._size)
            # The sound follows changes in the frames' latency, but not their jitter, because each shift is a click.
            if abs(frame.t_ns - stream_ns - self._sound.start_ns) > max(1.5 * SECOND / self._rate, 50 * MILLISECOND):
                self._sound.start_ns = frame.t_ns - stream_ns
        self._yuv.pts, self._yuv.time_base = number, 1 / self._rate
        self._yuv.pict_type = PictureType.NONE
        if number >= self._key_frame_due:
            self._yuv.pict_type = PictureType.I
            self._key_frame_due = next_key_frame(number + 1, self._rate)
        self._encode_video(self._yuv)
        while sounds and sounds[0].t_ns - self._sound.start_ns < stream_ns + SOUND_LEAD_NS:
            sound = sounds.popleft()
            if sound.t_ns - self._sound.start_ns > stream_ns - 2 * SECOND:
                self._sound.write(sound)
        self._sound.fill_silence_until(stream_ns / SECOND)
        return self._read_chunks()

    def close(self, frames: int) -> list[StreamChunk]:
        """Flushes the encoders, and returns the last chunks of a stream with this many frames."""
        with self._container:
            self._encode_video(None)
            self._sound.close(float(frames / self._rate))
        return self._read_chunks()

    def _encode_video(self, frame: av.VideoFrame | None) -> None:
        for packet in self._video.encode(frame):
            assert packet.pts is not None and packet.time_base is not None
            self._container.mux(self._padder.padded(packet, round(packet.pts * float(packet.time_base) * self._rate)))

    def _open(self, encoder: Encoder) -> None:
        options = {name: value for name, value in encoder.options.items() if name != "crf"} | {
            "b": str(self._bit_rate),
            "maxrate": str(self._bit_rate),
            "bufsize": str(round(self._bit_rate * BUFFER_S)),
            "g": str(_key_frame_interval(self._rate)),
        }
        encoder = replace(encoder, options=options if encoder.is_hardware else options | {"coder": "cabac"})
        self._buffer = io.BytesIO()
        self._container = av.open(self._buffer, "w", format="mpegts", container_options=CONTAINER_OPTIONS)
        video = self._container.add_stream(encoder.codec, rate=self._rate)
        assert isinstance(video, av.VideoStream)
        self._video = video
        encoder.open_context(video.codec_context, self._size, self._rate)
        logger.info("Streaming with %s, %dx%d at %d bit/s", encoder.codec, *self._size, self._bit_rate)

    def _read_chunks(self) -> list[StreamChunk]:
        data = self._buffer.getvalue()
        self._buffer.seek(0)
        self._buffer.truncate()
        for start in range(0, len(data), TS_PACKET):
            if data[start + 1] & 0x1F == 0 and data[start + 2] == 0:  # packet id 0: the first of the tables
                return [StreamChunk(data[:start], False, 0), StreamChunk(data[start:], True, 1)]
        return [StreamChunk(data, False, 1)]
