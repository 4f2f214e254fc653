"""The models that a scene names, each read once, and again only when one of its files changes."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from nreal_observer.bridge.render.gltf.loader import load_rig
from nreal_observer.bridge.render.primitives import primitive
from nreal_observer.bridge.render.rig import Rig
from nreal_observer.bridge.scene import PRIMITIVES
from nreal_observer.bridge.scene_files import Stamp, resources_of, stamp_of
from nreal_observer.calibration.errors import UserError


class Loaded(NamedTuple):
    rig: Rig | None
    stamps: dict[Path, Stamp]


class Models:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._loaded: dict[str, Loaded] = {}

    def keep_only(self, names: Collection[str | None]) -> None:
        self._loaded = {name: loaded for name, loaded in self._loaded.items() if name in names}

    def rig(self, name: str, must_load: bool = False) -> Rig | None:
        """A file that is broken is warned of once, and gives what it last gave."""
        if name in PRIMITIVES:
            return self._loaded.get(name, Loaded(None, {})).rig or self._keep(name, Rig(primitive(name)), {})
        old = self._loaded.get(name)
        if old and all(stamp_of(path) == stamp for path, stamp in old.stamps.items()):
            return old.rig
        stamps = {path: stamp_of(path) for path in (Path(name), *resources_of(Path(name)))}
        rig = old.rig if old else None
        try:
            rig, warnings = load_rig(Path(name))
        except UserError as error:
            if must_load:
                raise
            warnings = [f"{error} The model stays as it was." if rig else str(error)]
        for warning in warnings:
            self._warn(warning)
        return self._keep(name, rig, stamps)

    def _keep(self, name: str, rig: Rig | None, stamps: dict[Path, Stamp]) -> Rig | None:
        self._loaded[name] = Loaded(rig, stamps)
        return rig
