"""The errors that users see, and functions that make text safe to show in them."""

import ctypes
import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

FIRST_WINSOCK_ERROR = 10000


class UserError(Exception):
    """A fault that the user can correct. Its message names the cause and the fix, and is shown with no traceback."""


class LaterVersionError(UserError):
    """A stored file has a later format than this release reads. Unlike a damaged file, it must not be rebuilt."""


def warn_user(text: str) -> None:
    """Prints a warning on standard error, and logs it. The log itself never prints."""
    logging.getLogger(__name__).warning("%s", text, stacklevel=2)
    with suppress(OSError):  # a closed terminal must not stop the work
        print(text, file=sys.stderr)


def os_reason(error: Exception) -> str:
    """Returns the system's description of a failure, without the errno and the path that `str` adds."""
    reason = str(getattr(error, "strerror", None) or error)
    # On Windows, FFmpeg has no words for network errors.
    if sys.platform == "win32" and (found := re.fullmatch(r"Error number -(\d+) occurred", reason)):
        number = int(found[1])
        reason = os.strerror(number) if number < FIRST_WINSOCK_ERROR else ctypes.FormatError(number)
    return reason.rstrip(".")


def cannot_write(path: object, error: Exception) -> UserError:
    return UserError(f"{path}: cannot be written ({os_reason(error)}). Check the folder and the free space.")


@contextmanager
def write_errors(path: object) -> Iterator[None]:
    """Turns an `OSError` inside the block into the `cannot_write` error for this path."""
    try:
        yield
    except OSError as error:
        raise cannot_write(path, error) from None


def internal_error(what: str, error: BaseException) -> UserError:
    """Returns the message for an exception that we did not expect. The caller logs the traceback."""
    return UserError(
        f"{what} stopped because of a fault in nreal-observer ({type(error).__name__}). "
        "'nreal-observer doctor --report FILE.zip' gathers the log for a bug report."
    )


def printable(text: str, limit: int = 80) -> str:
    """Shortens untrusted text and replaces its control characters, so that it is safe in a message."""
    shown = "".join(letter if letter.isprintable() else "?" for letter in text[:limit])
    return shown + "…" if len(text) > limit else shown


def readable(text: str) -> str:
    """Returns text that UTF-8 can encode. A file name's undecodable bytes are shown as Latin-1, their usual origin."""
    latin = re.sub("[\udca0-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), text)
    return latin.encode(errors="replace").decode()


def cell_text(text: str) -> str:
    """Makes untrusted text safe in a CSV cell. A leading space keeps a spreadsheet from reading it as a formula."""
    return " " * text.startswith(("=", "+", "-", "@")) + printable(text, 255)
