"""Chooses the scenes, alignments, nudges, logo and anchor of a render: the take's own, unless the user gave others."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from nreal_observer.bridge.imaging.logo import Logo
from nreal_observer.bridge.offline.options import RenderOptions, option_for
from nreal_observer.bridge.scene.files import find_models
from nreal_observer.bridge.scene.reader import Scene, read_scene, style_key
from nreal_observer.bridge.scene.styles import ObjectStyle
from nreal_observer.bridge.take.app_streams import LayerReplay
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.replay import Replay
from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.user_files import some_of
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.markers.board import Anchor, scale_of
from nreal_observer.calibration.markers.board_reader import read_anchor
from nreal_observer.calibration.markers.print_size import at_scale


class Overrides:
    """What a render draws at each time: the take's content and scenes, with the user's options applied."""

    def __init__(self, take: Take, options: RenderOptions, warn: Callable[[str], None]) -> None:
        self._take, self._options = take, options
        _check_headsets(take, "--without-headset", options.without_headsets)
        _check_headsets(take, "--nudge", filter(None, options.nudges))
        self.headsets = [name for name in take.headset_names if name not in options.without_headsets]
        self.nudges = {name: one.pose for name in take.headset_names if (one := option_for(options.nudges, name))}
        keys = {style_key(key) for key in take.keys_of(self.headsets)}
        stored = take.files.scenes
        if options.scene:
            scenes = [read_scene(options.scene, options.models)]
            for text in _scene_warnings(options.scene, scenes[0], [one.scene for one in stored], keys):
                warn(text)
        else:
            scenes = [_with_models(one.scene, options.models) for one in stored]
        for text in _models_warnings(options.models, scenes, keys):
            warn(text)
        self._starts_ns = [one.from_ns for one in stored[: len(scenes)]]
        self._scenes = [_with_matte(scene, options.matte) for scene in scenes]
        self._alignments = _alignments(take, given_scene=scenes[0] if options.scene else None)
        logo = options.logo or (take.files.logo if options.keeps_logo else None)
        self.logo = Logo(logo, options.logo_corner or take.files.logo_corner) if logo else None

    def start_replay(self) -> Replay:
        """Returns a new replay of the headsets that are shown, with their final alignments."""
        return Replay(self._take, self._alignments, self._options.without_headsets)

    def start_layer_replays(self) -> list[LayerReplay]:
        """Returns a new replay of the pictures that each app drew itself. A cast has no meshes to use instead."""
        shown = (one for one in self._take.app_streams if one.headset not in self._options.without_headsets)
        uses_app_view = self._options.content == "app-view"
        return [LayerReplay(self._take.folder, one) for one in shown if uses_app_view or one.kind != "app view"]

    def scene_at(self, t_ns: int) -> Scene:
        return self._scenes[max(bisect_right(self._starts_ns, t_ns) - 1, 0)]

    def has_matte_at(self, t_ns: int) -> bool:
        return self._options.matte is not None or self._take.has_matte_at(t_ns)

    def hides_anchor_at(self, t_ns: int) -> bool:
        return self._take.hides_anchor_at(t_ns) if self._options.hide_anchor is None else self._options.hide_anchor


def anchor_for(take: Take, options: RenderOptions, warn: Callable[[str], None]) -> Anchor:
    """Returns the anchor to track. It is the take's very own object unless the options change it."""
    if options.board or take.files.anchor is None:
        return at_scale(read_anchor(options.board), options.print_scale, warn)
    if options.print_scale is not None and scale_of(take.files.anchor) is None:
        raise UserError(
            "--measured needs --board for this take. It was recorded with a board of your own, and holds that board "
            "only at the size that was used. Name the board file that has the intended size."
        )
    return at_scale(take.files.anchor, options.print_scale, warn)


def _alignments(take: Take, given_scene: Scene | None) -> dict[int, Pose | None]:
    """Returns each world's alignment. A [headset] that differs from the take's own replaces whatever was in use."""
    recorded = take.files.scenes[-1].scene
    scene = given_scene or recorded
    alignments = dict(take.alignments)
    for world, headset in take.headsets.items():
        given = scene.anchor_from_world(headset)
        if given and (world not in alignments or not _is_same(given, recorded.anchor_from_world(headset))):
            alignments[world] = given
    return alignments


def _is_same(given: Pose, recorded: Pose | None) -> bool:
    """Compares two alignments. A take's scene holds the yaw in rounded degrees, so it does not read back exactly."""
    if recorded is None:
        return False
    alike = abs(sum(a * b for a, b in zip(given.rotation, recorded.rotation, strict=True)))
    return given.position == recorded.position and alike > 1 - 1e-12


def _check_headsets(take: Take, option: str, names: Iterable[str]) -> None:
    if unknown := sorted(set(names) - set(take.headset_names)):
        known = ", ".join(map(printable, take.headset_names)) or "none"
        raise UserError(f"{option} names '{printable(unknown[0])}', which is not in the take. Its headsets: {known}.")


def _with_models(scene: Scene, folders: Iterable[Path]) -> Scene:
    styles = {}
    for name, model in find_models(folders).items():
        style = scene.style_of(name) or ObjectStyle()
        if "transform" in style.fields:
            styles[style_key(name)] = structs.replace(style, model=model)
    return replace(scene, objects=scene.objects | styles, picked_up=scene.picked_up | styles.keys())


def _with_matte(scene: Scene, method: str | None) -> Scene:
    if method is None:
        return scene
    color = scene.matte.color if method == "chroma" else None
    return replace(scene, matte=structs.replace(scene.matte, method=method, model=None, color=color))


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
        yield f"--scene {path}: no object in the take matches {some_of(sorted(unmatched))}. {_list_keys(keys)}"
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
            yield f"--models {folder}: no object in the take matches {some_of(unused)}{effect}. {_list_keys(keys)}"


def _list_keys(keys: set[str]) -> str:
    return f"The take's keys are: {some_of(sorted(keys))}." if keys else "The take has no objects."
