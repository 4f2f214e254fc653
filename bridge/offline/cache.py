"""Keeps the results of slow work on a take in the program's own folder, so that the work is done once.

An entry is named by a hash of everything that its result depends on, the program included. So a stale entry is never
found, and in time it is removed as the one that was used longest ago.
"""

import hashlib
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import av
import cv2
import msgspec
import numpy as np
import scipy

from nreal_observer.bridge.storage.home import home
from nreal_observer.calibration.base.drafts import remove_abandoned_drafts, write_whole

MAX_BYTES = 500 << 20
SUFFIX = ".solve"
SAMPLE_BYTES = 1 << 16  # of each end of a file. A video is too long to be read whole each time
DIGEST_BYTES = hashlib.sha256().digest_size
CODE_FOLDERS = ("calibration", "devices/app_view", "devices/media", "bridge/look", "bridge/offline", "bridge/take")

Result = TypeVar("Result")

logger = logging.getLogger(__name__)


def cache_folder() -> Path:
    return home() / "solves"


def key_of(*inputs: object) -> str:
    """Returns the name of the entry for these inputs, which may hold dataclasses, arrays and marker dictionaries."""
    encoded = msgspec.msgpack.encode([_program_digest(), *inputs], enc_hook=_as_plain)
    return hashlib.sha256(encoded).hexdigest()[:40]


def file_stamps(paths: Iterable[Path]) -> list[object]:
    """Returns what tells these files from others, and from their own earlier versions, wherever they are moved."""
    stamps: list[object] = []
    for path in sorted(paths):
        with suppress(OSError), path.open("rb") as file:
            status, start = os.fstat(file.fileno()), file.read(SAMPLE_BYTES)
            file.seek(max(status.st_size - SAMPLE_BYTES, 0))
            digest = hashlib.sha256(start + file.read(SAMPLE_BYTES)).digest()
            stamps.append((os.fsencode(path.name), status.st_size, status.st_mtime_ns, digest))
    return stamps


def cached(
    key: str, kind: type[Result], compute: Callable[[], Result], *, is_lasting: Callable[[], bool] = lambda: True
) -> Result:
    """Returns the stored result, or else computes it. It is stored if `is_lasting` then says so.

    A new result is decoded from its own bytes too, so that it is exactly what a later run will read.
    """
    path = cache_folder() / f"{key}{SUFFIX}"
    with suppress(OSError, msgspec.DecodeError):
        data = path.read_bytes()
        if data[:DIGEST_BYTES] == _checksum(key, body := data[DIGEST_BYTES:]):
            with suppress(OSError):
                os.utime(path)
            return msgspec.msgpack.decode(body, type=kind)
    body = msgspec.msgpack.encode(compute(), enc_hook=_as_plain)
    if is_lasting() and len(body) < MAX_BYTES:
        try:
            _make_room(MAX_BYTES - len(body))
            write_whole(path, _checksum(key, body) + body)
        except OSError as error:  # the only cost is that the work is done again
            logger.warning("%s cannot be kept: %s", path, error)
    return msgspec.msgpack.decode(body, type=kind)


def _checksum(key: str, body: bytes) -> bytes:
    return hashlib.sha256(key.encode() + body).digest()


def _make_room(limit_bytes: int) -> None:
    remove_abandoned_drafts(cache_folder())
    entries = []
    for path in cache_folder().glob(f"*{SUFFIX}"):
        with suppress(OSError):  # another render has removed it
            entries.append((path.stat().st_mtime_ns, path.stat().st_size, path))
    kept_bytes = 0
    for _, size, path in sorted(entries, reverse=True):
        if (kept_bytes := kept_bytes + size) > limit_bytes:
            with suppress(OSError):
                path.unlink()


def _as_plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, value.tobytes()
    if isinstance(value, cv2.aruco.Dictionary):
        return value.bytesList, value.markerSize, value.maxCorrectionBits
    raise NotImplementedError(type(value))


@cache
def _program_digest() -> bytes:
    digest = hashlib.sha256(" ".join((av.__version__, cv2.__version__, np.__version__, scipy.__version__)).encode())
    for folder in CODE_FOLDERS:
        for path in sorted((Path(__file__).parents[2] / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()
