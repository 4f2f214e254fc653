"""Reads each model file once, and again only when it or one of its resources changes."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nreal_observer.bridge.content.background_loader import BackgroundLoader
from nreal_observer.bridge.models.gltf.loader import load_rig
from nreal_observer.bridge.models.level_of_detail import precompute
from nreal_observer.bridge.models.primitives import primitive
from nreal_observer.bridge.models.rig import Rig
from nreal_observer.bridge.scene.files import Stamp, resources_of, stamp_of
from nreal_observer.bridge.scene.styles import PRIMITIVES
from nreal_observer.calibration.base.errors import UserError


class _Entry(NamedTuple):
    rig: Rig | None
    stamps: dict[Path, Stamp]
    problem: str | None = None  # why the file could not be read


class ModelCache:
    """The rigs of model files and built-in shapes, by name. Another thread may call only `rig` and `problem`."""

    def __init__(self, warn: Callable[[str], None], loader: BackgroundLoader | None) -> None:
        self._warn = warn
        self._loader = loader
        self._entries: dict[str, _Entry] = {}

    def keep_only(self, names: Collection[str | None]) -> None:
        for name in set(self._entries) - set(names):  # in place, as another thread may be adding a model
            del self._entries[name]

    def request(self, name: str) -> bool:
        """Tells whether `rig` may be asked for a model now. If not, the loader's thread starts to read it."""
        if not self._loader or self._current(name):
            return True
        self._loader.start(name, partial(self.rig, name))
        return False

    def rig(self, name: str, must_load: bool = False) -> Rig | None:
        """Returns a model. A broken file is warned of once, and gives the model that it last gave, if any."""
        entry = self._entries[name] = self._current(name) or self._read(name, must_load)
        return entry.rig

    def problem(self, name: str | None) -> str | None:
        """Returns why a model's file could not be read when it was last tried. The message names the file."""
        entry = self._entries.get(name or "")
        return entry.problem if entry else None

    def _current(self, name: str) -> _Entry | None:
        entry = self._entries.get(name)
        return entry if entry and all(stamp_of(path) == stamp for path, stamp in entry.stamps.items()) else None

    def _read(self, name: str, must_load: bool) -> _Entry:
        if name in PRIMITIVES:
            return _Entry(Rig(primitive(name)), {})
        stamps = {path: stamp_of(path) for path in (Path(name), *resources_of(Path(name)))}
        try:
            rig, warnings = load_rig(Path(name))
        except UserError as error:
            if must_load:
                raise
            previous = self._entries.get(name, _Entry(None, {})).rig
            self._warn(f"{error} The model stays as it was." if previous else str(error))
            return _Entry(previous, stamps, str(error))
        for warning in warnings:
            self._warn(warning)
        if self._loader:
            precompute(rig.posed()[0])
        return _Entry(rig, stamps)
