"""The error that users see."""

import ctypes
import os
import re
import sys

FIRST_WINSOCK_ERROR = 10000


class UserError(Exception):
    """Something the user can put right. The message names the cause and the fix, and is shown without a traceback."""


def os_reason(error: Exception) -> str:
    """The system's own words for a failure, without the errno and path that `str` adds."""
    reason = str(getattr(error, "strerror", None) or error)
    # On Windows, FFmpeg has no words for network errors.
    if sys.platform == "win32" and (found := re.fullmatch(r"Error number -(\d+) occurred", reason)):
        number = int(found[1])
        reason = os.strerror(number) if number < FIRST_WINSOCK_ERROR else ctypes.FormatError(number)
    return reason.rstrip(".")


def cannot_write(path: object, error: Exception) -> UserError:
    return UserError(f"{path}: cannot be written ({os_reason(error)}). Check the folder and the free space.")


def printable(text: str, limit: int = 80) -> str:
    """Text from the network, made safe to put in a message."""
    shown = "".join(letter if letter.isprintable() else "?" for letter in text[:limit])
    return shown + "…" if len(text) > limit else shown


def readable(text: str) -> str:
    """Text that can be encoded. Bytes of a file's name that are no UTF-8 are shown as Latin-1, their usual origin."""
    latin = re.sub("[\udca0-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), text)
    return latin.encode(errors="replace").decode()


def cell_text(text: str) -> str:
    """The same for a CSV file. The leading space keeps a spreadsheet from reading it as a formula."""
    return " " * text.startswith(("=", "+", "-", "@")) + printable(text, 255)
