"""Stores each version of the scene in a take, with the models that were in use."""

from functools import partial
from pathlib import Path

from nreal_observer.bridge.scene import HEAD_KEY, Scene, is_head
from nreal_observer.bridge.scene_bundle import Copies, bundle_scene
from nreal_observer.bridge.take.folder import SCENE
from nreal_observer.bridge.take.records import SceneChanged
from nreal_observer.bridge.take.writer import TakeWriter


class SceneWriter:
    """Of the models that are found by name, it stores only those in use, as their folder may be full of others."""

    def __init__(self, take: TakeWriter, scene: Scene, keys: set[str]) -> None:
        self._take = take
        self._scene = scene
        self._keys = set(map(_style_key, keys))
        self._first_folder = self._folder = Path(SCENE).parent.name
        self._versions = 1
        self._copies: Copies = {}
        self._store()

    def add_key(self, key: str) -> None:
        """Tells it that an object of this key has appeared."""
        if (key := _style_key(key)) not in self._keys:
            self._keys.add(key)
            if key in self._scene.picked_up:
                self._store()

    def change(self, scene: Scene, t_ns: int) -> None:
        self._versions += 1
        self._scene, self._folder = scene, f"{self._first_folder}-{self._versions}"
        self._store()
        self._take.log(SceneChanged(t_ns, self._folder))

    def _store(self) -> None:
        folder, keys = self._take.folder / self._folder, self._keys & self._scene.picked_up
        self._take.write_file("scene", partial(bundle_scene, self._scene, folder, keys, self._copies))


def _style_key(key: str) -> str:
    return HEAD_KEY if is_head(key) else key
