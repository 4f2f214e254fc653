"""What files and streams share: choosing the video track, and turning its frames into upright RGB."""

from collections.abc import Iterator

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray


def video_track(container: InputContainer) -> av.VideoStream | None:
    """The first video track that is not cover art."""
    tracks = [track for track in container.streams.video if not track.disposition & Disposition.attached_pic]
    return tracks[0] if tracks else None


class Decoder:
    def __init__(self, container: InputContainer, track: av.VideoStream) -> None:
        self.damaged_packets = 0
        self._container = container
        self._track = track
        self._reformatter = VideoReformatter()

    def frames(self) -> Iterator[av.VideoFrame]:
        for packet in self._container.demux(self._track):
            try:
                yield from self._track.decode(packet)
            except av.InvalidDataError:
                self.damaged_packets += 1

    def upright_rgb(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        converted = self._reformatter.reformat(frame, format="rgb24", src_color_range=frame.color_range, threads=1)
        turned = np.rot90(converted.to_ndarray(), round(frame.rotation / 90))
        return np.array(turned, dtype=np.uint8, order="C")  # a copy, as the pipeline draws on it
