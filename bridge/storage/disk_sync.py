"""Forces a growing file to the disk, so that a power cut loses only its last second or two."""

import errno
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

SYNC_EVERY_S = 1.0
DATA_LOST = (errno.EIO, errno.ENOSPC, errno.EDQUOT)  # other errors only say that the file system cannot sync


class DiskSync:
    """Syncs one file on a thread of its own, because a slow disk can take seconds to answer."""

    def __init__(self, path: Path) -> None:
        self._folder = path.absolute().parent
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
        self._failure: OSError | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="disk sync", daemon=True)
        self._thread.start()

    def check(self) -> None:
        """Raises the error of a sync that lost data. The system reports such an error only once."""
        if self._failure:
            raise self._failure

    def close(self) -> None:
        """Syncs the file for the last time, and ends the thread."""
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        for folder in (self._folder, self._folder.parent):  # a take's folder is as new as its files
            _sync_folder(folder)
        while not self._closing.wait(SYNC_EVERY_S):
            self._sync()
        self._sync()
        os.close(self._descriptor)

    def _sync(self) -> None:
        try:
            os.fsync(self._descriptor)
            if sys.platform == "darwin":  # there, fsync leaves the data in the drive's cache
                import fcntl

                fcntl.fcntl(self._descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno in DATA_LOST:
                self._failure = error


def _sync_folder(folder: Path) -> None:
    """Makes a new file's name durable. Windows cannot open a folder, and does not need this."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
