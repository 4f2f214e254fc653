"""Turns a take's edit into the options of a render, under any options that the user has typed."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from nreal_observer.bridge.offline.options import RenderOptions
from nreal_observer.bridge.scene.files import find_models
from nreal_observer.bridge.storage.nudges import Nudge
from nreal_observer.bridge.take.edit import ALL_HEADSETS, Edit, Move, SoundEdit, shape_ratio
from nreal_observer.bridge.take.reader import Take
from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.user_files import some_of


def options_of(edit: Edit) -> RenderOptions:
    clip = edit.clip
    return RenderOptions(
        start_s=edit.start_s,
        end_s=edit.end_s,
        camera=edit.camera,
        headset=edit.headset,
        crop=shape_ratio(edit.shape) if edit.shape else None,
        size=(None, edit.height) if edit.height else None,
        crop_place=edit.crop,
        delays_ms=dict(edit.delays_ms.items()),
        nudges={} if edit.move == Move() else {None: Nudge(*structs.astuple(edit.move))},
        objects=edit.objects,
        inset=edit.inset.shown,
        inset_corner=edit.inset.corner,
        inset_size=edit.inset.size,
        clip=Path(clip.file) if clip else None,
        lenses={None: clip.lens} if clip and clip.lens else {},
        sync=clip.sync if clip else "auto",
        sound=edit.sound,
        edit_files=tuple(edit.files()),
        solves_whole_take=True,
    )


def overridden(options: RenderOptions, typed: Mapping[str, Any]) -> RenderOptions:
    """Applies the options that were typed, by their field's names. A choice that they contradict is dropped."""
    changes = {name: value for name, value in typed.items() if name not in SoundEdit.__struct_fields__}
    sound = {name: value for name, value in typed.items() if name not in changes}
    if "camera" in typed or typed.get("clip", options.clip) != options.clip:
        options = replace(options, camera=None, clip=None, lenses={}, sync="auto")
    if typed.get("size", (None,))[0]:
        options = replace(options, crop=None)
    elif typed.get("crop", options.crop) != options.crop:
        options = replace(options, size=None, crop_place=None)
    if options.headset in typed.get("without_headsets", ()):
        options = replace(options, headset=None)
    for name in ("lenses", "delays_ms", "nudges"):
        if name in typed and None not in typed[name]:
            changes[name] = {**getattr(options, name), **typed[name]}
    given = find_models(typed.get("models", ()))
    objects = {key: structs.replace(one, model=None) if key in given else one for key, one in options.objects.items()}
    return replace(options, **changes, objects=objects, sound=structs.replace(options.sound, **sound))


def check_fits_take(edit: Edit, take: Take) -> None:
    """Refuses a camera or a headset that the take lacks, in the edit's own words."""
    if unknown := [one for one in (edit.camera, *edit.delays_ms) if one and one not in take.cameras]:
        raise UserError(f"It names camera {unknown[0]}, and the take has {len(take.cameras)}.")
    if edit.headset not in (None, ALL_HEADSETS, *take.headset_names):
        known = some_of(take.headset_names) or "none"
        raise UserError(f"It names the headset '{printable(str(edit.headset))}', and the take's headsets are: {known}.")
