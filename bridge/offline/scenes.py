"""Chooses a render's scenes, from the take's own and from --scene and --models, and says what has no effect."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from msgspec import structs

from nreal_observer.bridge.offline.model_fit import with_fitting_scale
from nreal_observer.bridge.offline.options import RenderCallbacks, RenderOptions
from nreal_observer.bridge.scene.files import find_models
from nreal_observer.bridge.scene.reader import Scene, is_head, read_scene, style_key
from nreal_observer.bridge.scene.styles import ObjectStyle
from nreal_observer.bridge.storage.nudges import nudges_path
from nreal_observer.bridge.take.reader import Take
from nreal_observer.calibration.base.errors import printable
from nreal_observer.calibration.base.user_files import some_of


def chosen_scenes(take: Take, options: RenderOptions, keys: set[str], callbacks: RenderCallbacks) -> list[Scene]:
    """Returns one scene for the whole take, or one for each of its stored scenes. `keys` are those that are shown."""
    before = recorded = [one.scene for one in take.files.scenes]
    if options.scene:
        before = [read_scene(options.scene)]
        scenes = [read_scene(options.scene, options.models)]
        warnings = list(_scene_warnings(options.scene, scenes[0], recorded, keys))
    else:
        scenes, warnings = [_with_models(scene, options.models) for scene in recorded], []
    for text in (*warnings, *_models_warnings(options.models, scenes, keys), *_nudge_warnings(take, options)):
        callbacks.warn(text)
    sent = {style_key(key) for key in take.keys_of(take.headset_names)}
    listed = {key for scene in before for key in scene.objects.keys() - scene.picked_up if not is_head(key)}
    # This is only a note, as a scene may well list an object that does not appear in every take.
    if unsent := sorted(listed - sent):
        tables = some_of(f"[object.{key}]" for key in unsent)
        callbacks.inform(f"Nothing is drawn for {tables}, as the app sent no such object. {list_keys(sent)}")
    return [_with_fitting_scales(old, new, keys, callbacks) for old, new in zip(before, scenes, strict=True)]


def _with_fitting_scales(before: Scene, after: Scene, keys: set[str], callbacks: RenderCallbacks) -> Scene:
    styles = dict(after.objects)
    for key in sorted(before.objects.keys() & after.objects.keys() & keys):
        styles[key] = with_fitting_scale(before.objects[key], after.objects[key])
        if styles[key] != after.objects[key]:
            callbacks.inform(f"The new model of {printable(key)} is drawn as large as the one that it replaces.")
    return replace(after, objects=styles)


def _nudge_warnings(take: Take, options: RenderOptions) -> Iterator[str]:
    """The saved nudges belong to the set-up as it is now, in which the glasses may be aligned in another way."""
    beside_models = [folder / nudges_path(None).name for folder in options.models]
    for path in [nudges_path(options.scene)] if options.scene else beside_models:
        with suppress(OSError, ValueError):
            ended_s = datetime.fromisoformat(take.manifest.recorded).timestamp() + take.seconds
            if path.stat().st_mtime > ended_s + 1 and not options.nudges:
                yield (
                    "The nudges that were made after this take do not move its content. "
                    "Open the take on the dashboard and move the content there, or give --nudge."
                )


def _with_models(scene: Scene, folders: Iterable[Path]) -> Scene:
    styles = {}
    for name, model in find_models(folders).items():
        style = scene.style_of(name) or ObjectStyle()
        if "transform" in style.fields:
            styles[style_key(name)] = structs.replace(style, model=model)
    return replace(scene, objects=scene.objects | styles, picked_up=scene.picked_up | styles.keys())


def _keys_with_models(scene: Scene) -> set[str]:
    return {key for key, style in scene.objects.items() if style.model not in (None, "none")}


def _scene_warnings(path: Path, scene: Scene, recorded: list[Scene], keys: set[str]) -> Iterator[str]:
    whole = "A --scene replaces the take's whole scene, so start from a copy of the take's folder 'scene'."
    listed = scene.objects.keys() - scene.picked_up
    was_listed = {key for earlier in recorded for key in earlier.objects}
    if lost := sorted(
        {key for earlier in recorded for key in _keys_with_models(earlier) & keys} - _keys_with_models(scene)
    ):
        yield f"--scene {path} takes the model away from {some_of(lost)}. {whole}"
    if any(earlier.furniture for earlier in recorded) and not scene.furniture:
        yield f"--scene {path} takes the furniture away. {whole}"
    # An entry that the take's own scene had too is only for an object that did not appear this time.
    unmatched = listed - keys - was_listed if scene.objects.keys() & keys else listed
    if unmatched:
        yield f"--scene {path}: no object in the take matches {some_of(sorted(unmatched))}. {list_keys(keys)}"
    if len(recorded) > 1:
        yield f"--scene {path} holds for the whole take, in place of the edits that were made while it was recorded."


def _models_warnings(folders: Iterable[Path], scenes: list[Scene], keys: set[str]) -> Iterator[str]:
    used = {key for scene in scenes for key in scene.picked_up & keys}
    for folder in folders:
        found = find_models([folder])
        if not found:
            yield f"--models {folder} holds no model named KEY.glb or KEY.gltf, so it changes nothing."
        elif unused := sorted(Path(model).name for name, model in found.items() if style_key(name) not in used):
            effect = ", so it changes nothing" if len(unused) == len(found) else ""
            yield f"--models {folder}: no object in the take matches {some_of(unused)}{effect}. {list_keys(keys)}"


def list_keys(keys: set[str]) -> str:
    return f"The take's keys are: {some_of(sorted(keys))}." if keys else "The take has no objects."
