"""Writes a scene into a folder, with a copy of every file that it needs."""

import math
import os
import shutil
from collections.abc import Collection
from pathlib import Path

import msgspec
import tomli_w

from nreal_observer.bridge.scene.files import Stamp, resources_of, stamp_of
from nreal_observer.bridge.scene.reader import Scene, style_key
from nreal_observer.bridge.scene.styles import PRIMITIVES
from nreal_observer.calibration.base.drafts import write_whole
from nreal_observer.calibration.base.errors import UserError, os_reason
from nreal_observer.calibration.base.user_files import Table
from nreal_observer.calibration.geometry.pose import Pose

FORMAT_VERSION = 1

Copies = dict[tuple[Path, Stamp], Path]  # where each version of a file has been copied to


def bundle_scene(scene: Scene, folder: Path, keys: Collection[str] | None = None, copies: Copies | None = None) -> Path:
    """Writes the scene and its files into a folder, and returns the path of the scene file.

    Of the models that were found by name, it copies those of `keys`, or else all. A second call on one folder adds only
    the missing files. Bundles that are given the same `copies` share the files that have not changed.
    """
    try:
        # msgspec.toml.encode calls this too, but refuses a path that holds bytes which are not UTF-8.
        text = tomli_w.dumps(_scene_table(scene, folder, keys, {} if copies is None else copies))
        write_whole(folder / "scene.toml", text.encode(errors="replace"))
        return folder / "scene.toml"
    except OSError as error:
        raise UserError(f"{folder}: the scene cannot be saved ({os_reason(error)}). Check the free space.") from None


def _scene_table(scene: Scene, folder: Path, keys: Collection[str] | None, copies: Copies) -> Table:
    """Returns the scene as TOML's tables, and copies each model that they name."""
    named: dict[str, str] = {}

    def with_copy(table: Table) -> Table:
        if (model := table.get("model", "none")) in PRIMITIVES:
            return table
        if model not in named:
            named[model] = f"files/{len(named) + 1}/{Path(model).name}"
            _copy_model(Path(model), folder / named[model], copies)
        return table | {"model": named[model]}

    objects = {}
    wanted = set(map(style_key, scene.objects if keys is None else keys))
    for key, style in scene.objects.items():
        table = _without_defaults(style)
        if key in scene.picked_up:  # the reader will find the copy by its name too
            model = Path(table.pop("model"))
            if key in wanted:
                _copy_model(model, folder / "models" / key / f"{key}{model.suffix.lower()}", copies)
        if table or key not in scene.picked_up:
            objects[key] = with_copy(table)
    headset = {name: _alignment_table(pose) for name, pose in scene.own_alignments.items()}
    tables = {
        "headset": (_alignment_table(scene.common_alignment) if scene.common_alignment else {}) | headset,
        **{name: _without_defaults(getattr(scene, name)) for name in ("head", "input", "light", "matte")},
        "furniture": [with_copy(_without_defaults(piece)) for piece in scene.furniture],
        "object": objects,
    }
    head = {
        "format_version": FORMAT_VERSION,
        "floor": scene.floor,
        "look": "hologram" if scene.is_hologram else "solid",
    }
    return head | {name: table for name, table in tables.items() if table}


def _without_defaults(style: msgspec.Struct) -> Table:
    """Returns the fields whose values differ from their defaults."""
    values = {field.name: (getattr(style, field.name), field.default) for field in msgspec.structs.fields(style)}
    table = {name: value for name, (value, default) in values.items() if value != default}
    return table | ({"when": [_without_defaults(rule) for rule in table["when"]]} if "when" in table else {})


def _alignment_table(pose: Pose) -> Table:
    return {"position": pose.position, "yaw": round(math.degrees(2 * math.atan2(*pose.rotation[1::2])), 10)}


def _copy_model(model: Path, target: Path, copies: Copies) -> None:
    if not model.is_file():  # it was deleted after the scene was read; an empty copy gives a warning when drawn
        target.parent.mkdir(parents=True, exist_ok=True)
        target.open("ab").close()
        return
    pairs = [(model, target)]
    for path in resources_of(model):
        within = Path(os.path.normpath(path.relative_to(model.parent)))
        if path.is_file() and ".." not in within.parts:
            pairs.append((path, target.parent / within))
    for source, copy in pairs:
        # A file that is there stays, because its source may have been edited since this scene was read.
        if (stamp := stamp_of(source)) and not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            try:
                copy.hardlink_to(copies[source, stamp])
            except (KeyError, OSError):  # FAT and exFAT have no links
                with source.open("rb") as original, copy.open("wb") as file:
                    shutil.copyfileobj(original, file)
                    file.flush()
                    os.fsync(file.fileno())
                copies[source, stamp] = copy
