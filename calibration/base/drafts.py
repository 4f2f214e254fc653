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
LOCK_WAIT_S = 0.2  # another command may hold a lock for a moment, only to see whether it is in use
UPDATE_WAIT_S = 10.0
REPLACE_RETRIES, REPLACE_PAUSE_S = 50, 0.02


class NameLock:
    """Locks one file name against all other commands and threads. It raises `TimeoutError` if the name is locked."""

    def __init__(self, path: Path, wait_s: float = LOCK_WAIT_S) -> None:
        self._file = _beside(path, LOCK_SUFFIX)
        self._lock = FileLock(self._file, thread_local=False)
        self._lock.acquire(timeout=wait_s, poll_interval=0.01)
        shutil.rmtree(_beside(path, DRAFT_SUFFIX), ignore_errors=True)

    def close(self) -> None:
        if self._lock.is_locked:
            # Windows cannot delete an open file. Other systems delete before the release, as a later
            # deletion could remove the lock that another process has just taken.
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
    """Lists a folder, apart from locks and drafts. The list is empty if the folder does not exist."""
    entries = folder.iterdir() if folder.exists() else ()
    return [entry for entry in entries if not entry.name.endswith((LOCK_SUFFIX, DRAFT_SUFFIX))]


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Yields a path of the same name in a draft folder, which is removed afterwards. Hold the `NameLock` first."""
    folder = _beside(path, DRAFT_SUFFIX)
    folder.mkdir()
    try:
        yield folder / path.name
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def put_in_place(draft: Path, path: Path, replace: bool = True) -> None:
    """Syncs a draft and renames it to `path`. Without `replace`, it raises `FileExistsError` if `path` exists."""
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
    """Reads, modifies and writes a file under its lock.

    `new_content` reads the file itself, and returns the new bytes, or None to leave the file unchanged.
    """
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(NameLock(path, UPDATE_WAIT_S)):
        if (data := new_content()) is not None:
            with draft_of(path) as draft:
                draft.touch(mode)
                draft.write_bytes(data)
                put_in_place(draft, path)


def write_whole(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Replaces one of the program's own files atomically: it has all of its old content, or all of the new."""
    update_file(path, lambda: data, mode)


def _replace_when_free(draft: Path, path: Path) -> None:
    """Retries on Windows, which cannot replace a file that a virus scanner or another command has open."""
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
