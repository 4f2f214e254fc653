"""What coded pictures share: choosing the video track, and turning its frames into upright RGB."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from nreal_observer.devices.cameras.camera import Picture, plausible_rate

ROTATIONS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


def open_input(source: str, **options: Any) -> InputContainer:
    if int(av.__version__.partition(".")[0]) < 19:
        options["metadata_errors"] = "replace"  # or a title that is not UTF-8 raises; later releases need no telling
    container = av.open(source, "r", **options)
    assert isinstance(container, InputContainer)
    return container


def fraction_of(ratio: Any) -> Fraction | None:
    """None for one that is unknown. PyAV has its own type for these from release 19."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio and ratio.denominator else None


def frame_rate(track: av.VideoStream) -> Fraction:
    return plausible_rate(fraction_of(track.guessed_rate), fraction_of(track.average_rate))


def video_track(container: InputContainer) -> av.VideoStream | None:
    """The first video track that is not cover art."""
    tracks = [track for track in container.streams.video if not track.disposition & Disposition.attached_pic]
    return tracks[0] if tracks else None


class RgbConverter:
    def __init__(self) -> None:
        self._reformatter = VideoReformatter()

    def convert(self, frame: av.VideoFrame, anticlockwise_degrees: float) -> NDArray[np.uint8]:
        converted = self._reformatter.reformat(frame, format="rgb24", src_color_range=frame.color_range, threads=1)
        rgb = converted.to_ndarray()
        turn = ROTATIONS.get(round(anticlockwise_degrees / 90) % 4)
        return np.ascontiguousarray(rgb.copy() if turn is None else cv2.rotate(rgb, turn), dtype=np.uint8)


class Decoder:
    def __init__(self, container: InputContainer, track: av.VideoStream) -> None:
        self.packets = 0
        self.damaged_packets = 0
        self._container = container
        self._track = track
        self._converter = RgbConverter()

    def frames(self) -> Iterator[av.VideoFrame]:
        for packet in self._container.demux(self._track):
            self.packets += bool(packet.size)
            try:
                yield from self._track.decode(packet)
            except av.InvalidDataError:
                self.damaged_packets += 1

    def picture(self, frame: av.VideoFrame, t_ns: int) -> Picture:
        aspect = fraction_of(self._track.sample_aspect_ratio) or Fraction(1)
        is_on_its_side = round(frame.rotation / 90) % 2
        return Picture(self._converter.convert(frame, frame.rotation), t_ns, 1 / aspect if is_on_its_side else aspect)
