"""Keeps a phone's own stream in the take's folder, as it came and without encoding it again."""

import csv
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.stream import Stream

from nreal_observer.calibration.errors import cell_text
from nreal_observer.devices.phone.decoder import FFMPEG_CODECS
from nreal_observer.devices.phone.packets import Video

COLUMNS = ("file", "frame", "t_ns", "width", "height", "rotation", "lens")
OPTIONS = {"cluster_time_limit": "200", "flush_packets": "1"}  # so that a kill loses little


class CameraStore:
    """Starts a new file whenever the stream starts afresh or changes its codec, size or orientation."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._index_file = (folder / "frames.csv").open("w", buffering=1, encoding="utf-8", newline="")
        self._index = csv.writer(self._index_file)
        self._index.writerow(COLUMNS)
        self._files = 0
        self._segment: tuple[OutputContainer, Stream, Video] | None = None
        self._last: tuple[int, int] = (0, -1)  # seq and pts

    def write(self, header: Video, payload: bytes) -> None:
        if self._segment and (_kind(header) != _kind(self._segment[2]) or header.seq <= self._last[0]):
            self._close_segment()
        if self._segment is None:
            if not header.key:
                return  # nothing could decode it
            self._open_segment(header)
        assert self._segment
        container, stream, first = self._segment
        packet = av.Packet(payload)
        packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, 1000), header.key
        packet.pts = packet.dts = pts = max(round(header.t_ms - first.t_ms), self._last[1] + 1)
        container.mux(packet)
        self._last = (header.seq, pts)
        lens = cell_text(header.lens)
        self._index.writerow(
            (self._name, header.frame, header.t_ns, header.width, header.height, header.rotation, lens)
        )

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._index_file.close)
            self._close_segment()

    def abandon(self) -> None:
        with suppress(OSError, av.FFmpegError):
            self.close()

    @property
    def _name(self) -> str:
        return f"camera-{self._files}.mkv"

    def _open_segment(self, header: Video) -> None:
        self._files += 1
        container = av.open(str((self._folder / self._name).absolute()), "w", container_options=OPTIONS)
        stream = container.add_mux_stream(FFMPEG_CODECS[header.codec], width=header.width, height=header.height)
        self._segment, self._last = (container, stream, header), (0, -1)

    def _close_segment(self) -> None:
        segment, self._segment = self._segment, None
        if segment:
            segment[0].close()


def _kind(header: Video) -> tuple[object, ...]:
    return header.codec, header.width, header.height, header.rotation
