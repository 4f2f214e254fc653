"""Encodes the one stream that every server is sent, as MPEG-TS. It reads no clock: each call is one frame."""

import io
from collections import deque
from dataclasses import dataclass, replace
from fractions import Fraction

import av
from av.video.frame import PictureType

from nreal_observer.bridge.outputs.encoders import ENCODER_ERRORS, KEY_FRAME_EVERY_S, SOFTWARE, Encoder, live_encoder
from nreal_observer.bridge.outputs.live.rate_control import BUFFER_S, Padder, default_bit_rate
from nreal_observer.bridge.outputs.sound_track import RATE, SoundTrack
from nreal_observer.bridge.outputs.yuv import even_size, to_yuv
from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.cameras.camera import Picture, Sound

MAX_PIXELS = 1920 * 1080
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


def next_key_frame(number: int, rate: Fraction) -> int:
    """The number of the first key frame at or after this frame. Their times are fixed, whatever is left out."""
    return number + -number % _key_frame_interval(rate)


def _key_frame_interval(rate: Fraction) -> int:
    return max(round(KEY_FRAME_EVERY_S * rate), 1)


class Programme:
    """The encoder of the stream: H.264 at a constant bit rate, and AAC."""

    def __init__(
        self,
        first: Picture,
        rate: Fraction,
        number: int = 0,
        may_use_hardware: bool = True,
        bit_rate: int | None = None,
    ) -> None:
        """`number` is that of the frame with which it starts. `bit_rate` is the video's, in bit/s."""
        self._rate = rate
        self._size = stream_size(first)
        self._bit_rate = bit_rate or default_bit_rate(self._size, rate)
        self._padder = Padder(self._bit_rate, rate, number)
        self._key_frame_due = number
        self._frame = to_yuv(first.rgb, self._size)
        try:
            self._open(live_encoder() if may_use_hardware else SOFTWARE)
        except ENCODER_ERRORS:
            self._open(SOFTWARE)
        self._sound = SoundTrack(
            self._container, first.t_ns - round(number * SECOND / rate), patience=RATE // 2, is_stereo=True
        )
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
        self._frame.pict_type = PictureType.NONE
        if number >= self._key_frame_due:
            self._frame.pict_type = PictureType.I
            self._key_frame_due = next_key_frame(number + 1, self._rate)
        self._encode(self._frame)
        while sounds and sounds[0].t_ns - self._sound.start_ns < stream_ns + SOUND_LEAD_NS:
            sound = sounds.popleft()
            if sound.t_ns - self._sound.start_ns > stream_ns - 2 * SECOND:
                self._sound.write(sound)
        self._sound.keep_up_with(stream_ns / SECOND)
        return self._pieces()

    def close(self, frames: int) -> list[Piece]:
        with self._container:
            self._encode(None)
            self._sound.close(float(frames / self._rate))
        return self._pieces()

    def _encode(self, frame: av.VideoFrame | None) -> None:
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
        self._written = io.BytesIO()
        self._container = av.open(self._written, "w", format="mpegts", container_options=CONTAINER_OPTIONS)
        video = self._container.add_stream(encoder.codec, rate=self._rate)
        assert isinstance(video, av.VideoStream)
        self._video = video
        encoder.set_up(video.codec_context, self._size, self._rate, Fraction(1))

    def _pieces(self) -> list[Piece]:
        data = self._written.getvalue()
        self._written.seek(0)
        self._written.truncate()
        for start in range(0, len(data), TS_PACKET):
            if data[start + 1] & 0x1F == 0 and data[start + 2] == 0:  # packet id 0: the first of the tables
                return [Piece(data[:start], False, 0), Piece(data[start:], True, 1)]
        return [Piece(data, False, 1)]
