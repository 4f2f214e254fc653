"""Reads the scene file: how each kind of object is decoded and drawn, the room, and where the headsets started."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from nreal_observer.bridge.scene.files import find_models
from nreal_observer.bridge.scene.matte_style import MatteStyle, read_matte
from nreal_observer.bridge.scene.objects import lower_keywords, read_furniture, read_object
from nreal_observer.bridge.scene.styles import (
    PRIMITIVES,
    AlignmentTable,
    Furniture,
    HeadStyle,
    InputStyle,
    LightStyle,
    ObjectStyle,
    SceneTable,
)
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.user_files import Table, convert_table, error_context, read_toml
from nreal_observer.calibration.geometry.pose import Pose, from_degrees

HEAD_KEY = "head"
MIN_LIGHT_DEGREES = 10  # above the horizon


@dataclass(frozen=True)
class Scene:
    """A validated scene file, together with the models that were found by their names."""

    floor: float = 0.0
    objects: dict[str, ObjectStyle] = field(default_factory=dict)
    head: HeadStyle = field(default_factory=HeadStyle)
    common_alignment: Pose | None = None
    own_alignments: dict[str, Pose] = field(default_factory=dict)
    is_hologram: bool = False
    input: InputStyle = field(default_factory=InputStyle)
    light: LightStyle = field(default_factory=LightStyle)
    matte: MatteStyle = field(default_factory=MatteStyle)
    furniture: tuple[Furniture, ...] = ()
    picked_up: frozenset[str] = frozenset()  # the keys whose model was found by its name, and may never be needed

    def model_files(self) -> list[Path]:
        names = [style.model for style in self.objects.values()] + [piece.model for piece in self.furniture]
        return [Path(name) for name in dict.fromkeys(names) if name and name not in PRIMITIVES]

    def style_of(self, key: str) -> ObjectStyle | None:
        return self.objects.get(style_key(key))

    def anchor_from_world(self, headset: str, address: str = "") -> Pose | None:
        """Returns a headset's alignment, by its name or, for a shim, its address.

        It is None if the scene gives none.
        """
        by_address = None if headset.startswith(address) else self.own_alignments.get(address)
        return self.own_alignments.get(headset) or by_address or self.common_alignment


def is_head(key: str) -> bool:
    return key.lower() == HEAD_KEY


def style_key(key: str) -> str:
    """Returns the key under which an object's style is stored. Only the head's key may be in any letter case."""
    return HEAD_KEY if is_head(key) else key


def model_folders(path: Path | None) -> list[Path]:
    """Returns the folders in which to look for models that are named after an object's key."""
    folder = path.parent if path else Path()
    return [folder, folder / "models"]


def read_scene(path: Path | None, models: Sequence[Path] = ()) -> Scene:
    """Reads a scene file, or with None makes the default scene.

    A model in one of the folders `models` takes precedence for its key, even over one that the file names.
    """
    with error_context(path):
        written = read_toml(path) if path else {}
    return scene_from_table(written, path, models)


def scene_from_table(written: Table, path: Path | None, models: Sequence[Path] = ()) -> Scene:
    """Builds the scene that the parsed TOML of the file at `path` describes."""
    folder = model_folders(path)[0]
    with error_context(path):
        table = convert_table(lower_keywords(written), SceneTable)
        with error_context("[head]"):
            head = convert_table(table.head, HeadStyle)
        with error_context("[input]"):
            inputs = convert_table(table.input, InputStyle)
        with error_context("[light]"):
            light = _read_light(table.light)
        with error_context("[matte]"):
            matte = read_matte(lower_keywords(table.matte))
        furniture = []
        for number, piece in enumerate(table.furniture, 1):
            with error_context(f"[[furniture]] number {number}"):
                furniture.append(read_furniture(piece, folder))
        objects = {style_key(key): _read_object_style(key, style, folder) for key, style in table.object.items()}
        headsets = table.headset or {}
        own = {name: _read_own_alignment(name, value) for name, value in headsets.items() if isinstance(value, dict)}
        common = {key: value for key, value in headsets.items() if key not in own}
        with error_context("[headset]"):
            # An empty [headset] means that the origins coincide. If it holds only sub-tables, it gives no alignment.
            alignment = _read_alignment(common) if table.headset is not None and (common or not own) else None

    found = _styles_with_found_models(objects, find_models(model_folders(path)), find_models(models))
    return Scene(
        floor=table.floor,
        objects=objects | found,
        head=head,
        common_alignment=alignment,
        own_alignments=own,
        is_hologram=table.look == "hologram",
        input=inputs,
        light=light,
        matte=matte,
        furniture=tuple(furniture),
        picked_up=frozenset(found),
    )


def _styles_with_found_models(
    objects: dict[str, ObjectStyle], nearby: dict[str, str], preferred: dict[str, str]
) -> dict[str, ObjectStyle]:
    """Gives each key the model that is named after it. Only a `preferred` one replaces a model that the file names."""
    found = {}
    for name, model in (nearby | preferred).items():
        style = objects.get(style_key(name), ObjectStyle())
        if "transform" in style.fields and (style.model is None or name in preferred):
            found[style_key(name)] = structs.replace(style, model=model)
    return found


def _read_light(table: Table) -> LightStyle:
    light = convert_table(table, LightStyle)
    x, y, z = light.direction
    if y < 1e-6 or math.degrees(math.atan2(y, math.hypot(x, z))) < MIN_LIGHT_DEGREES:
        raise UserError(f"'direction' should point up toward the light, by {MIN_LIGHT_DEGREES}° or more: [0, 1, 0].")
    return light


def _read_alignment(table: Table) -> Pose:
    alignment = convert_table(table, AlignmentTable)
    return Pose(alignment.position, from_degrees(y=alignment.yaw))


def _read_own_alignment(name: str, table: Table) -> Pose:
    if name.isdigit():
        raise UserError('an address needs quotes, as in [headset."192.168.1.23"].')
    with error_context(f'[headset."{name}"]'):
        return _read_alignment(table)


def _read_object_style(key: str, table: object, folder: Path) -> ObjectStyle:
    if not isinstance(table, dict):
        raise UserError(f"'{key}' stands under [object]. Put it under [object.KEY], with the Unity class's name.")
    with error_context(f"[object.{key}]"):
        return read_object(table, folder)
