"""The scenes, the anchor and the alignments to render with: the take's own, unless the user gave others."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from nreal_observer.bridge.edit.options import RenderOptions, chosen
from nreal_observer.bridge.outputs.logo import Logo
from nreal_observer.bridge.scene import HEAD_KEY, ObjectStyle, Scene, is_head, read_scene
from nreal_observer.bridge.scene_files import find_models
from nreal_observer.bridge.take.reader import Take
from nreal_observer.calibration.board import Anchor
from nreal_observer.calibration.board_files import read_anchor
from nreal_observer.calibration.errors import UserError, printable
from nreal_observer.calibration.pose import Pose
from nreal_observer.calibration.user_files import some_of

Warn = Callable[[str], None]


class SceneSchedule:
    """The scene, and the "People in front" switch, at each time on the take's timeline."""

    def __init__(self, take: Take, options: RenderOptions, warn: Warn) -> None:
        self._take, self._options = take, options
        keys = {_scene_key(key) for key in take.keys_of(shown_headsets(take, options))}
        stored = take.files.scenes
        if options.scene:
            starts, scenes = [stored[0].from_ns], [read_scene(options.scene, options.models)]
            for text in _scene_warnings(options.scene, scenes[0], [one.scene for one in stored], keys):
                warn(text)
        else:
            starts, scenes = (
                [one.from_ns for one in stored],
                [_with_models(one.scene, options.models) for one in stored],
            )
        for text in _models_warnings(options.models, scenes, keys):
            warn(text)
        self._starts_ns = starts
        self._scenes = [_with_matte(scene, options.matte) for scene in scenes]

    def scene_at(self, t_ns: int) -> Scene:
        return self._scenes[max(bisect_right(self._starts_ns, t_ns) - 1, 0)]

    def has_matte_at(self, t_ns: int) -> bool:
        return self._options.matte is not None or self._take.has_matte_at(t_ns)


def shown_headsets(take: Take, options: RenderOptions) -> list[str]:
    _check_headsets(take, "--without-headset", options.without_headsets)
    return [name for name in take.headset_names if name not in options.without_headsets]


def anchor_for(take: Take, options: RenderOptions) -> Anchor:
    return read_anchor(options.board) if options.board or take.files.anchor is None else take.files.anchor


def logo_for(take: Take, options: RenderOptions) -> Logo | None:
    path = options.logo or (take.files.logo if options.keeps_logo else None)
    return Logo(path, options.logo_corner or take.files.logo_corner) if path else None


def alignments_for(take: Take, options: RenderOptions) -> dict[int, Pose | None]:
    """A [headset] that differs from the take's own is a correction, and replaces whatever was in use."""
    recorded = take.files.scenes[-1].scene
    scene = read_scene(options.scene) if options.scene else recorded
    alignments = dict(take.alignments)
    for world, headset in take.headsets.items():
        given = scene.anchor_from_world(headset)
        if given and (world not in alignments or not _is_same(given, recorded.anchor_from_world(headset))):
            alignments[world] = given
    return alignments


def nudges_for(take: Take, options: RenderOptions) -> dict[str, Pose]:
    _check_headsets(take, "--nudge", filter(None, options.nudges))
    return {name: nudge.pose for name in take.headset_names if (nudge := chosen(options.nudges, name))}


def _is_same(given: Pose, recorded: Pose | None) -> bool:
    """A take's scene holds the yaw in rounded degrees, so it does not read back exactly."""
    if recorded is None:
        return False
    alike = abs(sum(a * b for a, b in zip(given.rotation, recorded.rotation, strict=True)))
    return given.position == recorded.position and alike > 1 - 1e-12


def _check_headsets(take: Take, option: str, names: Iterable[str]) -> None:
    if strangers := sorted(set(names) - set(take.headset_names)):
        known = ", ".join(map(printable, take.headset_names)) or "none"
        raise UserError(f"{option} names '{printable(strangers[0])}', which is not in the take. Its headsets: {known}.")


def _scene_key(key: str) -> str:
    return HEAD_KEY if is_head(key) else key


def _with_models(scene: Scene, folders: Iterable[Path]) -> Scene:
    styles = {}
    for name, model in find_models(folders).items():
        style = scene.style_of(name) or ObjectStyle()
        if "transform" in style.fields:
            styles[_scene_key(name)] = structs.replace(style, model=model)
    return replace(scene, objects=scene.objects | styles, picked_up=scene.picked_up | styles.keys())


def _with_matte(scene: Scene, method: str | None) -> Scene:
    if method is None:
        return scene
    color = scene.matte.color if method == "chroma" else None
    return replace(scene, matte=structs.replace(scene.matte, method=method, model=None, color=color))


def _modelled(scene: Scene) -> set[str]:
    return {key for key, style in scene.objects.items() if style.model not in (None, "none")}


def _scene_warnings(path: Path, scene: Scene, recorded: list[Scene], keys: set[str]) -> Iterator[str]:
    whole = "A --scene replaces the take's whole scene, so start from a copy of the take's folder 'scene'."
    listed = scene.objects.keys() - scene.picked_up
    was_listed = {key for earlier in recorded for key in earlier.objects}
    if lost := sorted({key for earlier in recorded for key in _modelled(earlier) & keys} - _modelled(scene)):
        yield f"--scene {path} takes the model away from {some_of(lost)}. {whole}"
    if any(earlier.furniture for earlier in recorded) and not scene.furniture:
        yield f"--scene {path} takes the furniture away. {whole}"
    # An entry that the take's own scene had too is only for an object that did not appear this time.
    unmatched = listed - keys - was_listed if scene.objects.keys() & keys else listed
    if unmatched:
        yield f"--scene {path}: no object in the take matches {some_of(sorted(unmatched))}. {_its_keys(keys)}"
    if len(recorded) > 1:
        yield f"--scene {path} holds for the whole take, in place of the edits that were made while it was recorded."


def _models_warnings(folders: Iterable[Path], scenes: list[Scene], keys: set[str]) -> Iterator[str]:
    used = {key for scene in scenes for key in scene.picked_up & keys}
    for folder in folders:
        found = find_models([folder])
        if not found:
            yield f"--models {folder} holds no model named KEY.glb or KEY.gltf, so it changes nothing."
        elif unused := sorted(Path(model).name for name, model in found.items() if _scene_key(name) not in used):
            effect = ", so it changes nothing" if len(unused) == len(found) else ""
            yield f"--models {folder}: no object in the take matches {some_of(unused)}{effect}. {_its_keys(keys)}"


def _its_keys(keys: set[str]) -> str:
    return f"The take's keys are: {some_of(sorted(keys))}." if keys else "The take has no objects."
