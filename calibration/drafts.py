"""Writes files atomically: lock the name, write a draft, and put the draft in place when it is whole.

While NAME is written, the file NAME.nreal-lock and the folder NAME.nreal-draft lie beside it. The system releases the
lock when its process ends, which is how the draft of a killed command is told from one that is in use. Nothing here
needs hard links, which FAT and exFAT lack. For a name that a user gave, use `output_files`, which adds the checks.
"""

import hashlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

LOCK_SUFFIX, DRAFT_SUFFIX = ".nreal-lock", ".nreal-draft"
MAX_NAME_BYTES = 200  # leaves room for the suffixes
GLANCE_S = 0.2  # another command may hold a lock for a moment, only to see whether it is in use
UPDATE_WAIT_S = 10.0
REPLACE_RETRIES, REPLACE_PAUSE_S = 50, 0.02


class NameLock:
    """The sole right to write one name, among all commands and threads. Raises `TimeoutError` if another has it."""

    def __init__(self, path: Path, wait_s: float = GLANCE_S) -> None:
        self._file = _beside(path, LOCK_SUFFIX)
        self._lock = FileLock(self._file, thread_local=False)
        self._lock.acquire(timeout=wait_s, poll_interval=0.01)
        shutil.rmtree(_beside(path, DRAFT_SUFFIX), ignore_errors=True)

    def close(self) -> None:
        if self._lock.is_locked:
            # Windows cannot delete an open file. Elsewhere it must go first, or another's new lock could go with it.
            if os.name == "nt":
                self._lock.release()
            with suppress(OSError):
                self._file.unlink()
            self._lock.release()


def remove_abandoned_drafts(folder: Path) -> None:
    """Removes the locks and drafts that killed commands left in this folder."""
    for lock in list(folder.glob(f"*{LOCK_SUFFIX}")):
        with suppress(OSError):
            NameLock(lock.with_name(lock.name.removesuffix(LOCK_SUFFIX)), wait_s=0).close()


def finished_entries(folder: Path) -> list[Path]:
    """What a folder holds, apart from locks and drafts. A folder that is not there holds nothing."""
    entries = folder.iterdir() if folder.exists() else ()
    return [entry for entry in entries if not entry.name.endswith((LOCK_SUFFIX, DRAFT_SUFFIX))]


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A path of the same name in a draft folder, which is removed afterwards. The caller holds the `NameLock`."""
    folder = _beside(path, DRAFT_SUFFIX)
    folder.mkdir()
    try:
        yield folder / path.name
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def put_in_place(draft: Path, path: Path, replace: bool = True) -> None:
    """Without `replace`, it raises `FileExistsError` if the name is taken."""
    with draft.open("r+b") as file:
        os.fsync(file.fileno())  # or a power cut could leave an empty file in place of the old one
    if not replace:
        path.touch(exist_ok=False)
    try:
        _replace_when_free(draft, path)
    except OSError:
        if not replace:
            path.unlink()
        raise


def update_file(path: Path, new_content: Callable[[], bytes | None], mode: int = 0o666) -> None:
    """A locked read-modify-write, for saved settings. `new_content` reads the file itself; None leaves it as it is."""
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(NameLock(path, UPDATE_WAIT_S)):
        if (data := new_content()) is not None:
            with draft_of(path) as draft:
                draft.touch(mode)
                draft.write_bytes(data)
                put_in_place(draft, path)


def write_whole(path: Path, data: bytes, mode: int = 0o666) -> None:
    """For the program's own files. The file has either all of its old content or all of the new."""
    update_file(path, lambda: data, mode)


def _replace_when_free(draft: Path, path: Path) -> None:
    """Windows does not replace a file that is open, and a virus scanner or another command may have it for a moment."""
    for _ in range(REPLACE_RETRIES if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(REPLACE_PAUSE_S)
    draft.replace(path)


def _beside(path: Path, suffix: str) -> Path:
    name = os.fsencode(path.name)
    short = path.name if len(name) <= MAX_NAME_BYTES else path.name[:40] + hashlib.sha256(name).hexdigest()[:16]
    return path.parent / f"{short}{suffix}"
