"""Reads files up to a size limit, and decodes the text files that users save."""

from functools import lru_cache
from pathlib import Path

from nreal_observer.calibration.base.errors import UserError, os_reason, warn_user

MAX_FILE_BYTES = 16 << 20
UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
# These are what Windows calls "ANSI" in each language. Fewer candidates mean fewer wrong guesses on a short file.
CODE_PAGES = ("cp874", "cp932", "gb18030", "cp949", "big5", *(f"cp{number}" for number in range(1250, 1259)))


class NotTextError(UserError):
    """A file that should hold text is binary."""


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise UserError(f"cannot be read ({os_reason(error)}). Check the path.") from None
    if len(data) > limit:
        raise UserError(f"is over {limit >> 20} MB, which is too large for this kind of file. Check the path.")
    return data


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """Reads a file that a user has saved, in any editor's encoding and with any line ending."""
    return decode_text(read_bytes(path, limit), path)


def decode_text(data: bytes, path: Path) -> str:
    """Decodes bytes that were read from `path`, as `read_text` does."""
    import chardet  # imported late, as it takes 50 ms to load in each of the service's processes

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=UNICODE + CODE_PAGES, compat_names=False)
    encoding = found["encoding"]
    if encoding is None or "\0" in (text := data.decode(encoding, errors="replace")):
        raise NotTextError("is not a text file. Check the path.")
    if encoding not in UNICODE:
        _warn_once(path, encoding)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_utf8(path: Path) -> str:
    """Reads a file that a program wrote. It allows the byte order mark that Notepad adds when it saves the file."""
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"is damaged (byte {error.start} is not UTF-8). Restore it, or save it as UTF-8.") from None


@lru_cache(maxsize=100)
def _warn_once(path: Path, encoding: str) -> None:
    warn_user(
        f"Warning: {path} is not in Unicode, so it is read as {encoding}. "
        "If its letters come out wrong, save it as UTF-8."
    )
