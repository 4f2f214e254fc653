"""The scene file: how each kind of object is decoded and drawn, and where each headset's world lies."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, structs

from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.pose import ORIGIN, Pose, from_degrees
from nreal_observer.calibration.user_files import (
    Degrees,
    Point,
    Switch,
    Table,
    blaming,
    convert_table,
    read_toml,
    suggestion,
)
from nreal_observer.devices.sharing.values import field_type

HEAD_KEY = "head"
PRIMITIVES = ("sphere", "cube", "box", "cylinder", "cone", "capsule", "torus", "plane", "none")

# Its range is checked by hand: msgspec 0.23 crashes on a union of a bounded number and a tuple.
Scale = Annotated[float | tuple[float, float, float], Meta(description="a positive number, or [x, y, z]")]
Turns = Annotated[tuple[Degrees, Degrees, Degrees], Meta(description="[x, y, z] in degrees")]
Color = Annotated[str, Meta(pattern=r"\A#([0-9a-fA-F]{3}){1,2}\Z", description='a colour such as "#ff8800"')]


class ObjectStyle(Struct, frozen=True):
    fields: Annotated[tuple[str, ...], Meta(description='a list such as ["transform", "int"]')] = ("transform",)
    # Once read: a primitive's name in lower case, or a file's full path.
    model: Annotated[str, Meta(min_length=1, description="a primitive's name or a glTF file's path")] | None = None
    scale: Scale = 1.0
    offset: Point = ORIGIN
    rotation: Turns = (0.0, 0.0, 0.0)
    color: Color | None = None
    opacity: Annotated[float, Meta(ge=0, le=1, description="a number from 0 to 1")] = 1.0
    unlit: Switch = False
    shadow: Switch = True


class HeadStyle(Struct, frozen=True):
    glasses: Switch = True
    cone: Switch = True


class AlignmentTable(Struct):
    position: Point = ORIGIN
    yaw: Degrees = 0.0


class SceneTable(Struct):
    floor: Annotated[float, Meta(ge=-20, le=20, description="a height in metres (75 cm below is -0.75)")] = 0.0
    headset: Annotated[Table, Meta(description="a table, [headset]")] | None = None
    head: Annotated[Table, Meta(description="a table, [head]")] = {}
    object: Annotated[Table, Meta(description="written [object.KEY], once for each key")] = {}


@dataclass(frozen=True)
class Scene:
    floor: float = 0.0
    objects: dict[str, ObjectStyle] = field(default_factory=dict)
    head: HeadStyle = field(default_factory=HeadStyle)
    common_alignment: Pose | None = None
    own_alignments: dict[str, Pose] = field(default_factory=dict)

    def style_of(self, key: str) -> ObjectStyle | None:
        return self.objects.get(HEAD_KEY if is_head(key) else key)

    def anchor_from_world(self, headset: str, address: str = "") -> Pose | None:
        """By the headset's name, or a shim's by its address too. None if the scene does not say."""
        by_address = None if headset.startswith(address) else self.own_alignments.get(address)
        return self.own_alignments.get(headset) or by_address or self.common_alignment


def is_head(key: str) -> bool:
    return key.lower() == HEAD_KEY


def read_scene(path: Path | None) -> Scene:
    if path is None:
        return Scene()
    with blaming(path):
        table = convert_table(read_toml(path), SceneTable)
        with blaming("[head]"):
            head = convert_table(table.head, HeadStyle)
        objects = {
            HEAD_KEY if is_head(key) else key: _object_style(key, style, path.parent)
            for key, style in table.object.items()
        }
        headsets = table.headset or {}
        own = {name: _own_alignment(name, value) for name, value in headsets.items() if isinstance(value, dict)}
        common = {key: value for key, value in headsets.items() if key not in own}
        with blaming("[headset]"):
            # A bare [headset] says that the origins coincide; one that only heads sub-tables says nothing.
            alignment = _alignment(common) if table.headset is not None and (common or not own) else None
    return Scene(table.floor, objects, head, alignment, own)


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
        style = convert_table(table, ObjectStyle)
        if not all(
            1e-6 <= factor <= 1e4 for factor in (style.scale if isinstance(style.scale, tuple) else [style.scale])
        ):
            raise UserError(f"'scale' should be positive, from 0.000001 to 10000, not {style.scale}.")
        fields = tuple(field_type(written) for written in style.fields)
        model = _model(style.model, folder) if style.model else None
        if model not in (None, "none") and "transform" not in fields:
            raise UserError("has a model, but no 'transform' among its fields to say where it is.")
        return structs.replace(style, fields=fields, model=model)


def _model(written: str, folder: Path) -> str:
    if written.lower() in PRIMITIVES:
        return written.lower()
    if Path(written).suffix.lower() not in (".glb", ".gltf"):
        raise UserError(
            f"model '{written}' is not a primitive, or a .glb or .gltf file. {suggestion(written, PRIMITIVES)}"
        )
    if not written.isprintable():
        raise UserError(
            f"model {written!r} holds control characters. Write Windows paths with / or in 'single quotes'."
        )
    # os.path's versions, which do not raise for an unknown ~user or an overlong name.
    path = (folder / os.path.expanduser(written.replace("\\", "/"))).absolute()  # noqa: PTH111
    if not os.path.isfile(path):  # noqa: PTH113
        raise UserError(f"model '{written}' was not found at {path}. Paths start from the scene file's folder.")
    return str(path)
