"""The scene file: how each kind of object is decoded and drawn, what the room is like, and where the headsets are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from nreal_observer.bridge.matte.style import MatteStyle, read_matte
from nreal_observer.bridge.scene_files import find_models
from nreal_observer.bridge.scene_objects import lower_words, read_furniture, read_object
from nreal_observer.bridge.scene_styles import (
    PRIMITIVES,
    AlignmentTable,
    Furniture,
    HeadStyle,
    InputStyle,
    LightStyle,
    ObjectStyle,
    SceneTable,
)
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.pose import Pose, from_degrees
from nreal_observer.calibration.user_files import Table, blaming, convert_table, read_toml

__all__ = ["HEAD_KEY", "PRIMITIVES", "HeadStyle", "ObjectStyle", "Scene", "is_head", "model_folders", "read_scene"]

HEAD_KEY = "head"
MIN_LIGHT_DEGREES = 10  # above the horizon


@dataclass(frozen=True)
class Scene:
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
        return self.objects.get(HEAD_KEY if is_head(key) else key)

    def anchor_from_world(self, headset: str, address: str = "") -> Pose | None:
        """By the headset's name, or a shim's by its address too. None if the scene does not say."""
        by_address = None if headset.startswith(address) else self.own_alignments.get(address)
        return self.own_alignments.get(headset) or by_address or self.common_alignment


def is_head(key: str) -> bool:
    return key.lower() == HEAD_KEY


def model_folders(path: Path | None) -> list[Path]:
    """Where models that are named after a key are looked for."""
    folder = path.parent if path else Path()
    return [folder, folder / "models"]


def read_scene(path: Path | None, models: Sequence[Path] = ()) -> Scene:
    """A model in one of the folders `models` comes before all others for its key, even one that the file names."""
    with blaming(path):
        written = read_toml(path) if path else {}
    return scene_from_table(written, path, models)


def scene_from_table(written: Table, path: Path | None, models: Sequence[Path] = ()) -> Scene:
    """The scene that a file's tables describe. `path` is that file."""
    folder = model_folders(path)[0]
    with blaming(path):
        table = convert_table(lower_words(written), SceneTable)
        with blaming("[head]"):
            head = convert_table(table.head, HeadStyle)
        with blaming("[input]"):
            inputs = convert_table(table.input, InputStyle)
        with blaming("[light]"):
            light = _light(table.light)
        with blaming("[matte]"):
            matte = _matte(table, folder)
        furniture = []
        for number, piece in enumerate(table.furniture, 1):
            with blaming(f"[[furniture]] number {number}"):
                furniture.append(read_furniture(piece, folder))
        objects = {_usual(key): _object_style(key, style, folder) for key, style in table.object.items()}
        headsets = table.headset or {}
        own = {name: _own_alignment(name, value) for name, value in headsets.items() if isinstance(value, dict)}
        common = {key: value for key, value in headsets.items() if key not in own}
        with blaming("[headset]"):
            # A bare [headset] says that the origins coincide; one that only heads sub-tables says nothing.
            alignment = _alignment(common) if table.headset is not None and (common or not own) else None

    picked = _picked_up(objects, find_models(model_folders(path)), find_models(models))
    is_hologram = table.look == "hologram"
    room = (is_hologram, inputs, light, matte, tuple(furniture))
    return Scene(table.floor, objects | picked, head, alignment, own, *room, frozenset(picked))


def _usual(key: str) -> str:
    return HEAD_KEY if is_head(key) else key


def _picked_up(
    objects: dict[str, ObjectStyle], nearby: dict[str, str], first: dict[str, str]
) -> dict[str, ObjectStyle]:
    picked = {}
    for name, model in (nearby | first).items():
        style = objects.get(_usual(name), ObjectStyle())
        if "transform" in style.fields and (style.model is None or name in first):
            picked[_usual(name)] = structs.replace(style, model=model)
    return picked


def _light(table: Table) -> LightStyle:
    light = convert_table(table, LightStyle)
    x, y, z = light.direction
    if y < 1e-6 or math.degrees(math.atan2(y, math.hypot(x, z))) < MIN_LIGHT_DEGREES:
        raise UserError(f"'direction' should point up toward the light, by {MIN_LIGHT_DEGREES}° or more: [0, 1, 0].")
    return light


def _matte(table: SceneTable, folder: Path) -> MatteStyle:
    written = lower_words(table.matte)
    style = convert_table(written, MatteStyle)
    # A take's scene names a segmentation model that it does not hold. If that is gone, drawing warns and goes on.
    is_left_behind = table.format_version and style.model and Path(style.model).anchor
    return style if is_left_behind else read_matte(written, folder)


def _alignment(table: Table) -> Pose:
    alignment = convert_table(table, AlignmentTable)
    return Pose(alignment.position, from_degrees(y=alignment.yaw))


def _own_alignment(name: str, table: Table) -> Pose:
    if name.isdigit():
        raise UserError('an address needs quotes, as in [headset."192.168.1.23"].')
    with blaming(f'[headset."{name}"]'):
        return _alignment(table)


def _object_style(key: str, table: object, folder: Path) -> ObjectStyle:
    if not isinstance(table, dict):
        raise UserError(f"'{key}' stands under [object]. Put it under [object.KEY], with the Unity class's name.")
    with blaming(f"[object.{key}]"):
        return read_object(table, folder)
