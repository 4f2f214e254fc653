"""The recordings that the dashboard lists. A request names one of these; it never gives a path."""

import shutil
from contextlib import suppress
from pathlib import Path

from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.take.folder import MANIFEST, take_beside
from nreal_observer.bridge.web.descriptions import RecordingFiles
from nreal_observer.calibration.base.errors import readable
from nreal_observer.calibration.base.output_files import is_take, numbered_paths


class Library:
    """Finds the MP4 files in the recordings folder, and those that this run has written elsewhere."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._added: dict[str, Path] = {}
        self._takes: dict[str, Path] = {}

    def add(self, path: Path, take: Path | None = None) -> None:
        self._added[path.name] = path
        if take:
            self._takes[path.name] = take

    def take_of(self, path: Path) -> Path | None:
        take = self._takes.get(path.name) or take_beside(path)
        return take if (take / MANIFEST).is_file() or is_take(take) else None

    def recording_and_take(self, name: str) -> tuple[Path, Path]:
        """Returns the files of a listed name, or refuses the request."""
        recording = self.paths().get(name)
        take = self.take_of(recording) if recording else None
        if recording is None or take is None:
            raise RefusalError(404, "There is no take of that name.")
        return recording, take

    def paths(self) -> dict[str, Path]:
        """Returns the files by their listed names. A name that is not UTF-8 is listed under a readable, unique one."""
        found = {path.name: path for path in self.folder.glob("[!.]*.mp4")} | self._added
        listed = {name: path for name, path in found.items() if readable(name) == name}
        for name in sorted(found.keys() - listed.keys()):
            free = next(one.name for one in numbered_paths(Path(readable(name))) if one.name not in listed)
            listed[free] = found[name]
        return listed

    def files(self, leaving_out: Path | None) -> list[tuple[str, RecordingFiles, int]]:
        """Returns each recording's name, its files and its video's size, newest first."""
        found = []
        for name, path in self.paths().items():
            with suppress(OSError):  # deleted meanwhile
                if path != leaving_out and path.is_file():
                    stat, take = path.stat(), self.take_of(path) or take_beside(path)
                    found.append((name, RecordingFiles(path, take, stat.st_mtime_ns), stat.st_size))
        return sorted(found, key=lambda entry: -entry[1].modified_ns)

    def free_bytes(self) -> int | None:
        """Returns the room on the recordings' disk. Their folder may not exist yet."""
        for folder in (self.folder, *self.folder.absolute().parents):
            with suppress(OSError):
                return shutil.disk_usage(folder).free
        return None
