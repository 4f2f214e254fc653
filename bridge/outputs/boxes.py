"""The little of MP4's box structure (ISO 14496-12) that moving an index needs."""

import struct
from collections.abc import Iterator

import numpy as np

PARENTS_OF_OFFSETS = (b"moov", b"trak", b"mdia", b"minf", b"stbl")


def header(kind: bytes, size: int) -> bytes:
    """`size` counts the header too."""
    return struct.pack(">I4s", size, kind)


def long_header(kind: bytes, size: int) -> bytes:
    return struct.pack(">I4sQ", 1, kind, size)


def boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each box's kind, and the whole box."""
    start = 0
    while start + 8 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, start)
        size = max(size, 8)
        yield kind, data[start : start + size]
        start += size


def shifted(index: bytes, by: int) -> bytes:
    """The `moov` box for media that has moved. Its offsets become 64 bits wide, so its size does not depend on `by`."""
    kind = index[4:8]
    if kind in PARENTS_OF_OFFSETS:
        body = b"".join(shifted(child, by) for _, child in boxes(index[8:]))
    elif kind in (b"stco", b"co64"):
        offsets = np.frombuffer(index, ">u4" if kind == b"stco" else ">u8", offset=16).astype(np.int64)
        kind, body = b"co64", index[8:16] + (offsets + by).astype(">u8").tobytes()
    else:
        return index
    return header(kind, 8 + len(body)) + body
