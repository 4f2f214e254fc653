"""Decodes a video track, and turns its frames into upright RGB."""

import os
import struct
import threading
from collections.abc import Callable, Iterator

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from nreal_observer.devices.cameras.camera import MAX_PIXELS, Picture, Sound
from nreal_observer.devices.cameras.colour import BT709_MATRIX, faithful_rgb_of, is_untagged_hd, rgb_of
from nreal_observer.devices.cameras.deinterlacing import deinterlaced
from nreal_observer.devices.cameras.pixel_aspect import upright_pixel_aspect, with_square_pixels
from nreal_observer.devices.cameras.sound_mixer import SoundMixer
from nreal_observer.devices.cameras.tracks import frame_rate, open_input, video_track

__all__ = ["Decoder", "RgbConverter", "frame_rate", "open_input", "to_rgb", "video_track"]

ROTATIONS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}
MAX_THREADS = 4  # each holds frames of its own

_per_thread = threading.local()


def to_rgb(frame: av.VideoFrame) -> NDArray[np.uint8]:
    """By the frame's colour tags, and not turned."""
    if not hasattr(_per_thread, "reformatter"):
        _per_thread.reformatter = VideoReformatter()
    return faithful_rgb_of(frame, _per_thread.reformatter)


class RgbConverter:
    def __init__(self, is_faithful: bool = False) -> None:
        self._reformatter = VideoReformatter()
        self._rgb_of = faithful_rgb_of if is_faithful else rgb_of

    def convert(self, frame: av.VideoFrame, anticlockwise_degrees: float) -> NDArray[np.uint8]:
        rgb = self._rgb_of(frame, self._reformatter)
        turn = ROTATIONS.get(round(anticlockwise_degrees / 90) % 4)
        return rgb if turn is None else np.asarray(cv2.rotate(rgb, turn), dtype=np.uint8)


class Decoder:
    def __init__(
        self, container: InputContainer, track: av.VideoStream, may_lag: bool = False, is_faithful: bool = False
    ) -> None:
        """`may_lag` lets heavy video be decoded on several threads, which holds a few frames back."""
        self.packets = 0
        self.damaged_packets = 0
        self._container = container
        self._track = track
        self._converter = RgbConverter(is_faithful)
        codec = track.codec_context
        codec.options = {"max_pixels": str(MAX_PIXELS * 9 // 8)}  # should the size change; FFmpeg counts its padding
        codec.thread_count = min(os.cpu_count() or 1, MAX_THREADS)
        if may_lag and (codec.name == "hevc" or codec.width * codec.height > 1920 * 1088):
            codec.thread_type = "AUTO"

    def frames(self, hearing: tuple[SoundMixer, Callable[[Sound], None]] | None = None) -> Iterator[av.VideoFrame]:
        """Progressive, even if the video is interlaced."""
        return deinterlaced(self._decoded(hearing), self._track.codec_context.field_order)

    def picture(self, frame: av.VideoFrame, t_ns: int) -> Picture:
        """As a player shows it."""
        if is_untagged_hd(frame):
            frame.colorspace = BT709_MATRIX
        return Picture(with_square_pixels(self.upright_rgb(frame), upright_pixel_aspect(self._track, frame)), t_ns)

    def upright_rgb(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        """By the frame's tags alone, and with the pixels that it stores."""
        rgb = self._converter.convert(frame, frame.rotation)
        if _is_mirrored(frame):  # FFmpeg's angle says where the picture's x axis goes, so it is y that is reversed
            rgb = np.asarray(cv2.flip(rgb, round(frame.rotation / 90) % 2), dtype=np.uint8)
        return rgb

    def _decoded(self, hearing: tuple[SoundMixer, Callable[[Sound], None]] | None) -> Iterator[av.VideoFrame]:
        for packet in self._container.demux([self._track, *(hearing[0].tracks if hearing else ())]):
            if hearing and packet.stream is not None and packet.stream.type == "audio":
                for sound in hearing[0].sounds(packet):
                    hearing[1](sound)
                continue
            self.packets += bool(packet.size)
            try:
                yield from self._track.decode(packet)
            except av.InvalidDataError:
                self.damaged_packets += 1
        if hearing:
            for sound in hearing[0].flush():
                hearing[1](sound)


def _is_mirrored(frame: av.VideoFrame) -> bool:
    # Not frame.side_data, which ties the frame into a cycle, so that its memory would wait for the collector.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg, unused-ignore]
    if matrix is None:
        return False
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    return bool(a * d < b * c)
