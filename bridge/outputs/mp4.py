"""Writes H.264 MP4 at a constant frame rate, with AAC sound where there is any."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from numpy.typing import NDArray

from nreal_observer.bridge.outputs.sound_track import SoundTrack
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import Picture, Sound

CONTAINER_OPTIONS = {
    # Flushed fragments survive a kill. On closing, "hybrid" turns them into an ordinary MP4, which editors prefer.
    "movflags": "hybrid_fragmented+default_base_moof",
    "frag_duration": "200000",
    "flush_packets": "1",
}
# No look-ahead, as frames held in the encoder would be lost to a kill.
ENCODER_OPTIONS = {"preset": "superfast", "tune": "zerolatency", "crf": "18"}
KEY_FRAME_EVERY_S = 2
BT709 = 1  # the code for its primaries, its transfer curve and its matrix alike
# How far, in frames, a picture may be from its place. At a half, jitter would drop and repeat frames by turns.
SLACK = 0.75


class Mp4Writer:
    """The first picture sets the size and the start. Late pictures are covered by repeats, and surplus ones skipped."""

    def __init__(self, path: Path, rate: Fraction, first: Picture, has_sound: bool = False) -> None:
        self.frames = 0
        self.repeated = 0
        self.skipped = 0
        self._rate = rate
        self._start_ns = first.t_ns
        height, width, _ = first.rgb.shape
        self._size = (max(width // 2 * 2, 2), max(height // 2 * 2, 2))  # 4:2:0 needs even sides
        self._last: av.VideoFrame | None = None
        self._reformatter = VideoReformatter()
        self._container = av.open(str(path.absolute()), "w", format="mp4", container_options=CONTAINER_OPTIONS)
        self._video = self._container.add_stream("libx264", rate=rate, options=ENCODER_OPTIONS)
        self._video.width, self._video.height = self._size
        self._video.pix_fmt = "yuv420p"
        codec = self._video.codec_context
        codec.sample_aspect_ratio = first.pixel_aspect
        codec.gop_size = round(KEY_FRAME_EVERY_S * rate)
        codec.color_primaries = codec.color_trc = codec.colorspace = BT709
        codec.color_range = ColorRange.MPEG
        self._sound = SoundTrack(self._container, first.t_ns) if has_sound else None

    @property
    def seconds(self) -> float:
        return float(self.frames / self._rate)

    def write(self, rgb: NDArray[np.uint8], t_ns: int) -> None:
        if self._place_of(t_ns) < self.frames - SLACK:
            self.skipped += 1
            return
        self.hold_until(t_ns)
        self._last = self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(fitted(rgb, self._size), format="rgb24"),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        self._encode(self._last)

    def write_sound(self, sound: Sound) -> None:
        if self._sound:
            self._sound.write(sound)

    def hold_until(self, t_ns: int) -> None:
        while self._last is not None and self._place_of(t_ns) > self.frames + SLACK:
            self._encode(self._last)
            self.repeated += 1

    def close(self) -> None:
        try:
            self._container.mux(self._video.encode(None))
            if self._sound:
                self._sound.close(self.seconds)
        finally:
            self._container.close()

    def _place_of(self, t_ns: int) -> float:
        return (t_ns - self._start_ns) * float(self._rate) / SECOND

    def _encode(self, frame: av.VideoFrame) -> None:
        frame.pts, frame.time_base = self.frames, 1 / self._rate
        self._container.mux(self._video.encode(frame))
        self.frames += 1
        if self._sound:
            self._sound.keep_up_with(self.seconds)


def fitted(rgb: NDArray[np.uint8], size: tuple[int, int]) -> NDArray[np.uint8]:
    """The picture at this size: less an odd last row or column, or else scaled to fit between black bars."""
    width, height = size
    if 0 <= rgb.shape[1] - width <= 1 and 0 <= rgb.shape[0] - height <= 1:
        return np.ascontiguousarray(rgb[:height, :width])
    scale = min(width / rgb.shape[1], height / rgb.shape[0])
    inner_width, inner_height = max(round(rgb.shape[1] * scale), 1), max(round(rgb.shape[0] * scale), 1)
    left, top = (width - inner_width) // 2, (height - inner_height) // 2
    canvas = np.zeros((height, width, 3), np.uint8)
    scaled = cv2.resize(rgb, (inner_width, inner_height), interpolation=cv2.INTER_AREA)
    canvas[top : top + inner_height, left : left + inner_width] = scaled
    return canvas
