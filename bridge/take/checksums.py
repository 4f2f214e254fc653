"""CRC-32 checksums: of a take's files, and for correcting one changed byte."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

BLOCK_BYTES = 1 << 20
# A CRC-32 also fits a wrong correction, with a chance of 1 in 16 million for each byte of the data.
MAX_CORRECTED_BYTES = 1 << 16
CHECKED_FILES = ("take.json", "logo.*", "board/*", "scene*/**/*", "camera-*-background/*")

_TABLE = [zlib.crc32(bytes([byte])) ^ zlib.crc32(b"\0") for byte in range(256)]
_BYTE_BY_TOP = {entry >> 24: byte for byte, entry in enumerate(_TABLE)}


def checksum_of(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum


def checksums_of(take: Path) -> dict[str, int]:
    """Of the files that `render` reads, by their paths in the take. The log and the videos have their own."""
    checksums = {}
    for path in sorted(path for pattern in CHECKED_FILES for path in take.glob(pattern)):
        name = path.relative_to(take).as_posix()
        if name.isprintable() and not path.name.startswith(".") and path.suffix != ".part":
            with suppress(OSError):  # a folder
                checksums[name] = checksum_of(path)
    return checksums


def corrections(data: bytes, checksum: int) -> Iterator[tuple[int, int]]:
    """Each position and value of one byte that would give the data this checksum.

    A CRC is linear. So the difference between the two checksums is the CRC of the error alone, which is one byte and
    then zeros. This undoes those zeros one by one, until a single byte explains what is left.
    """
    difference = zlib.crc32(data) ^ checksum
    for at in reversed(range(len(data) if difference else 0)):
        error = _BYTE_BY_TOP[difference >> 24]
        difference ^= _TABLE[error]
        if not difference:
            yield at, data[at] ^ error
        difference = difference << 8 | error


def differ_in_one_byte(first: int, second: int) -> bool:
    """For a stored checksum that may itself be what changed."""
    return (first ^ second).to_bytes(4).count(0) == 3
