"""Encodes the one stream that every server is sent, as MPEG-TS. It reads no clock: each call is one frame."""

import io
from collections import deque
from dataclasses import dataclass
from fractions import Fraction

import av

from nreal_observer.bridge.outputs.encoders import ENCODER_ERRORS, SOFTWARE, Encoder, live_encoder
from nreal_observer.bridge.outputs.sound_track import RATE, SoundTrack
from nreal_observer.bridge.outputs.yuv import even_size, to_yuv
from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.cameras.camera import Picture, Sound

MAX_PIXELS = 1920 * 1080
BITS_PER_PIXEL, MIN_BIT_RATE = 0.095, 1_000_000  # 6 Mbit/s at 1080p30, which streaming sites ask for
SOUND_LEAD_NS = 100 * MILLISECOND
TS_PACKET = 188
# The tables then come only before key frames, and so mark where a receiver can join.
CONTAINER_OPTIONS = {"pat_period": "1000000", "sdt_period": "1000000", "pes_payload_size": "0", "flush_packets": "1"}


@dataclass(frozen=True)
class Piece:
    data: bytes
    can_start: bool
    frames: int


def stream_size(picture: Picture) -> tuple[int, int]:
    height, width, _ = picture.rgb.shape
    scale = min((MAX_PIXELS / (width * height)) ** 0.5, 1)
    return even_size(round(width * scale), round(height * scale))


class Programme:
    def __init__(self, first: Picture, rate: Fraction, number: int = 0, may_use_hardware: bool = True) -> None:
        """`number` is that of the frame with which it starts."""
        self._rate = rate
        self._size = stream_size(first)
        self._frame = to_yuv(first.rgb, self._size)
        try:
            self._open(live_encoder() if may_use_hardware else SOFTWARE, first)
        except ENCODER_ERRORS:
            self._open(SOFTWARE, first)
        self._sound = SoundTrack(self._container, first.t_ns - round(number * SECOND / rate), patience=RATE // 2)
        self._sound.skip(float(number / rate))

    def frame(self, number: int, picture: Picture | None, sounds: deque[Sound]) -> list[Piece]:
        """With no picture, the last is shown again. It takes the sounds that are due."""
        stream_ns = round(number * SECOND / self._rate)
        if picture:
            self._frame = to_yuv(picture.rgb, self._size)
            # Sound follows the pictures as their lateness changes, but not their jitter: each move is a click.
            if abs(picture.t_ns - stream_ns - self._sound.start_ns) > max(1.5 * SECOND / self._rate, 50 * MILLISECOND):
                self._sound.start_ns = picture.t_ns - stream_ns
        self._frame.pts, self._frame.time_base = number, 1 / self._rate
        self._container.mux(self._video.encode(self._frame))
        while sounds and sounds[0].t_ns - self._sound.start_ns < stream_ns + SOUND_LEAD_NS:
            sound = sounds.popleft()
            if sound.t_ns - self._sound.start_ns > stream_ns - 2 * SECOND:
                self._sound.write(sound)
        self._sound.keep_up_with(stream_ns / SECOND)
        return self._pieces()

    def close(self, frames: int) -> list[Piece]:
        with self._container:
            self._container.mux(self._video.encode(None))
            self._sound.close(float(frames / self._rate))
        return self._pieces()

    def _open(self, encoder: Encoder, first: Picture) -> None:
        bit_rate = str(max(round(BITS_PER_PIXEL * self._size[0] * self._size[1] * self._rate), MIN_BIT_RATE))
        limits = {"b": bit_rate} if encoder.is_hardware else {"coder": "cabac"}
        encoder = encoder.with_options(maxrate=bit_rate, bufsize=bit_rate, **limits)
        self._written = io.BytesIO()
        self._container = av.open(self._written, "w", format="mpegts", container_options=CONTAINER_OPTIONS)
        video = self._container.add_stream(encoder.codec, rate=self._rate)
        assert isinstance(video, av.VideoStream)
        self._video = video
        encoder.set_up(video.codec_context, self._size, self._rate, first.pixel_aspect)

    def _pieces(self) -> list[Piece]:
        data = self._written.getvalue()
        self._written.seek(0)
        self._written.truncate()
        for start in range(0, len(data), TS_PACKET):
            if data[start + 1] & 0x1F == 0 and data[start + 2] == 0:  # packet id 0: the first of the tables
                return [Piece(data[:start], False, 0), Piece(data[start:], True, 1)]
        return [Piece(data, False, 1)]
