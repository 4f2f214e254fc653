"""Chooses the scenes, alignments, nudges, logo and anchor of a render: the take's own, unless the user gave others."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from msgspec import structs

from nreal_observer.bridge.imaging.logo import Logo
from nreal_observer.bridge.offline.content_log import ContentLog, log_content
from nreal_observer.bridge.offline.memo import Memo
from nreal_observer.bridge.offline.model_fit import edited_style
from nreal_observer.bridge.offline.options import RenderCallbacks, RenderOptions, option_for
from nreal_observer.bridge.offline.scenes import chosen_scenes, list_keys
from nreal_observer.bridge.scene.reader import Scene, is_head, style_key
from nreal_observer.bridge.scene.styles import ObjectStyle
from nreal_observer.bridge.storage.nudges import Nudge
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.records import AppStream
from nreal_observer.bridge.take.replay import Replay
from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.user_files import error_context, some_of
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.markers.board import Anchor, scale_of
from nreal_observer.calibration.markers.board_reader import read_anchor
from nreal_observer.calibration.markers.print_size import at_scale
from nreal_observer.devices.shim.batches import is_input


class Overrides:
    """What a render draws at each time: the take's content and scenes, with the user's options applied."""

    def __init__(
        self, take: Take, options: RenderOptions, callbacks: RenderCallbacks, memo: Memo, span: tuple[int, int]
    ) -> None:
        """`span` is the scene time in which the content's places and sizes may be asked for."""
        self._take, self._options, self._callbacks, self._memo, self._span = take, options, callbacks, memo, span
        _check_headsets(take, "--without-headset", options.without_headsets)
        _check_headsets(take, "--nudge", filter(None, options.nudges))
        _check_headsets(take, "--headset", filter(None, [options.only_headset]))
        shown = [options.only_headset] if options.only_headset else take.headset_names
        self.headsets = [name for name in shown if name not in options.without_headsets]
        self.nudges = {name: one.pose for name in take.headset_names if (one := option_for(options.nudges, name))}
        self.moves = {key: Nudge(one.x, one.y, one.z, one.yaw).pose for key, one in options.objects.items()}
        scenes = chosen_scenes(take, options, {style_key(key) for key in take.keys_of(self.headsets)}, callbacks)
        self._starts_ns = [one.from_ns for one in take.files.scenes[: len(scenes)]]
        self.alignments = _alignments(take, given_scene=scenes[0] if options.scene else None)
        self._unedited = [_with_matte(scene, options.matte) for scene in scenes]
        self._scenes = list(map(self._with_object_edits, self._unedited))
        self.logo_corner = (options.logo_corner or take.files.logo_corner).lower()
        logo = options.logo or (take.files.logo if options.keeps_logo else None)
        self.logo = memo.get("logo", (logo, self.logo_corner), partial(Logo, logo, self.logo_corner)) if logo else None
        self._edited_headsets = self._check_object_edits()

    def start_replay(self) -> Replay:
        """Returns a new replay of the headsets that are not left out, with their final alignments."""
        return Replay(self._take, self.alignments, self._options.without_headsets)

    def layer_streams(self) -> list[AppStream]:
        """Returns the streams of pictures that apps drew themselves. A cast has no meshes to use instead."""
        shown = (one for one in self._take.app_streams if one.headset in self.headsets)
        return [one for one in shown if one.kind != "app view" or self.uses_app_view(one.headset)]

    def uses_app_view(self, headset: str) -> bool:
        return self._options.content == "app-view" and headset not in self._edited_headsets

    def content_log(self) -> ContentLog:
        """Returns where the objects were before any edit. It is slow the first time."""

        def scene_at(t_ns: int) -> Scene:
            return self._unedited[self._scene_index(t_ns)]

        options, progress = self._options, self._callbacks.progress
        return self._memo.get(
            "content log",
            (self._span, options.scene, options.without_headsets),
            lambda: log_content(self._take, self.start_replay(), scene_at, self._span, progress),
        )

    def scene_at(self, t_ns: int) -> Scene:
        return self._scenes[self._scene_index(t_ns)]

    def has_matte_at(self, t_ns: int) -> bool:
        return self._options.matte is not None or self._take.has_matte_at(t_ns)

    def hides_anchor_at(self, t_ns: int) -> bool:
        return self._take.hides_anchor_at(t_ns) if self._options.hide_anchor is None else self._options.hide_anchor

    def _scene_index(self, t_ns: int) -> int:
        return max(bisect_right(self._starts_ns, t_ns) - 1, 0)

    def _with_object_edits(self, scene: Scene) -> Scene:
        styles = {}
        for key, edit in self._options.objects.items():
            style = scene.style_of(key) or ObjectStyle()
            if edit.hidden or edit.model or edit.height or edit.clip:
                is_resized = (edit.model or edit.height) and not edit.hidden
                upload = self.content_log().upload_of(style_key(key)) if is_resized else (None, 1.0)
                with error_context(f"The edit of {printable(key)}"):
                    styles[style_key(key)] = edited_style(style, edit, *upload)
        return replace(scene, objects=scene.objects | styles)

    def _check_object_edits(self) -> set[str]:
        """Warns of the edits that do not do what they seem to. Returns the headsets whose objects are edited."""
        take, edits, warn = self._take, self._options.objects, self._callbacks.warn
        keys = take.keys_of(take.headset_names)
        if unknown := sorted(edits.keys() - keys):
            warn(f"The edit changes {some_of(unknown)}, which the app never sent. {list_keys(keys)}")
        if worn := [key for key in edits if (is_head(key) or is_input(key)) and self.moves[key] != Pose()]:
            warn(f"The edit cannot move {some_of(worn)}, as the wearer is in the picture.")
        edited = {name for name in self.headsets if edits.keys() & take.keys_of([name])}
        for stream in take.app_streams:
            name = printable(stream.headset)
            if stream.headset in edited and stream.kind == "app view" and self._options.content == "app-view":
                warn(f"The objects of {name} are drawn as meshes, as one cannot be changed in the app's own picture.")
        return edited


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


def _with_matte(scene: Scene, method: str | None) -> Scene:
    if method is None:
        return scene
    color = scene.matte.color if method == "chroma" else None
    return replace(scene, matte=structs.replace(scene.matte, method=method, model=None, color=color))
