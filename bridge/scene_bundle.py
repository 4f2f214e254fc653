"""Writes a scene into a folder, with a copy of every file that it needs."""

import json
import math
import os
import re
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec

from nreal_observer.bridge.scene import HEAD_KEY, PRIMITIVES, Scene, is_head
from nreal_observer.bridge.scene_files import Stamp, resources_of, stamp_of
from nreal_observer.calibration.drafts import write_whole
from nreal_observer.calibration.errors import UserError, os_reason
from nreal_observer.calibration.pose import Pose
from nreal_observer.calibration.user_files import Table

FORMAT_VERSION = 1

Copies = dict[tuple[Path, Stamp], Path]  # where each version of a file has been copied to


def bundle_scene(scene: Scene, folder: Path, keys: Collection[str] | None = None, copies: Copies | None = None) -> Path:
    """Returns the scene file. Of the models that were picked up by name, it takes those of `keys`, or else all.

    It can be called again on one folder, and then adds only the files that are not there. Bundles that are given
    the same `copies` share the files that have not changed.
    """
    try:
        text = "\n".join(_lines(_table(scene, folder, keys, {} if copies is None else copies), "")) + "\n"
        write_whole(folder / "scene.toml", text.encode(errors="replace"))
        return folder / "scene.toml"
    except OSError as error:
        raise UserError(f"{folder}: the scene cannot be saved ({os_reason(error)}). Check the free space.") from None


def _table(scene: Scene, folder: Path, keys: Collection[str] | None, copies: Copies) -> Table:
    named: dict[str, str] = {}

    def with_copy(table: Table) -> Table:
        if (model := table.get("model", "none")) in PRIMITIVES:
            return table
        if model not in named:
            named[model] = f"files/{len(named) + 1}/{Path(model).name}"
            _copy(Path(model), folder / named[model], copies)
        return table | {"model": named[model]}

    objects = {}
    wanted = {HEAD_KEY if is_head(key) else key for key in (scene.objects if keys is None else keys)}
    for key, style in scene.objects.items():
        table = _changed(style)
        if key in scene.picked_up:  # and will be again
            model = Path(table.pop("model"))
            if key in wanted:
                _copy(model, folder / "models" / key / f"{key}{model.suffix.lower()}", copies)
        if table or key not in scene.picked_up:
            objects[key] = with_copy(table)
    headset = {name: _alignment(pose) for name, pose in scene.own_alignments.items()}
    tables = {
        "headset": (_alignment(scene.common_alignment) if scene.common_alignment else {}) | headset,
        **{name: _changed(getattr(scene, name)) for name in ("head", "input", "light", "matte")},
        "furniture": [with_copy(_changed(piece)) for piece in scene.furniture],
        "object": objects,
    }
    head = {"format_version": FORMAT_VERSION, "floor": scene.floor, "look": "hologram" if scene.is_hologram else None}
    return head | {name: table for name, table in tables.items() if table}


def _changed(style: msgspec.Struct) -> Table:
    """What differs from the defaults."""
    values = {field.name: (getattr(style, field.name), field.default) for field in msgspec.structs.fields(style)}
    table = {name: value for name, (value, default) in values.items() if value != default}
    return table | ({"when": [_changed(rule) for rule in table["when"]]} if "when" in table else {})


def _alignment(pose: Pose) -> Table:
    return {"position": pose.position, "yaw": round(math.degrees(2 * math.atan2(*pose.rotation[1::2])), 10)}


def _copy(model: Path, to: Path, copies: Copies) -> None:
    if not model.is_file():  # deleted since it was read; an empty one is warned of when it is drawn
        to.parent.mkdir(parents=True, exist_ok=True)
        to.open("ab").close()
        return
    pairs = [(model, to)]
    for path in resources_of(model):
        within = Path(os.path.normpath(path.relative_to(model.parent)))
        if path.is_file() and ".." not in within.parts:
            pairs.append((path, to.parent / within))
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


def _lines(table: Table, path: str) -> Iterator[str]:
    nested = {key: value for key, value in table.items() if _is_nested(value)}
    yield from (
        f"{_key(key)} = {_value(value)}" for key, value in table.items() if key not in nested and value is not None
    )
    for key, value in nested.items():
        name = f"{path}{_key(key)}"
        for one in [value] if isinstance(value, dict) else value:
            yield f"\n[{name}]" if isinstance(value, dict) else f"\n[[{name}]]"
            yield from _lines(one, f"{name}.")


def _is_nested(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, list | tuple) and any(isinstance(one, dict) for one in value))


def _key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _value(key)


def _value(value: object) -> str:
    """JSON's values are TOML's too, but for these."""
    if isinstance(value, float):
        return repr(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
