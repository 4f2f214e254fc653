"""Checks a take's video file against the CRC-32 that each part of it carries, which FFmpeg writes but never reads."""

import io
import re
import zlib
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, cast

import av
from av.container import InputContainer

from nreal_observer.bridge.take.checksums import (
    MAX_CORRECTED_BYTES,
    differ_in_one_byte,
    next_match,
    one_byte_corrections,
)
from nreal_observer.devices.media.tracks import open_input, video_track

SEGMENT_ID, CLUSTER_ID = 0x18538067, 0x1F43B675
CRC_HEAD = b"\xbf\x84"
CLUSTER_PATTERN = re.compile(re.escape(CLUSTER_ID.to_bytes(4)) + b".{1,8}" + re.escape(CRC_HEAD), re.DOTALL)
# Every take's video starts with these bytes, which have no checksum: the EBML header, and the id of the segment.
FILE_HEAD = bytes.fromhex("1a45dfa3a34286810142f7810142f2810442f381084282886d6174726f736b6142878104428581021853806701")
MAX_HEAD_BYTES = 18  # an id, a size and a checksum
MAX_ELEMENT_BYTES = 256 << 20
MAX_CORRECTIONS = 100


@dataclass
class MatroskaScan:
    """Lists the frames that a file holds, by their times in it, and its damage. No frame is decoded for it."""

    corrections: dict[int, int] = field(default_factory=dict)  # the right value of each changed byte, by offset
    damaged: list[tuple[int, int]] = field(default_factory=list)  # ranges of bytes, in order
    is_cut_short: bool = False
    intact_ms: "array[int]" = field(default_factory=lambda: array("q"))  # the frames whose own bytes are right
    doubtful_ms: set[int] = field(default_factory=set)  # the damaged frames, and those predicted from them
    corrected_ms: list[int] = field(default_factory=list)  # a frame near each corrected byte

    def is_damaged_at(self, offset: int) -> bool:
        at = bisect_right(self.damaged, offset, key=lambda span: span[0])
        return at > 0 and offset < self.damaged[at - 1][1]


def scan_matroska(path: Path) -> MatroskaScan:
    """Checks a file and lists its frames. If it cannot be read to its end, the scan holds the frames before that."""
    scan = MatroskaScan()
    with suppress(OSError), path.open("rb") as file:
        _check_elements(file, path.stat().st_size, scan)
        _read_frames(path, scan)
        if not scan.intact_ms and not scan.doubtful_ms:
            file.seek(0)
            pairs = enumerate(zip(file.read(len(FILE_HEAD)), FILE_HEAD, strict=False))
            scan.corrections |= {at: right for at, (found, right) in pairs if found != right}
            _read_frames(path, scan)
    return scan


def _read_frames(path: Path, scan: MatroskaScan) -> None:
    with suppress(OSError, av.FFmpegError), open_matroska(path, scan) as container:
        if track := video_track(container):
            _list_frames(container.demux(track), scan)


@contextmanager
def open_matroska(path: Path, scan: MatroskaScan | None) -> Iterator[InputContainer]:
    """Opens the file with the scan's corrections applied. The file itself is not changed."""
    with ExitStack() as stack:
        source = str(path.absolute())
        if scan and scan.corrections:
            source = cast("str", stack.enter_context(_CorrectedFile(path, scan.corrections)))  # PyAV takes either
        yield stack.enter_context(open_input(source, format="matroska"))


class _CorrectedFile(io.FileIO):
    def __init__(self, path: Path, corrections: dict[int, int]) -> None:
        super().__init__(path)
        self._corrections = corrections

    def read(self, size: int | None = -1, /) -> bytes:
        start, data = self.tell(), bytearray(super().read(size))
        for offset, value in self._corrections.items():
            if 0 <= offset - start < len(data):
                data[offset - start] = value
        return bytes(data)


def _check_elements(file: BinaryIO, size: int, scan: MatroskaScan) -> None:
    at = 0
    while at < size:
        file.seek(at)
        head = file.read(MAX_HEAD_BYTES).ljust(MAX_HEAD_BYTES, b"\0")
        id_bytes = 9 - head[0].bit_length()
        size_bytes = 9 - head[id_bytes].bit_length()
        element, body = int.from_bytes(head[:id_bytes]), at + id_bytes + size_bytes
        end = body + int.from_bytes(head[id_bytes : id_bytes + size_bytes]) - (1 << 7 * size_bytes)
        if element == SEGMENT_ID:  # it contains all the other elements
            at = body
            continue
        is_plausible = id_bytes <= 4 and size_bytes <= 8 and end <= min(size, body + MAX_ELEMENT_BYTES)
        if is_plausible and _is_intact(file, body, end, scan):
            if id_bytes == 4 and differ_in_one_byte(element, CLUSTER_ID):
                right = enumerate(CLUSTER_ID.to_bytes(4))
                scan.corrections |= {at + place: value for place, value in right if head[place] != value}
            at = end
            continue
        following = next_match(file, at + 1, CLUSTER_PATTERN, MAX_HEAD_BYTES)
        scan.is_cut_short = following >= size and end > size
        if not scan.is_cut_short:
            scan.damaged.append((at, following))
        at = following


def _is_intact(file: BinaryIO, body: int, end: int, scan: MatroskaScan) -> bool:
    """Checks an element, and corrects one changed byte if need be. An element with no checksum counts as intact."""
    file.seek(body)
    if end - body < 6 or (head := file.read(6))[:2] != CRC_HEAD:
        return True
    data, checksum = file.read(end - body - 6), int.from_bytes(head[2:], "little")
    if (actual := zlib.crc32(data)) == checksum or differ_in_one_byte(actual, checksum):
        return True
    if len(data) <= MAX_CORRECTED_BYTES and len(scan.corrections) + len(scan.damaged) < MAX_CORRECTIONS:
        for place, value in one_byte_corrections(data, checksum):
            scan.corrections[body + 6 + place] = value
            return True
    return False


def _list_frames(packets: Iterator["av.Packet[Any]"], scan: MatroskaScan) -> None:
    corrected, places_passed, is_doubtful = sorted(scan.corrections, reverse=True), 0, False
    for packet in packets:
        if not packet.size or packet.pts is None or packet.time_base is None:
            continue
        pts_ms, offset = round(packet.pts * float(packet.time_base) * 1000), packet.pos or 0
        places = bisect_right(scan.damaged, offset, key=lambda span: span[0])
        is_damaged = scan.is_damaged_at(offset)
        is_doubtful = is_damaged or (not packet.is_keyframe and (is_doubtful or places > places_passed))
        places_passed = places
        if is_doubtful:
            scan.doubtful_ms.add(pts_ms)
        if not is_damaged:
            scan.intact_ms.append(pts_ms)
        while corrected and corrected[-1] < offset + packet.size:
            corrected.pop()
            scan.corrected_ms.append(pts_ms)
    scan.corrected_ms += scan.intact_ms[-1:] * len(corrected)
