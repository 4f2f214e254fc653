"""The edit of a take: the choices that put one shot right. They are stored in NAME.edit.toml, beside the take.

The web process loads this module, so it imports no NumPy, OpenCV or PyAV. In memory every path is absolute.
"""

import os
import re
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field, structs

from nreal_observer.bridge.scene.files import MODEL_SUFFIXES
from nreal_observer.bridge.scene.styles import PRIMITIVES, Share
from nreal_observer.calibration.base.drafts import write_whole
from nreal_observer.calibration.base.errors import UserError, printable, write_errors
from nreal_observer.calibration.base.output_files import refuse_inside_take
from nreal_observer.calibration.base.user_files import (
    Coordinate,
    Schema,
    Switch,
    Table,
    convert_table,
    error_context,
    read_toml,
    suggestion,
)
from nreal_observer.calibration.base.versioned_json import check_format_version
from nreal_observer.calibration.delay.results import MAX_DELAY_MS

FORMAT_VERSION = 1
SUFFIX = ".edit.toml"
MAX_OBJECTS = 1000
MAX_LEVEL = 4
ALL_HEADSETS = "all"

Seconds = Annotated[float, Meta(ge=0, le=1e6, description="a number of seconds, from 0")]
Turn = Annotated[float, Meta(ge=-360, le=360, description="a number of degrees, from -360 to 360")]
Level = Annotated[float, Meta(ge=0, le=MAX_LEVEL, description=f"a number from 0 (silent) to {MAX_LEVEL}")]
FileName = Annotated[str, Meta(min_length=1, max_length=4096, description="a file's path")]
Corner = Annotated[
    Literal["top-left", "top-right", "bottom-left", "bottom-right"],
    Meta(description='"top-left", "top-right", "bottom-left" or "bottom-right"'),
]
SyncMethod = Literal["auto", "sound", "motion", "beep", "flash"]
Sync = Annotated[
    SyncMethod | float, Meta(description='"auto", "sound", "motion", "beep", "flash" or a number of seconds')
]


class Move(Struct, frozen=True, omit_defaults=True):
    """A move of all the content in the anchor's frame: a turn about the anchor's +Y, then a shift in metres."""

    x: Coordinate = 0.0
    y: Coordinate = 0.0
    z: Coordinate = 0.0
    yaw: Turn = 0.0


class ObjectEdit(Struct, frozen=True, omit_defaults=True):
    """The changes to the objects of one key. The shift is along the anchor's axes, however the object turns."""

    x: Coordinate = 0.0
    y: Coordinate = 0.0
    z: Coordinate = 0.0
    yaw: Turn = 0.0  # about the vertical line through the object
    model: Annotated[FileName, Meta(description="a primitive's name or a glTF file's path")] | None = None
    # Without a height, a swapped model is made as large as the one that it replaces.
    height: Annotated[float, Meta(ge=0.001, le=1000, description="a height in metres (30 cm is 0.3)")] | None = None
    clip: Annotated[str, Meta(min_length=1, description='an animation clip\'s name, or "none"')] | None = None
    hidden: Switch = False


class CropPlace(Struct, frozen=True):
    """A crop that is placed by hand. 0 is as far left or up as it can go, and 1 is as far right or down."""

    x: Share = 0.5
    y: Share = 0.5


class InsetEdit(Struct, frozen=True, omit_defaults=True):
    """The wearer's view in a corner. None stands for as it was recorded, or for what suits the shape."""

    shown: Switch | None = None
    corner: Corner | None = None
    size: Annotated[float, Meta(ge=0.1, le=0.9, description="a share of the width, from 0.1 to 0.9")] | None = None


class ClipEdit(Struct, frozen=True, omit_defaults=True):
    """A clip from a better camera, which stands in for the take's own cameras."""

    file: FileName
    lens: FileName | None = None
    sync: Sync = "auto"  # a number is the time in the take at which the clip starts


class SoundEdit(Struct, frozen=True, omit_defaults=True):
    """The levels and fades of the sound, and a file of music or a voice-over that starts with the trimmed video."""

    microphone_level: Level = 1.0
    app_level: Level = 1.0
    music: FileName | None = None
    music_level: Level = 1.0
    fade_in_s: Seconds = 0.0
    fade_out_s: Seconds = 0.0


class Edit(Struct, frozen=True, omit_defaults=True):
    """Every choice for one take. `Edit()` changes nothing."""

    start_s: Seconds = 0.0
    end_s: Seconds | None = None
    camera: Annotated[int, Meta(ge=0, le=99, description="a camera's number, or 0 for the wearer's view")] | None = None
    headset: Annotated[str, Meta(min_length=1, description='a headset\'s name, or "all"')] | None = None
    shape: Annotated[str, Meta(description='a shape such as "9:16" or "1:1"')] | None = None
    height: Annotated[int, Meta(ge=16, le=8192, description="the video's height in pixels, from 16 to 8192")] | None = (
        None
    )
    delays_ms: dict[int, float] = {}  # the true delay of each camera, by its number
    move: Move = field(default_factory=Move)
    objects: dict[str, ObjectEdit] = {}  # by key
    crop: CropPlace | None = None  # None follows the wearer and the content
    inset: InsetEdit = field(default_factory=InsetEdit)
    clip: ClipEdit | None = None
    sound: SoundEdit = field(default_factory=SoundEdit)

    def files(self) -> list[Path]:
        """Returns the files that the edit names. They need not exist."""
        names = [one.model for one in self.objects.values() if one.model not in PRIMITIVES]
        names += [self.sound.music, *((self.clip.file, self.clip.lens) if self.clip else ())]
        return [Path(name) for name in names if name]


def edit_beside(take: Path) -> Path:
    """Returns where the edit of the take in this folder is stored."""
    take = take if take.name not in ("", "..") else take.resolve()
    return take.with_name(take.name.removesuffix(".take") + SUFFIX)


def media_beside(take: Path) -> Path:
    """Returns the folder that holds a copy of each file that was chosen for this take on the dashboard."""
    edit = edit_beside(take)
    return edit.with_name(edit.name.removesuffix(SUFFIX) + ".media")


def read_edit(path: Path) -> Edit:
    with error_context(path):
        return edit_from_table(read_toml(path), path.parent)


def write_edit(path: Path, edit: Edit) -> None:
    """Stores an edit atomically. A file in or below the same folder gets a relative path, so the folder can move."""
    refuse_inside_take(path)
    folder = _absolute(path.parent)

    def as_written(name: str) -> str:
        return (Path(name).relative_to(folder) if Path(name).is_relative_to(folder) else Path(name)).as_posix()

    table = msgspec.to_builtins(_with_paths(edit, as_written), str_keys=True)
    table = {"format_version": FORMAT_VERSION} | {key: value for key, value in table.items() if value != {}}
    try:
        text = msgspec.toml.encode(table)
    except UnicodeError:
        raise UserError(f"{path}: cannot hold a file name that is not Unicode. Rename that file.") from None
    with write_errors(path):
        write_whole(path, text)


def edit_as_table(edit: Edit) -> Table:
    """Returns an edit for JSON, with every key present. `edit_from_table` reads it back."""

    def plain(value: Any) -> Any:
        value = structs.asdict(value) if isinstance(value, Struct) else value
        return {str(key): plain(one) for key, one in value.items()} if isinstance(value, dict) else value

    return dict(plain(edit))


def edit_from_table(table: object, folder: Path) -> Edit:
    """Validates an edit's parsed TOML or JSON. Relative paths start from `folder`, and null stands for the default."""
    top = {key.lower(): value for key, value in _as_table(table).items()}
    version = top.pop("format_version", FORMAT_VERSION)
    if type(version) is not int or version < 1:
        raise UserError(f"'format_version' should be the number {FORMAT_VERSION}, with no quotes.")
    check_format_version(version, FORMAT_VERSION)
    schemas: Table = {"move": Move, "crop": CropPlace, "inset": InsetEdit, "clip": ClipEdit, "sound": SoundEdit}
    parts: Table = {name: _section(name, top.pop(name), schema) for name, schema in schemas.items() if name in top}
    with error_context("[objects]"):
        objects = _as_table(top.pop("objects", {}))
        if len(objects) > MAX_OBJECTS:
            raise UserError(f"has more than {MAX_OBJECTS} keys. Remove some.")
    changes = {key: _read_object(key, one) for key, one in objects.items()}
    parts["objects"] = {key: one for key, one in changes.items() if one != ObjectEdit()}
    with error_context("[delays_ms]"):
        parts["delays_ms"] = dict(map(_read_delay, _as_table(top.pop("delays_ms", {})).items()))
    edit = structs.replace(convert_table(top, Edit), **parts)
    if edit.end_s is not None and edit.end_s <= edit.start_s:
        raise UserError(f"'end_s' should be later than 'start_s', which is {edit.start_s:g}.")
    if edit.shape is not None and shape_ratio(edit.shape) is None:
        raise UserError(f"'shape' should be a shape such as \"9:16\" or \"1:1\", not '{printable(edit.shape)}'.")
    if edit.clip and not (isinstance(edit.clip.sync, str) or abs(edit.clip.sync) < 1e6):
        raise UserError(f"[clip]: 'sync' should be a number of seconds, not {edit.clip.sync}.")
    if edit.clip and edit.camera is not None:
        raise UserError("A [clip] stands in for the take's cameras, so it cannot go with 'camera'. Remove one.")
    return _with_paths(edit, lambda name: _typed_path(name, folder))


def shape_ratio(text: str) -> Fraction | None:
    """Returns the width over the height of a shape such as 9:16, or None if the text is no usable shape."""
    found = re.fullmatch(r"([1-9][0-9]?)[:x/]([1-9][0-9]?)", text.lower())
    ratio = Fraction(int(found[1]), int(found[2])) if found else None
    return ratio if ratio and 1 / 4 <= ratio <= 4 else None


def _as_table(value: object) -> Table:
    if not isinstance(value, dict):
        raise UserError("should be a table of keys.")
    return {key: one for key, one in value.items() if one is not None}


def _section(name: str, table: object, schema: type[Schema]) -> Schema:
    with error_context(f"[{name}]"):
        return convert_table(_as_table(table), schema)


def _read_object(key: str, table: object) -> ObjectEdit:
    name = f"objects.{printable(key)}"
    one = _section(name, table, ObjectEdit)
    if one.model is None or Path(one.model).suffix.lower() in MODEL_SUFFIXES:
        return one
    if one.model.lower() not in PRIMITIVES:
        fix = suggestion(one.model, PRIMITIVES)
        raise UserError(f"[{name}]: model '{printable(one.model)}' is not a primitive, or a .glb or .gltf file. {fix}")
    return structs.replace(one, model=one.model.lower())


def _read_delay(entry: tuple[str, object]) -> tuple[int, float]:
    camera, delay_ms = entry
    if not re.fullmatch(r"[1-9][0-9]?", camera):
        raise UserError(f"'{printable(camera)}' should be a camera's number, as in 1 = 120.")
    if isinstance(delay_ms, bool) or not isinstance(delay_ms, int | float) or not abs(delay_ms) <= MAX_DELAY_MS:
        raise UserError(f"'{camera}' should be a number of milliseconds from -{MAX_DELAY_MS} to {MAX_DELAY_MS}.")
    return int(camera), float(delay_ms)


def _with_paths(edit: Edit, convert: Callable[[str], str]) -> Edit:
    objects = {
        key: structs.replace(one, model=convert(one.model)) if one.model and one.model not in PRIMITIVES else one
        for key, one in edit.objects.items()
    }
    clip, music = edit.clip, edit.sound.music
    clip = clip and structs.replace(clip, file=convert(clip.file), lens=clip.lens and convert(clip.lens))
    sound = structs.replace(edit.sound, music=music and convert(music))
    return structs.replace(edit, objects=objects, clip=clip, sound=sound)


def _typed_path(written: str, folder: Path) -> str:
    if re.search(r"[\x00-\x1f]", written):
        raise UserError(
            f"'{printable(written)}' holds control characters. Write Windows paths with / or in 'single quotes'."
        )
    # Windows puts quotes round a path that is copied. Unlike Path's method, expanduser accepts an unknown ~user.
    return str(_absolute(folder / os.path.expanduser(written.strip('"').replace("\\", "/"))))  # noqa: PTH111


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100  (it follows no link, so a path stays as the user knows it)
