"""Stores the files that the user chooses for an edit, in the folder NAME.media beside the take."""

import asyncio
import filecmp
import os
import shutil
from contextlib import closing, suppress
from pathlib import Path

from aiohttp import web
from pathvalidate import sanitize_filename

from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.take.edit import media_beside
from nreal_observer.calibration.base.drafts import (
    MAX_NAME_BYTES,
    NameLock,
    draft_of,
    finished_entries,
    put_in_place,
    remove_abandoned_drafts,
)
from nreal_observer.calibration.base.errors import printable, readable, write_errors
from nreal_observer.calibration.base.output_files import numbered_paths, refuse_inside_take

CHUNK_BYTES = 1 << 20
SPARE_BYTES = 200e6  # about a minute of recording, which an upload must leave room for
MAX_SUFFIX = 16


def stored_bytes(take: Path) -> int:
    """Returns the size of all the files that were uploaded for this take."""
    with suppress(OSError):  # the folder is being deleted
        return sum(path.stat().st_size for path in finished_entries(media_beside(take)))
    return 0


def stored_file(take: Path, name: object) -> Path:
    """Returns the file that was uploaded under this name. A request can name no other."""
    for path in finished_entries(media_beside(take)):
        if path.name == name and path.is_file():
            return path.absolute()
    raise RefusalError(400, f"No file named '{printable(str(name))}' has been uploaded for this take.")


async def store_upload(take: Path, request: web.Request) -> Path:
    """Streams the request's body to a file. It replaces no file, and keeps no second copy of the same one."""
    folder = media_beside(take)
    path = folder / _safe_name(request.match_info["file"])
    refuse_inside_take(folder)
    with write_errors(path):
        size, free = request.content_length or 0, shutil.disk_usage(folder.parent).free
        if size + SPARE_BYTES > free:
            amounts = f"{path.name} has {size / 1e6:.0f} MB, and the recordings' disk has {free / 1e6:.0f} MB free"
            raise RefusalError(507, f"{amounts}. Make some room first.")
        folder.mkdir(exist_ok=True)
        remove_abandoned_drafts(folder)
        try:
            lock = NameLock(path, wait_s=0)
        except TimeoutError:
            raise RefusalError(409, f"{path.name} is being copied already.") from None
        with closing(lock), draft_of(path) as draft:
            with draft.open("wb") as file:
                async for chunk in request.content.iter_chunked(CHUNK_BYTES):
                    await asyncio.to_thread(file.write, chunk)
            if not draft.stat().st_size:
                raise RefusalError(400, f"{path.name} is empty. Choose another file.")
            return await asyncio.to_thread(_keep, draft, path)


def _safe_name(given: str) -> str:
    name = sanitize_filename(readable(given), replacement_text="_", max_len=4096).strip(". ")
    stem, suffix = os.path.splitext(name)  # noqa: PTH122  (the name may be empty)
    return (stem.encode()[: MAX_NAME_BYTES // 2].decode(errors="ignore") or "file") + suffix[:MAX_SUFFIX]


def _keep(draft: Path, wanted: Path) -> Path:
    for path in numbered_paths(wanted):
        if not os.path.lexists(path):
            put_in_place(draft, path, replace=False)
            return path
        if path.is_file() and filecmp.cmp(draft, path, shallow=False):
            return path.with_name(next(one.name for one in path.parent.iterdir() if one.samefile(path)))  # its own case
    raise AssertionError("the names never run out")
