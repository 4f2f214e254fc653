"""A video file's own packets, so that a take can keep them without encoding the pictures again."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av
from av.video.reformatter import ColorRange

from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.colour import is_untagged_hd
from nreal_observer.devices.cameras.decoding import open_input, video_track
from nreal_observer.devices.cameras.pixel_aspect import upright_pixel_aspect

# Those whose packets all carry a presentation time, and which Matroska can hold.
CONTAINERS, CODECS = {"mp4", "matroska"}, {"h264", "hevc", "vp8", "vp9", "mjpeg"}


class FilePacket(NamedTuple):
    data: bytes
    is_key: bool
    shown_ns: int  # from the file's first picture
    decoded_ns: int


class NotCopyableError(Exception):
    pass


class FilePackets:
    """From the key frame before `from_ns`. Its pixel aspect and colours are as a `Segment` record gives them."""

    def __init__(self, path: Path, from_ns: int) -> None:
        self.upcoming: FilePacket | None = None
        try:
            self._container = open_input(str(path.absolute()))
        except (OSError, av.FFmpegError):
            raise NotCopyableError from None
        try:
            self._start(from_ns)
        except NotCopyableError:
            self.close()
            raise

    def until(self, t_ns: int) -> Iterator[FilePacket]:
        """Everything that the picture at this time needs."""
        while self.upcoming and self.upcoming.decoded_ns <= t_ns:
            packet, self.upcoming = self.upcoming, self._read()
            yield packet

    def close(self) -> None:
        self._container.close()

    def _start(self, from_ns: int) -> None:
        track = video_track(self._container)
        if not (track and track.time_base and CONTAINERS & set(self._container.format.name.split(","))):
            raise NotCopyableError
        if track.codec_context.name not in CODECS:
            raise NotCopyableError
        self.track, self._tick_ns = track, float(track.time_base) * SECOND
        try:
            first = next(self._container.decode(track), None)
            if first is None or first.pts is None:
                raise NotCopyableError
            self._first_pts = first.pts
            self.pixel_aspect = upright_pixel_aspect(track, first)
            self.matrix = "bt709" if is_untagged_hd(first) else ""
            self.full_range = first.color_range == ColorRange.JPEG
            self._container.seek(first.pts + round(from_ns / self._tick_ns), stream=track)
        except av.FFmpegError:
            raise NotCopyableError from None
        self._packets = self._container.demux(track)
        self._decoded_ns: int | None = None
        self.upcoming = self._read()
        if self.upcoming is None or self.upcoming.shown_ns > from_ns + SECOND // 1000:
            raise NotCopyableError

    def _read(self) -> FilePacket | None:
        try:
            packet = next((packet for packet in self._packets if packet.size), None)
        except (OSError, av.FFmpegError):
            raise NotCopyableError from None
        if packet is None:
            return None
        if packet.pts is None:
            raise NotCopyableError
        shown_ns = round((packet.pts - self._first_pts) * self._tick_ns)
        if packet.dts is not None:
            decoded_ns = round((packet.dts - self._first_pts) * self._tick_ns)
        else:  # Matroska has none until its frames have been seen out of order
            decoded_ns = shown_ns - SECOND // 2 if self._decoded_ns is None else self._decoded_ns + 1
        if self._decoded_ns is not None and decoded_ns < self._decoded_ns:
            raise NotCopyableError  # its times start again
        self._decoded_ns = decoded_ns
        return FilePacket(bytes(packet), packet.is_keyframe, shown_ns, decoded_ns)
