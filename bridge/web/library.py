"""The recordings that the dashboard lists. A request names one of these; it never gives a path."""

import datetime
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nreal_observer.bridge.orders import StartRecording
from nreal_observer.bridge.outputs.files import check_output, check_take, take_beside, unused_path


@dataclass(frozen=True)
class Listed:
    name: str
    bytes: int
    modified: float  # seconds since 1970


class Library:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._elsewhere: dict[str, Path] = {}

    def add(self, path: Path) -> None:
        self._elsewhere[path.name] = path

    def new_recording(self) -> StartRecording:
        path = unused_path(self._folder / f"spectator-{datetime.datetime.now():%Y%m%d-%H%M%S}.mp4")
        check_output(path, force=False)
        check_take(take_beside(path), force=False)
        return StartRecording(path, take_beside(path))

    def paths(self) -> dict[str, Path]:
        return {path.name: path for path in self._folder.glob("*.mp4")} | self._elsewhere

    def listing(self, leaving_out: Path | None) -> list[Listed]:
        listed = []
        for name, path in self.paths().items():
            with suppress(OSError):  # deleted meanwhile
                if path != leaving_out and path.is_file():
                    listed.append(Listed(name, path.stat().st_size, path.stat().st_mtime))
        return sorted(listed, key=lambda entry: -entry.modified)
