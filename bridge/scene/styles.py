"""The schemas of a scene file's tables. In an error, a field's description finishes the sentence "... should be"."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from nreal_observer.calibration.base.user_files import Degrees, Switch, Table
from nreal_observer.calibration.geometry.pose import ORIGIN

PRIMITIVES = ("sphere", "cube", "box", "cylinder", "cone", "capsule", "torus", "plane", "none")
FLAG_BITS = {
    "grabbed": 1,
    "tracking_lost": 2,
    "trigger": 4,
    "app": 5,
    "home": 6,
    "grip": 7,
    "touchpad": 8,
    "pinching": 9,
}

# The ranges of unions are checked by hand: msgspec 0.23 crashes on a union of a bounded number and a tuple.
Scale = Annotated[float | tuple[float, float, float], Meta(description="a positive number, or [x, y, z]")]
Turns = Annotated[tuple[Degrees, Degrees, Degrees], Meta(description="[x, y, z] in degrees")]
Color = Annotated[str, Meta(pattern=r"\A#([0-9a-fA-F]{3}){1,2}\Z", description='a colour such as "#ff8800"')]
Share = Annotated[float, Meta(ge=0, le=1, description="a number from 0 to 1")]
Metres = Annotated[float, Meta(ge=-30, le=30)]
Place = Annotated[tuple[Metres, Metres, Metres], Meta(description="[x, y, z] in metres, up to 30 (50 cm is 0.5)")]
# The reader turns this into a primitive's name in lower case, or a file's absolute path.
ModelName = Annotated[str, Meta(min_length=1, description="a primitive's name or a glTF file's path")]
ClipName = Annotated[str | int, Meta(description='a clip\'s name, its number from 1, or "none"')]
FieldName = Annotated[
    str | int, Meta(description="a field's name, or its number from 1")
]  # the reader makes it a number
Text = Annotated[str, Meta(max_length=200, description="text of up to 200 characters")]
Number = Annotated[float, Meta(ge=-1e300, le=1e300, description="a number")]
Play = Annotated[Literal["loop", "once", "hold"], Meta(description='"loop", "once" or "hold"')]


class Rule(Struct, frozen=True):
    """One [[object.KEY.when]] table: a cause, and the changes that it makes to the object's look."""

    rpc: Annotated[str, Meta(min_length=1, description="a method's name")] | None = None
    flag: Annotated[str | int, Meta(description="a flag's name, or its bit")] | None = None  # read as the bit
    value: FieldName | None = None
    equals: Annotated[bool | float | str, Meta(description="a number, text, true or false")] | None = None
    above: Number | None = None
    below: Number | None = None
    seconds: Annotated[float, Meta(gt=0, le=1e6, description="a positive number of seconds")] | None = None
    clip: ClipName | None = None
    play: Play | None = None
    color: Color | None = None
    scale: Scale | None = None
    opacity: Share | None = None
    visible: Switch | None = None
    label: Text | None = None


class ObjectStyle(Struct, frozen=True):
    """One [object.KEY] table, which says how objects with that key are decoded and drawn."""

    fields: Annotated[tuple[str, ...], Meta(description='a list such as ["transform", "int"]')] = ("transform",)
    model: ModelName | None = None
    scale: Scale = 1.0
    height: Annotated[float, Meta(ge=0.001, le=1000, description="a height in metres (30 cm is 0.3)")] | None = None
    offset: Place = ORIGIN
    rotation: Turns = (0.0, 0.0, 0.0)
    color: Color | None = None
    opacity: Share = 1.0
    unlit: Switch = False
    shadow: Switch = True
    visible: Switch = True
    clip: ClipName | None = None
    play: Play = "loop"
    speed: Annotated[float, Meta(ge=0.001, le=100, description="a number from 0.001 to 100")] = 1.0
    label: Text | None = None
    label_size: Annotated[float, Meta(ge=0.001, le=2, description="a height in metres (5 cm is 0.05)")] | None = None
    color_from: FieldName | None = None
    scale_from: FieldName | None = None
    when: tuple[Rule, ...] = ()


class HeadStyle(Struct, frozen=True):
    """The [head] table, which switches the aids drawn on a wearer's head. An unset aid shows only in the previews."""

    glasses: Switch | None = None
    cone: Switch | None = None


class InputStyle(Struct, frozen=True):
    """The [input] table, which says whether the wearer's hands and pointing ray are drawn."""

    hands: Switch = False
    ray: Switch = False
    color: Color = "#6fe0ff"


class LightStyle(Struct, frozen=True):
    """The [light] table, which describes the light and its shadows."""

    match: Switch = True
    direction: Annotated[Place, Meta(description="[x, y, z], toward the light")] = (-0.4, 1, 0.3)
    brightness: Annotated[float, Meta(ge=0, le=10, description="a number from 0 to 10, where 1 is usual")] = 1.0
    color: Color = "#fff"
    shadow: Share = 0.55
    softness: Annotated[float, Meta(ge=0, le=0.3, description="a number from 0 to 0.3")] = 0.05


class Furniture(Struct, frozen=True):
    """One [[furniture]] table: a real object, which hides the content behind it."""

    model: ModelName = "box"
    position: Place = ORIGIN
    rotation: Turns = (0.0, 0.0, 0.0)
    size: Annotated[tuple[float, ...], Meta(description="[width, height, depth] in metres")] | None = None
    scale: Scale = 1.0


class AlignmentTable(Struct):
    """A [headset] table, which says where a headset started, in the anchor's frame."""

    position: Place = ORIGIN
    yaw: Degrees = 0.0


class SceneTable(Struct):
    """The top level of a scene file. Its tables are validated one by one afterwards."""

    format_version: Annotated[int, Meta(ge=1, le=1, description="1; a later one needs a newer release")] | None = None
    floor: Annotated[float, Meta(ge=-20, le=20, description="a height in metres (75 cm below is -0.75)")] = 0.0
    look: Annotated[Literal["solid", "hologram"], Meta(description='"solid" or "hologram"')] = "solid"
    headset: Annotated[Table, Meta(description="a table, [headset]")] | None = None
    head: Annotated[Table, Meta(description="a table, [head]")] = {}
    input: Annotated[Table, Meta(description="a table, [input]")] = {}
    light: Annotated[Table, Meta(description="a table, [light]")] = {}
    matte: Annotated[Table, Meta(description="a table, [matte]")] = {}
    furniture: Annotated[list[Table], Meta(max_length=200, description="written [[furniture]], up to 200 times")] = []
    object: Annotated[Table, Meta(description="written [object.KEY], once for each key")] = {}
