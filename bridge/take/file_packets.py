"""Reads a video file's own packets, so that a take can store them without encoding the frames again."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import av
from av.video.reformatter import ColorRange

from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.media.colour import is_untagged_hd
from nreal_observer.devices.media.pixel_aspect import upright_pixel_aspect
from nreal_observer.devices.media.tracks import open_input, video_track

# The containers whose packets all carry a presentation time, and the codecs that Matroska can hold.
CONTAINERS, CODECS = {"mp4", "matroska"}, {"h264", "hevc", "vp8", "vp9", "mjpeg"}


class FilePacket(NamedTuple):
    """One compressed frame of a video file."""

    data: bytes
    is_key: bool
    shown_ns: int  # both times count from the file's first frame
    decoded_ns: int


class NotCopyableError(Exception):
    """The file's packets cannot be stored in a take as they are."""


@contextmanager
def _reading() -> Iterator[None]:
    """Keeps an error in reading the played file from being taken for an error in writing the take."""
    try:
        yield
    except (OSError, av.FFmpegError) as error:
        raise NotCopyableError(str(error)) from None


class FilePackets:
    """Reads packets from the key frame before `from_ns` on. It also finds the values for its `Segment` record."""

    def __init__(self, path: Path, from_ns: int) -> None:
        self.upcoming: FilePacket | None = None
        with _reading(), ExitStack() as on_error:
            self._container = on_error.enter_context(open_input(str(path.absolute())))
            self._start(from_ns)
            on_error.pop_all()

    def until(self, t_ns: int) -> Iterator[FilePacket]:
        """Yields the further packets that are needed to decode the frame at this time."""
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
        first = next(self._container.decode(track), None)
        if first is None or first.pts is None:
            raise NotCopyableError
        self._first_pts = first.pts
        self.pixel_aspect = upright_pixel_aspect(track, first)
        self.matrix = "bt709" if is_untagged_hd(first) else ""
        self.full_range = first.color_range == ColorRange.JPEG
        self._container.seek(first.pts + round(from_ns / self._tick_ns), stream=track)
        self._packets = self._container.demux(track)
        self._decoded_ns: int | None = None
        self.upcoming = self._read()
        if self.upcoming is None or self.upcoming.shown_ns > from_ns + SECOND // 1000:
            raise NotCopyableError

    def _read(self) -> FilePacket | None:
        with _reading():
            packet = next((packet for packet in self._packets if packet.size), None)
        if packet is None:
            return None
        if packet.pts is None:
            raise NotCopyableError
        shown_ns = round((packet.pts - self._first_pts) * self._tick_ns)
        if packet.dts is not None:
            decoded_ns = round((packet.dts - self._first_pts) * self._tick_ns)
        else:  # Matroska gives no decoding time until it has seen frames out of order
            decoded_ns = shown_ns - SECOND // 2 if self._decoded_ns is None else self._decoded_ns + 1
        if self._decoded_ns is not None and decoded_ns < self._decoded_ns:
            raise NotCopyableError  # the file's times jump back
        self._decoded_ns = decoded_ns
        return FilePacket(bytes(packet), packet.is_keyframe, shown_ns, decoded_ns)
