"""Lists the files that a scene is made of, so that no output replaces one."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from nreal_observer.bridge.scene import HEAD_KEY, Scene, is_head
from nreal_observer.bridge.scene_files import resources_of


def scene_inputs(scene: Scene, keys: Collection[str] | None = None) -> list[Path]:
    """Its models, with their buffers and textures. With `keys`, a model that was found by name must be for one."""
    if keys is not None:
        unused = scene.picked_up - {HEAD_KEY if is_head(key) else key for key in keys}
        scene = replace(scene, objects={key: style for key, style in scene.objects.items() if key not in unused})
    files = [file for model in scene.model_files() for file in (model, *resources_of(model))]
    return [*files, Path(scene.matte.model)] if scene.matte.model else files
