"""Encodes and splits Sharing frames: an int32 message id, an int32 body length, a 36-byte target, then the body."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

HEADER = struct.Struct("<ii36s")
TARGET_BYTES = 36
MAX_STOCK_FRAME = 4096  # Nreal's client closes the connection at one byte more
MAX_INCOMING_BODY = 1 << 20

EVERYONE, OTHERS, SERVER = "Everyone", "Others", "Server"


class MessageId(IntEnum):
    """The kinds of frame in Nreal's protocol."""

    LOGIN = 1
    CONTEXT = 111
    CONTEXT_REPLY = 112
    CREATE_ROOM = 1000
    CREATE_ROOM_REPLY = 1001
    JOIN_ROOM = 1010
    JOIN_ROOM_REPLY = 1011
    LEAVE_ROOM = 1020
    LEAVE_ROOM_REPLY = 1021
    ROOM_STATE = 1040
    ROOM_STATE_REPLY = 1041
    CREATE = 1042
    CREATED = 1043
    DESTROY = 1044
    DESTROYED = 1045
    DOWNLOAD = 1050
    DOWNLOAD_REPLY = 1051
    UPLOAD = 1052
    DATA = 1100
    DATA_RELAYED = 1101


class FramingError(Exception):
    """The byte stream is not Sharing, or is out of sync."""


class SharingFrame(NamedTuple):
    """One message. Its target is a client's GUID, or one of `EVERYONE`, `OTHERS` and `SERVER`."""

    kind: int
    target: str
    body: bytes = b""

    @property
    def size(self) -> int:
        return HEADER.size + len(self.body)

    def encode(self) -> bytes:
        return HEADER.pack(self.kind, len(self.body), self.target.encode().ljust(TARGET_BYTES, b"_")) + self.body


class FrameReader:
    """Reassembles frames from reads that may split or join them anywhere."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[SharingFrame]:
        self._buffer += data
        while len(self._buffer) >= HEADER.size:
            kind, length, target = HEADER.unpack_from(self._buffer)
            if not 0 <= length <= MAX_INCOMING_BODY:
                raise FramingError(f"it sent a frame of {length} bytes, so it is not speaking Sharing")
            end = HEADER.size + length
            if len(self._buffer) < end:
                return
            body = bytes(self._buffer[HEADER.size : end])
            del self._buffer[:end]
            yield SharingFrame(kind, target.rstrip(b"_").decode(errors="replace"), body)
