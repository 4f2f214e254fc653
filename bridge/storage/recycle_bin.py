"""Removes files so that the user can get them back."""

import ctypes
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from send2trash import send2trash

from nreal_observer.calibration.base.drafts import NameLock
from nreal_observer.calibration.base.errors import UserError, os_reason
from nreal_observer.calibration.base.output_files import unused_path

OWN_BIN = "deleted"
DRIVE_FIXED = 3  # as Windows defines it
WAIT_FOR_WRITER_S = 3.0


def move_to_bin(paths: Sequence[Path]) -> Path | None:
    """Moves files and folders to the system's bin. Where there is none, returns the folder that it has used instead."""
    own_bin = None
    try:
        with closing(NameLock(paths[0], WAIT_FOR_WRITER_S)):
            for path in paths:
                if not _is_binned(path):
                    if own_bin is None or own_bin.parent.parent != path.parent:
                        own_bin = unused_path(path.parent / OWN_BIN / paths[0].stem)
                        own_bin.mkdir(parents=True)
                    path.rename(own_bin / path.name)
    except TimeoutError:
        raise UserError(f"{paths[0].name} is being written. Wait until that has ended.") from None
    except OSError as error:
        left = " and ".join(path.name for path in paths if path.exists())
        raise UserError(f"{left} cannot be moved to the bin ({os_reason(error)}).") from None
    return own_bin


def _is_binned(path: Path) -> bool:
    # Windows has no bin on a memory stick or a network drive, and would delete for good there.
    if sys.platform == "win32" and ctypes.windll.kernel32.GetDriveTypeW(path.resolve().anchor) != DRIVE_FIXED:
        return False
    with suppress(OSError):
        send2trash(path)
    return not path.exists()
