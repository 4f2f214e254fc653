"""Checks an asset's size from its header alone, because a small file can hold a huge picture."""

import struct
from collections.abc import Iterator
from contextlib import suppress

MESH_HEAD = struct.Struct("<IIB")
MAX_TRIANGLES = 500_000
MAX_TEXTURE_SIDE = 4096

PNG, JPEG, WEBP = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"RIFF"
JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
JPEG_SCAN_MARKER = 0xDA
MAX_SEGMENTS = 1000  # before the pixels


def triangles_in(asset: bytes) -> int:
    """Returns the number of triangles, or 0 if the asset is not a mesh."""
    if len(asset) < MESH_HEAD.size:
        return 0
    vertices, indices, _ = MESH_HEAD.unpack_from(asset)
    return indices // 3 if 12 * (vertices + indices // 3) <= len(asset) else 0


def refusal_of(asset: bytes) -> str | None:
    """Returns why an asset is too large to draw, or None. The studio reports an asset that is only damaged."""
    if (triangles := triangles_in(asset)) > MAX_TRIANGLES:
        return f"has {triangles:,} triangles, and the limit is {MAX_TRIANGLES:,}"
    if not asset.startswith((PNG, JPEG, WEBP)):
        return None
    sides: list[int] = []
    with suppress(struct.error):
        sides = list(_png_sides(asset) if asset.startswith(PNG) else _jpeg_sides(asset))
    if not sides:
        return "is not a PNG or JPEG that can be read"
    if max(sides) > MAX_TEXTURE_SIDE:
        return f"is {max(sides):,} pixels across, and the limit is {MAX_TEXTURE_SIDE:,}"
    return None


def _png_sides(data: bytes) -> Iterator[int]:
    at = len(PNG)
    for _ in range(MAX_SEGMENTS):
        length, kind = struct.unpack_from(">I4s", data, at)
        if kind == b"IDAT":
            return
        if kind == b"IHDR":
            yield from struct.unpack_from(">II", data, at + 8)
        at += 12 + length
    raise struct.error


def _jpeg_sides(data: bytes) -> Iterator[int]:
    at = 2
    for _ in range(MAX_SEGMENTS):
        lead, marker, length = struct.unpack_from(">BBH", data, at)
        if marker == JPEG_SCAN_MARKER and lead == 0xFF:
            return
        if lead != 0xFF or marker < 0xC0 or 0xD0 <= marker <= 0xD9:
            break
        if marker in JPEG_FRAME_MARKERS:
            yield from struct.unpack_from(">HH", data, at + 5)
        at += 1 if marker == 0xFF else 2 + length  # any marker may be padded with more 0xFF
    raise struct.error
