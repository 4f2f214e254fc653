"""Lists the files that a scene is made of, so that no output replaces one."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from nreal_observer.bridge.scene.files import resources_of
from nreal_observer.bridge.scene.reader import Scene, style_key


def scene_inputs(scene: Scene, keys: Collection[str] | None = None) -> list[Path]:
    """Returns the models, with their buffers and textures.

    With `keys`, a model that was found by its name counts only if its key is among them.
    """
    if keys is not None:
        unused = scene.picked_up - set(map(style_key, keys))
        scene = replace(scene, objects={key: style for key, style in scene.objects.items() if key not in unused})
    return [file for model in scene.model_files() for file in (model, *resources_of(model))]
