"""Finds the file of the saved set-up, reserves it for one service, and updates it."""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nreal_observer.bridge.storage.home import home
from nreal_observer.bridge.storage.setup_file import Setup, encode_setup, read_setup
from nreal_observer.calibration.base.drafts import NameLock, update_file
from nreal_observer.calibration.base.errors import write_errors

OWNER_ONLY = 0o600


def setup_path(folder: Path) -> Path:
    """Returns the set-up of a working folder. It lies outside that folder, so that no secret is committed with it."""
    folder = folder.resolve()
    digest = hashlib.sha256(os.fsencode(os.path.normcase(folder))).hexdigest()[:8]
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", folder.name)[:40].strip("-") or "folder"
    return home() / "setups" / f"{name}-{digest}.toml"


class SetupStore:
    """One set-up's file. It raises `TimeoutError` if another service has it, as two would undo each other's changes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock: NameLock | None = None
        real = path.resolve()
        try:
            real.parent.mkdir(parents=True, exist_ok=True)
            self._lock = NameLock(real.with_name(f"{real.name}.in-use"))
        except TimeoutError:
            raise
        except OSError:
            pass  # a folder that cannot be written can still be read, and `update` reports the cause

    def update(self, change: Callable[[Setup], Setup]) -> None:
        """Changes what the file holds now, so that an edit by hand stays. A file that is damaged is left as it is."""

        def new_content() -> bytes | None:
            before = read_setup(self.path)
            return None if (after := change(before)) == before else encode_setup(after, self.path)

        with write_errors(self.path):
            update_file(self.path, new_content, OWNER_ONLY)
        with suppress(OSError):  # the user may have made the file, or an editor may have replaced it
            self.path.chmod(OWNER_ONLY)

    def set_aside(self) -> Path | None:
        """Renames the file, whatever it holds, and returns its new path. Returns None if there is no file."""
        with write_errors(self.path):
            return self.path.replace(f"{self.path}.old") if self.path.is_file() else None

    def close(self) -> None:
        if self._lock:
            self._lock.close()
