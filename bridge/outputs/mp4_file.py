"""The bytes of an MP4, kept playable at every moment and finished with the index at the front.

While it grows, the file is a run of fragments. FFmpeg ends it with an index of them all, which belongs in front.
A short file is copied for that, and replaces itself. A long one would take too long, so once it has grown to
HEAD_BYTES it skips as many bytes again. On finishing, its head moves into that gap and the index takes its place:

    growing    ftyp | head            | free     | fragments
    then       ftyp | mdat ...........  head       fragments | moov
    finished   ftyp | moov | mdat ....  head       fragments

Each step writes where no player looks, and is then switched on by writing one box header.
"""

import io
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from nreal_observer.bridge.outputs.boxes import boxes, header, long_header, shifted
from nreal_observer.bridge.outputs.disk_sync import DiskSync
from nreal_observer.calibration.drafts import draft_of, put_in_place

HEAD_BYTES = 16 << 20  # holds the index of some nine hours at 30 fps
MAX_COPIED_BYTES = 128 << 20
BLOCK = 1 << 20


class Mp4File:
    """FFmpeg writes to memory, and `commit` to the disk, so that only whole fragments get there."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("w+b", buffering=0)
        self._sync = DiskSync(path)
        self._pending = io.BytesIO()
        self._position = 0
        self._committed = 0  # as FFmpeg counts, without the gap
        self._gap = 0  # its place and its size alike

    def write(self, data: bytes) -> int:
        # FFmpeg goes back into what is committed only to switch its own index on, which `finish` does instead.
        if self._position >= self._committed:
            self._pending.seek(self._position - self._committed)
            self._pending.write(data)
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        end = self._committed + len(self._pending.getvalue()) if whence == os.SEEK_END else 0
        self._position = offset + (self._position if whence == os.SEEK_CUR else end)
        return self._position

    def tell(self) -> int:
        return self._position

    def commit(self) -> None:
        if data := self._pending.getvalue():
            self._append(data)
            self._pending = io.BytesIO()
            self._sync.check()

    def finish(self) -> None:
        """Call it once FFmpeg has closed. Only a failure to keep the last fragments is raised."""
        *fragments, (kind, index) = list(boxes(self._pending.getvalue())) or [(b"", b"")]
        self._append(b"".join(box for _, box in fragments) + (b"" if kind == b"moov" else index))
        self._sync.close()  # Windows does not replace a file that is open
        self._sync.check()
        if kind != b"moov":
            return
        if self._committed <= MAX_COPIED_BYTES:
            with suppress(OSError):  # no room for a copy
                self._replace_with_copy(index)
                return
        if self._gap and not self._file.closed:
            with suppress(OSError):
                self._finish_in_place(index)

    def close(self) -> None:
        self._sync.close()
        self._file.close()

    def _append(self, data: bytes) -> None:
        end = self._committed + self._gap
        gap = self._committed if self._committed >= HEAD_BYTES and not self._gap and data else 0
        try:
            if gap:
                _write_at(self._file, end, header(b"free", gap))
            _write_at(self._file, end + gap, data)
        except OSError:
            with suppress(OSError):
                self._file.truncate(end)
            raise
        self._gap += gap
        self._committed += len(data)

    def _replace_with_copy(self, index: bytes) -> None:
        path = self._path.resolve()
        if not path.is_file() or not os.path.samestat(path.stat(), os.fstat(self._file.fileno())):
            raise FileNotFoundError  # it was moved while it grew, and the name may be another file's by now
        front = self._front()
        moved = shifted(index, len(shifted(index, 0)) + 16)
        front += moved + long_header(b"mdat", 16 + self._committed - len(front))
        start, head_end = len(self._front()), self._gap or self._committed
        with draft_of(path) as draft:
            with draft.open("wb", buffering=0) as copy:
                _write_at(copy, 0, front)
                self._copy(start, head_end, copy, len(front))
                self._copy(head_end + self._gap, self._committed + self._gap, copy, len(front) + head_end - start)
            with suppress(OSError):  # some file systems have no modes
                shutil.copymode(path, draft)
            self._file.close()
            with suppress(PermissionError):  # Windows does not replace a file that a player or a scanner has open
                put_in_place(draft, path)
                return
        self._file = path.open("r+b", buffering=0)
        self._finish_in_place(index)

    def _finish_in_place(self, index: bytes) -> None:
        """A file without a gap keeps its index at the end."""
        start, end = len(self._front()), self._committed + self._gap
        index = shifted(index, self._gap)
        try:
            self._copy(start, self._gap, self._file, self._gap + start)
            _write_at(self._file, end, header(b"free", len(index)) + index[8:])
            self._switch(end, index[:8])  # players heed only the first index, so this one waits for the next switch
        except OSError:
            self._file.truncate(end)
            raise
        self._switch(start, long_header(b"mdat", end - start))
        if len(index) + 16 <= self._gap:
            _write_at(self._file, start + 16, index[16:] + long_header(b"mdat", end - start - len(index)))
            self._switch(start, index[:16])
            self._file.truncate(end)

    def _switch(self, position: int, box_header: bytes) -> None:
        os.fsync(self._file.fileno())
        _write_at(self._file, position, box_header)
        os.fsync(self._file.fileno())

    def _front(self) -> bytes:
        """The `ftyp` box."""
        self._file.seek(0)
        return next(boxes(self._file.read(256)))[1]

    def _copy(self, start: int, end: int, target: BinaryIO, to: int) -> None:
        for position in range(start, end, BLOCK):
            self._file.seek(position)
            _write_at(target, to + position - start, self._file.read(min(BLOCK, end - position)))


def _write_at(file: BinaryIO, position: int, data: bytes) -> None:
    file.seek(position)
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
