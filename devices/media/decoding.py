"""Decodes a video track, and turns its frames into upright RGB."""

import os
import struct
from collections import deque
from collections.abc import Iterator

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter

from nreal_observer.calibration.base.arrays import Image
from nreal_observer.devices.media.colour import BT709_MATRIX, accurate_rgb_of, is_plain_bt709, is_untagged_hd, rgb_of
from nreal_observer.devices.media.deinterlacing import deinterlaced
from nreal_observer.devices.media.frames import MAX_PIXELS, MAX_SOUNDS, CameraFrame, Sound
from nreal_observer.devices.media.pixel_aspect import upright_pixel_aspect, with_square_pixels
from nreal_observer.devices.media.sound_mixer import SoundMixer

ROTATIONS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}
MAX_THREADS = 4  # each holds frames of its own


class RgbConverter:
    """Converts decoded frames to RGB, and rotates them. `is_accurate` chooses `accurate_rgb_of`."""

    def __init__(self, is_accurate: bool = False) -> None:
        self._reformatter = VideoReformatter()
        self._is_accurate = is_accurate
        self._rgb_of = accurate_rgb_of if is_accurate else rgb_of

    def can_wait(self, frame: av.VideoFrame, anticlockwise_degrees: float) -> bool:
        """Tells whether a `CameraFrame` can hold the frame as it is. An encoder can then use its planes again."""
        return not (self._is_accurate or round(anticlockwise_degrees / 90) % 4) and is_plain_bt709(frame)

    def convert(self, frame: av.VideoFrame, anticlockwise_degrees: float) -> Image:
        rgb = self._rgb_of(frame, self._reformatter)
        rotation = ROTATIONS.get(round(anticlockwise_degrees / 90) % 4)
        return rgb if rotation is None else np.asarray(cv2.rotate(rgb, rotation), dtype=np.uint8)


class Decoder:
    """Decodes one video track, and skips and counts its damaged packets."""

    def __init__(
        self, container: InputContainer, track: av.VideoStream, may_lag: bool = False, is_accurate: bool = False
    ) -> None:
        """`may_lag` lets heavy video be decoded on several threads, which holds a few frames back."""
        self.packets = 0
        self.damaged_packets = 0
        self.sounds: deque[Sound] = deque(maxlen=MAX_SOUNDS)  # filled by `frames`, with the container's timestamps
        self._container = container
        self._track = track
        self._converter = RgbConverter(is_accurate)
        codec = track.codec_context
        codec.options = {"max_pixels": str(MAX_PIXELS * 9 // 8)}  # in case the size changes; FFmpeg counts padding
        codec.thread_count = min(os.cpu_count() or 1, MAX_THREADS)
        if may_lag and (codec.name == "hevc" or codec.width * codec.height > 1920 * 1088):
            codec.thread_type = "AUTO"

    def frames(self, mixer: SoundMixer | None = None) -> Iterator[av.VideoFrame]:
        """Yields the decoded frames, deinterlaced. With a mixer, it also decodes the sound into `sounds`."""
        return deinterlaced(self._decoded(mixer), self._track.codec_context.field_order)

    def picture(self, frame: av.VideoFrame, t_ns: int) -> CameraFrame:
        """Converts a decoded frame to what a player shows: upright, and with square pixels."""
        if is_untagged_hd(frame):
            frame.colorspace = BT709_MATRIX
        aspect = upright_pixel_aspect(self._track, frame)
        if aspect == 1 and self._converter.can_wait(frame, frame.rotation) and not _is_mirrored(frame):
            return CameraFrame(frame, t_ns)
        return CameraFrame(with_square_pixels(self.upright_rgb(frame), aspect), t_ns)

    def upright_rgb(self, frame: av.VideoFrame) -> Image:
        """Converts a decoded frame to upright RGB by its tags alone. It does not make the pixels square."""
        rgb = self._converter.convert(frame, frame.rotation)
        if _is_mirrored(frame):  # FFmpeg's angle says where the picture's x axis goes, so it is y that is reversed
            rgb = np.asarray(cv2.flip(rgb, round(frame.rotation / 90) % 2), dtype=np.uint8)
        return rgb

    def _decoded(self, mixer: SoundMixer | None) -> Iterator[av.VideoFrame]:
        for packet in self._container.demux([self._track, *(mixer.tracks if mixer else ())]):
            if mixer and packet.stream is not None and packet.stream.type == "audio":
                self.sounds.extend(mixer.sounds(packet))
                continue
            self.packets += bool(packet.size)
            try:
                yield from self._track.decode(packet)
            except av.InvalidDataError:
                self.damaged_packets += 1
        if mixer:
            self.sounds.extend(mixer.flush())


def _is_mirrored(frame: av.VideoFrame) -> bool:
    # Not frame.side_data, which ties the frame into a cycle, so that its memory would wait for the collector.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg, unused-ignore]
    if matrix is None:
        return False
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    return bool(a * d < b * c)
