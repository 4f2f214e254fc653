"""Encodes the one fragmented MP4 that all the viewers get. It reads no clock: each frame has its own time."""

import os
import secrets
from collections import deque
from fractions import Fraction
from typing import Any

import av
from av.video.frame import PictureType

from nreal_observer.bridge.encoding.encoders import Encoder
from nreal_observer.bridge.encoding.sound_track import RATE, SoundTrack
from nreal_observer.bridge.encoding.yuv import even_size, tag_bt709, to_yuv
from nreal_observer.bridge.streaming.fragments import FeedFragment
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.devices.media.frames import CameraFrame, Sound

MAX_PIXELS = 1280 * 720 if (os.cpu_count() or 1) > 4 else 960 * 540
FRAME_RATE = Fraction(30)  # the most; a frame that comes sooner is left out
TICKS_PER_S = 1000
KEY_FRAME_EVERY_NS = SECOND  # a new viewer waits this long at the most
MAX_GAP_NS = SECOND  # after a longer gap a new stream starts, so that no player has to wait through it
SOUND_LEAD_NS = 100 * MILLISECOND
# It runs in software on one thread, because a graphics card has few encoders, and the recording needs one.
ENCODER = Encoder(
    "libx264",
    {
        "preset": "ultrafast",
        "tune": "zerolatency",
        "crf": "25",
        "maxrate": "2000000",
        "bufsize": "1000000",
        "threads": "1",
        "g": "1000",
        "forced-idr": "1",
        "x264-params": "deblock=1",
    },
)
CONTAINER_OPTIONS = {
    "movflags": "empty_moov+default_base_moof+frag_keyframe+skip_trailer",
    "frag_duration": "80000",
    "flush_packets": "1",
}


class _Boxes:
    """The file that the muxer writes to. It hands the MP4's boxes out once they are whole."""

    def __init__(self) -> None:
        self._data = bytearray()

    def write(self, data: bytes) -> int:
        self._data += data
        return len(data)

    def pop_through(self, kind: bytes) -> bytes | None:
        """Removes and returns everything up to the end of the first box of this kind, if that has been written."""
        end = 0
        while end + 8 <= len(self._data):
            found, end = self._data[end + 4 : end + 8], end + int.from_bytes(self._data[end : end + 4])
            if found == kind and end <= len(self._data):
                boxes, self._data = bytes(self._data[:end]), self._data[end:]
                return boxes
        return None


def _starts_with_key_frame(fragment: bytes) -> bool:
    """Looks for an IDR slice in the first picture. The muxer puts the video before the sound."""
    if int.from_bytes(fragment[(track := fragment.index(b"tfhd") + 8) : track + 4]) != 1:
        return False
    at = int.from_bytes(fragment[:4]) + 8
    while (kind := fragment[at + 4] & 0x1F) not in (1, 5):
        at += 4 + int.from_bytes(fragment[at : at + 4])
    return kind == 5


class FeedEncoder:
    """Encodes one stream of H.264 and AAC, for as long as the frames keep their size and keep coming."""

    def __init__(self, first: CameraFrame) -> None:
        self._stream = secrets.randbits(62)
        self._frame_size = width, height = first.size
        scale = min((MAX_PIXELS / (width * height)) ** 0.5, 1)
        self._size = even_size(round(width * scale), round(height * scale))
        self._start_ns = self._key_frame_due_ns = self._frame_due_ns = self._last_ns = first.t_ns
        self._held: av.Packet[Any] | None = None
        self._header: bytes | None = None
        self._boxes = _Boxes()
        self._container = av.open(self._boxes, "w", format="mp4", container_options=CONTAINER_OPTIONS)
        self._video = self._container.add_stream("libx264", rate=FRAME_RATE)
        context = self._video.codec_context
        context.width, context.height = self._size
        context.pix_fmt, context.time_base = ENCODER.pixel_format, Fraction(1, TICKS_PER_S)
        context.options = {**ENCODER.options_for(self._size, FRAME_RATE)}
        tag_bt709(context)
        self._sound = SoundTrack(self._container, first.t_ns, timeout_samples=RATE // 2, is_stereo=True)

    def can_continue_with(self, frame: CameraFrame) -> bool:
        return frame.size == self._frame_size and 0 <= frame.t_ns - self._last_ns <= MAX_GAP_NS

    def encode(self, frame: CameraFrame, sounds: deque[Sound]) -> list[FeedFragment]:
        """Encodes the frame, and removes and encodes the sounds that are due. Returns the fragments that are done."""
        if frame.t_ns < self._frame_due_ns:
            return []
        period_ns = round(SECOND / FRAME_RATE)
        self._frame_due_ns = max(self._frame_due_ns + period_ns, frame.t_ns + period_ns // 4)
        self._last_ns = frame.t_ns
        self._encode_video(frame)
        while sounds and sounds[0].t_ns < frame.t_ns + SOUND_LEAD_NS:
            if (sound := sounds.popleft()).end_ns > self._start_ns:
                self._sound.write(sound)
        self._sound.fill_silence_until((frame.t_ns - self._start_ns) / SECOND)
        self._header = self._header or self._boxes.pop_through(b"moov")
        fragments = []
        while data := self._boxes.pop_through(b"mdat"):
            fragments.append(FeedFragment(data, self._stream, self._header if _starts_with_key_frame(data) else None))
        return fragments

    def close(self) -> None:
        self._container.close()

    def _encode_video(self, frame: CameraFrame) -> None:
        yuv = to_yuv(frame.rgb, self._size)
        yuv.pts, yuv.time_base = (frame.t_ns - self._start_ns) * TICKS_PER_S // SECOND, Fraction(1, TICKS_PER_S)
        if frame.t_ns >= self._key_frame_due_ns:
            yuv.pict_type, self._key_frame_due_ns = PictureType.I, frame.t_ns + KEY_FRAME_EVERY_NS
        for packet in self._video.encode(yuv):
            # A browser stops at a gap between two frames, so each is held until its true duration is known.
            if self._held is not None:
                assert packet.pts is not None and self._held.pts is not None
                self._held.duration = packet.pts - self._held.pts
                self._container.mux(self._held)
            self._held = packet
