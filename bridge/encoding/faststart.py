"""Moves the index of a finished recording to the front of its file, so that a web player can start at once.

FFmpeg copies the recording into a draft, on a background thread. The draft replaces the recording only when it is
whole and on the disk. If anything goes wrong, the recording stays as it is: complete, but with its index at the end.
"""

import logging
import os
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import av

from nreal_observer.bridge.storage.disk_sync import DiskSync
from nreal_observer.calibration.base.drafts import NameLock, draft_of, put_in_place
from nreal_observer.calibration.base.errors import internal_error
from nreal_observer.calibration.base.output_files import real_path

EXIT_WAIT_S = 8.0  # for a copy to end once the process wants to exit. The supervisor kills the process after 20 s
INDEX_BYTES, INDEX_BYTES_PER_PACKET = 8192, 40  # an upper bound on the size of the index

logger = logging.getLogger(__name__)


def start_faststart(paths: Sequence[Path], warn: Callable[[str], None]) -> threading.Thread:
    """Starts the background thread. The caller must have closed the files and released their names."""
    thread = threading.Thread(target=_run, args=(paths, warn), name="faststart", daemon=False)
    thread.start()
    return thread


def _run(paths: Sequence[Path], warn: Callable[[str], None]) -> None:
    for path in filter(Path.is_file, map(real_path, paths)):
        try:
            _replace_with_remux(path)
            logger.info("%s now has its index first", path)
        except (OSError, av.FFmpegError) as error:
            logger.warning("%s keeps its index at the end: %s", path, error)
        except Exception as error:
            logger.exception("Remuxing %s failed", path)
            warn(f"{path} is complete. But: {internal_error('Moving its index to the front', error)}")


def _replace_with_remux(path: Path) -> None:
    with closing(NameLock(path)), draft_of(path) as draft:
        original = path.stat()
        if shutil.disk_usage(path.parent).free < 2 * original.st_size:  # the next recording may need the room
            raise OSError("the disk has too little room for a copy")
        # Syncing as the draft grows keeps the last fsync, which cannot be interrupted, short.
        with closing(DiskSync(draft)) as sync:
            _remux(path, draft)
        sync.check()
        with suppress(OSError):  # some file systems have no modes
            shutil.copymode(path, draft)
        if not os.path.samestat(original, path.stat()):
            raise OSError("another file has taken its name")
        put_in_place(draft, path)  # on Windows, this fails while a player has the recording open


def _remux(path: Path, draft: Path) -> None:
    with av.open(str(path)) as source:
        missing = sum(stream.frames for stream in source.streams)  # packets that are not in the draft yet
        # Room is reserved for the index. The "faststart" flag would shift the whole file in one call instead, during
        # which PyAV holds the GIL, so the live picture would stop.
        options = {"moov_size": str(INDEX_BYTES + INDEX_BYTES_PER_PACKET * missing), "use_editlist": "0"}
        with av.open(str(draft), "w", format="mp4", container_options=options) as copy:
            streams = [copy.add_stream_from_template(stream, opaque=True) for stream in source.streams]
            running_at = time.monotonic()
            for packet in source.demux():
                if threading.main_thread().is_alive():
                    running_at = time.monotonic()
                elif time.monotonic() - running_at >= EXIT_WAIT_S:
                    raise OSError("the program is exiting")
                if packet.size and not packet.is_corrupt:
                    packet.stream = streams[packet.stream_index]
                    copy.mux(packet)
                    missing -= 1
    if missing:
        raise OSError("its index does not match its packets")
