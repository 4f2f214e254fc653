"""Stores each version of the scene in a take, with the models that were in use."""

from functools import partial
from pathlib import Path

from nreal_observer.bridge.scene.reader import Scene, style_key
from nreal_observer.bridge.scene.writer import Copies, bundle_scene
from nreal_observer.bridge.take.folder import SCENE
from nreal_observer.bridge.take.records import SceneChanged
from nreal_observer.bridge.take.writer import TakeWriter


class SceneWriter:
    """Stores the take's first scene, and each edited one in a folder of its own.

    Of the models that are found by name, it stores only those in use, because their folder may be full of others.
    """

    def __init__(self, take: TakeWriter, scene: Scene, keys: set[str]) -> None:
        self._take = take
        self._scene = scene
        self._keys = set(map(style_key, keys))
        self._first_folder = self._folder = Path(SCENE).parent.name
        self._versions = 1
        self._copies: Copies = {}
        self._store()

    def add_key(self, key: str) -> None:
        """Notes that an object with this key has appeared, and stores its model if that was found by name."""
        if (key := style_key(key)) not in self._keys:
            self._keys.add(key)
            if key in self._scene.picked_up:
                self._store()

    def change(self, scene: Scene, t_ns: int) -> None:
        """Stores an edited scene, which holds from this time on the timeline."""
        self._versions += 1
        self._scene, self._folder = scene, f"{self._first_folder}-{self._versions}"
        self._store()
        self._take.log(SceneChanged(t_ns, self._folder))

    def _store(self) -> None:
        folder, keys = self._take.folder / self._folder, self._keys & self._scene.picked_up
        self._take.write_file("scene", partial(bundle_scene, self._scene, folder, keys, self._copies))
