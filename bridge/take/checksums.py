"""Detects and repairs damage in a take's files: checksums, correction of one changed byte, and resynchronisation."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

BLOCK_BYTES = 1 << 16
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


class FileChecksums:
    """Computes the checksums of the files that `render` reads. The log and the videos carry their own."""

    def __init__(self, take: Path) -> None:
        self._take = take
        self._known: dict[Path, tuple[tuple[int, int], int]] = {}  # each file's size and time of change, and checksum

    def of_new_files(self) -> dict[str, int]:
        """Returns the checksums of the files that are new or changed since the last call, by their paths."""
        checksums = {}
        for path in sorted(path for pattern in CHECKED_FILES for path in self._take.glob(pattern)):
            name = path.relative_to(self._take).as_posix()
            if name.isprintable() and not path.name.startswith(".") and path.suffix != ".part":
                with suppress(OSError):  # it is a folder
                    stamp = ((facts := path.stat()).st_size, facts.st_mtime_ns)
                    alike = {other: checksum for other, (known, checksum) in self._known.items() if known == stamp}
                    if path not in alike:
                        # An edited scene's unchanged models are hard links, which need not be read again.
                        original = next(filter(path.samefile, alike), None)
                        checksums[name] = alike[original] if original else checksum_of(path)
                        self._known[path] = (stamp, checksums[name])
        return checksums


def one_byte_corrections(data: bytes, checksum: int) -> Iterator[tuple[int, int]]:
    """Yields the position and new value of each single byte whose change would give the data this checksum.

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
    """Returns whether two 32-bit numbers differ in exactly one byte, as when a stored checksum is what changed."""
    return (first ^ second).to_bytes(4).count(0) == 3


def next_match(file: BinaryIO, at: int, pattern: re.Pattern[bytes], longest: int) -> int:
    """Returns the offset of the first match from `at` on, or the file's size. No match may exceed `longest` bytes."""
    while True:
        file.seek(at)
        block = file.read(BLOCK_BYTES)
        if found := pattern.search(block):
            return at + found.start()
        if len(block) < BLOCK_BYTES:
            return at + len(block)
        at += BLOCK_BYTES - longest
