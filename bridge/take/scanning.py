"""Finds the next whole part of a damaged file, by the bytes that each part starts with."""

import re
from typing import BinaryIO

BLOCK_BYTES = 1 << 16


def next_match(file: BinaryIO, at: int, pattern: re.Pattern[bytes], longest: int) -> int:
    """The offset of the first match from `at` on, or the end of the file. No match is over `longest` bytes."""
    while True:
        file.seek(at)
        block = file.read(BLOCK_BYTES)
        if found := pattern.search(block):
            return at + found.start()
        if len(block) < BLOCK_BYTES:
            return at + len(block)
        at += BLOCK_BYTES - longest
