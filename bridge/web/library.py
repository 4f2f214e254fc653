"""The recordings that the dashboard lists. A request names one of these; it never gives a path."""

import datetime
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nreal_observer.bridge.orders import StartRecording
from nreal_observer.bridge.outputs.files import check_output, check_take, take_beside, unused_path
from nreal_observer.bridge.take.folder import MANIFEST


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
        return take if (take / MANIFEST).is_file() else None

    def new_file(self, name: str) -> Path:
        check_output(path := unused_path(self._folder / name), force=False)
        return path

    def new_recording(self) -> StartRecording:
        path = self.new_file(f"spectator-{datetime.datetime.now():%Y%m%d-%H%M%S}.mp4")
        check_take(take_beside(path), force=False)
        return StartRecording(path, take_beside(path))

    def paths(self) -> dict[str, Path]:
        return {path.name: path for path in self._folder.glob("[!.]*.mp4")} | self._elsewhere

    def listing(self, leaving_out: Path | None) -> list[Listed]:
        listed = []
        for name, path in self.paths().items():
            with suppress(OSError):  # deleted meanwhile
                if path != leaving_out and path.is_file():
                    facts = path.stat()
                    listed.append(Listed(name, facts.st_size, facts.st_mtime, self.take_of(path) is not None))
        return sorted(listed, key=lambda entry: -entry.modified)
