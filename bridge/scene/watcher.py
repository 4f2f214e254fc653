"""Notices edits to the scene file and its models."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nreal_observer.bridge.scene.files import Stamp, find_models, resources_of, stamp_of
from nreal_observer.bridge.scene.reader import Scene, model_folders, read_scene
from nreal_observer.calibration.base.errors import UserError


class SceneWatcher:
    """Polls the scene file, its models and their textures, and reads the scene again when one has changed."""

    def __init__(self, path: Path | None, warn: Callable[[str], None]) -> None:
        self._path = path
        self._warn = warn
        self._models: list[Path] = []
        self._resources: dict[Path, tuple[Stamp, list[Path]]] = {}
        self._last_error: str | None = None
        self._was_blank = False
        with suppress(UserError):
            self._models = read_scene(path).model_files()
        self._last_stamps = self._stamps()

    def poll(self) -> Scene | None:
        """Returns the new scene if anything has changed. It warns once about a scene that cannot be read."""
        stamps = self._stamps()
        # A broken scene is read at every poll, as it may lack a file that is not watched.
        if stamps == self._last_stamps and self._last_error is None:
            return None
        # An editor empties or removes the file for a moment as it saves, and an empty scene is a valid one.
        is_blank = self._path is not None and not (stamps[self._path] or (0, 0))[1]
        was_blank, self._was_blank = self._was_blank, is_blank
        if is_blank and not was_blank:
            return None
        try:
            scene = read_scene(self._path)
        except UserError as error:
            if str(error) != self._last_error:
                self._warn(f"{error} The scene stays as it was.")
            self._last_error = str(error)
            return None
        self._models, self._last_error = scene.model_files(), None
        # Each file keeps the stamp from before the scene was read, so that an edit made meanwhile is not missed.
        self._last_stamps = {path: stamps.get(path, stamp) for path, stamp in self._stamps().items()}
        return scene

    def _stamps(self) -> dict[Path, Stamp]:
        models = [*self._models, *map(Path, find_models(model_folders(self._path)).values())]
        stamps = {path: stamp_of(path) for path in models}
        known = {path: found for path, found in self._resources.items() if path in stamps and found[0] == stamps[path]}
        self._resources = {path: known.get(path) or (stamp, resources_of(path)) for path, stamp in stamps.items()}
        others = [path for _, paths in self._resources.values() for path in paths]
        return stamps | {path: stamp_of(path) for path in [*others, *([self._path] if self._path else [])]}
