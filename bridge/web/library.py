"""The recordings that the dashboard lists. A request names one of these; it never gives a path."""

import datetime
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nreal_observer.bridge.orders import StartRecording
from nreal_observer.bridge.take.folder import MANIFEST, take_beside
from nreal_observer.calibration.errors import cannot_write, readable
from nreal_observer.calibration.output_files import is_take, numbered_paths, refuse_inside_take, unused_path


@dataclass(frozen=True)
class Listed:
    name: str
    bytes: int
    modified: float  # seconds since 1970
    has_take: bool


class Library:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._elsewhere: dict[str, Path] = {}
        self._takes: dict[str, Path] = {}

    def add(self, path: Path, take: Path | None = None) -> None:
        self._elsewhere[path.name] = path
        if take:
            self._takes[path.name] = take

    def take_of(self, path: Path) -> Path | None:
        take = self._takes.get(path.name) or take_beside(path)
        return take if (take / MANIFEST).is_file() or is_take(take) else None

    def new_file(self, name: str) -> Path:
        """A name that is free now. Whoever writes the file claims it."""
        refuse_inside_take(self._folder)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._folder).close()
        except OSError as error:
            raise cannot_write(self._folder / name, error) from None
        return unused_path(self._folder / name)

    def new_recording(self) -> StartRecording:
        path = self.new_file(f"spectator-{datetime.datetime.now():%Y%m%d-%H%M%S}.mp4")
        return StartRecording(path, take_beside(path))

    def paths(self) -> dict[str, Path]:
        """By the name that is listed. For a name that is no UTF-8, that is a readable one which no other file has."""
        found = {path.name: path for path in self._folder.glob("[!.]*.mp4")} | self._elsewhere
        listed = {name: path for name, path in found.items() if readable(name) == name}
        for name in sorted(found.keys() - listed.keys()):
            free = next(one.name for one in numbered_paths(Path(readable(name))) if one.name not in listed)
            listed[free] = found[name]
        return listed

    def listing(self, leaving_out: Path | None) -> list[Listed]:
        listed = []
        for name, path in self.paths().items():
            with suppress(OSError):  # deleted meanwhile
                if path != leaving_out and path.is_file():
                    facts = path.stat()
                    listed.append(Listed(name, facts.st_size, facts.st_mtime, self.take_of(path) is not None))
        return sorted(listed, key=lambda entry: -entry.modified)
