"""The take's log: msgpack arrays of `[crc32, body]`, each of a fixed shape that can be found after damage."""

import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from nreal_observer.bridge.take.records import Record, decode_record, encode_record

HEAD = struct.Struct(">2sIcI")
ARRAY_AND_UINT32, BIN32 = b"\x92\xce", b"\xc6"
HEAD_PATTERN = re.compile(re.escape(ARRAY_AND_UINT32) + b"...." + re.escape(BIN32), re.DOTALL)
MAX_BODY_BYTES = 80 << 20  # above the largest upload
SEARCH_BYTES = 1 << 16
MAX_DAMAGED_PLACES = 1000  # a file with more is no log, and checking each false start could take for ever


def framed(record: Record) -> bytes:
    body = encode_record(record)
    return HEAD.pack(ARRAY_AND_UINT32, zlib.crc32(body), BIN32, len(body)) + body


class LogReader:
    """Passes over damage and a torn end, and counts them."""

    def __init__(self, path: Path) -> None:
        self.damaged = 0
        self.is_torn = False
        self._path = path

    def __iter__(self) -> Iterator[Record]:
        self.damaged, self.is_torn = 0, False
        with self._path.open("rb") as file:
            size, at = self._path.stat().st_size, 0
            while at < size and self.damaged < MAX_DAMAGED_PLACES:
                body = _read_body(file, size - at)
                if body is None:
                    at = _next_head(file, at + 1)
                    self.is_torn = at >= size
                    self.damaged += not self.is_torn
                    continue
                at += HEAD.size + len(body)
                try:
                    yield decode_record(body)
                except (msgspec.DecodeError, ValueError, RecursionError):
                    self.damaged += 1


def _read_body(file: BinaryIO, left: int) -> bytes | None:
    head = file.read(HEAD.size)
    if len(head) < HEAD.size:
        return None
    first, checksum, second, length = HEAD.unpack(head)
    if (first, second) != (ARRAY_AND_UINT32, BIN32) or length > min(left - HEAD.size, MAX_BODY_BYTES):
        return None
    body = file.read(length)
    return body if zlib.crc32(body) == checksum else None


def _next_head(file: BinaryIO, at: int) -> int:
    """Moves to the next place that looks like a record, or to the end."""
    while True:
        file.seek(at)
        block = file.read(SEARCH_BYTES)
        if found := HEAD_PATTERN.search(block):
            return file.seek(at + found.start())
        if len(block) < SEARCH_BYTES:
            return at + len(block)
        at += SEARCH_BYTES - HEAD.size
