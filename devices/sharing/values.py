"""Decodes SynData bodies: an int32 type, an int32 object id, then an RPC's name or an object's fields with no tags."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.user_files import suggestion
from nreal_observer.calibration.geometry.pose import Pose

PREFIX = struct.Struct("<ii")
VALUES, RPC = 1, 2

TRANSFORM = struct.Struct("<7f")
FIXED_FIELDS = {
    "transform": TRANSFORM,
    "int": struct.Struct("<i"),
    "vector2": struct.Struct("<2f"),
    "vector3": struct.Struct("<3f"),
    "quaternion": struct.Struct("<4f"),
    # What a custom SynObject can write, under C#'s names.
    "bool": struct.Struct("<?"),
    "byte": struct.Struct("<B"),
    "sbyte": struct.Struct("<b"),
    "short": struct.Struct("<h"),
    "ushort": struct.Struct("<H"),
    "uint": struct.Struct("<I"),
    "long": struct.Struct("<q"),
    "ulong": struct.Struct("<Q"),
    "float": struct.Struct("<f"),
    "double": struct.Struct("<d"),
}

Value = bool | int | float | str | tuple[float, ...] | None


@dataclass(frozen=True)
class DecodedFields:
    """The values that were read from one object's bytes."""

    values: list[Value]  # one for each field that was there; None for skipped bytes and null strings
    transform: tuple[float, ...] | None  # the first transform among them
    complete: bool  # false if the body ended before the fields did


def field_type(written: str) -> str:
    """Returns the type that a scene file means by this word. Unity's own names, such as SynTransform, work too."""
    name = written.replace(" ", "").lower().removeprefix("syn")
    if name in FIXED_FIELDS or name == "string":
        return name
    if name.startswith("skip"):
        count = name.removeprefix("skip:")
        if count.isascii() and count.isdigit() and len(count) < 7:
            return name
        raise UserError(f"field '{written}' should give its number of bytes, as in 'skip:12'.")
    raise UserError(f"field type '{written}' is unknown. {suggestion(name, [*FIXED_FIELDS, 'string', 'skip:N'])}")


def decode_fields(fields: Sequence[str], data: bytes) -> DecodedFields:
    """Decodes the fields in order. It ignores any further bytes, so a layout may stop at the last field of interest."""
    values: list[Value] = []
    transform = None
    at = 0
    for field in fields:
        try:
            value, at = _read_field(field, data, at)
        except (struct.error, IndexError):
            return DecodedFields(values, transform, complete=False)
        values.append(value)
        if field == "transform" and transform is None and isinstance(value, tuple):
            transform = value
    return DecodedFields(values, transform, complete=True)


def encode_transform(pose: Pose) -> bytes:
    return TRANSFORM.pack(*pose.position, *pose.rotation)


def _read_field(field: str, data: bytes, at: int) -> tuple[Value, int]:
    if layout := FIXED_FIELDS.get(field):
        numbers = layout.unpack_from(data, at)
        return (numbers[0] if len(numbers) == 1 else numbers), at + layout.size
    if field != "string":
        return None, _end_of(int(field.removeprefix("skip:")), data, at)
    if not data[at]:
        return None, at + 1
    length, at = _read_length(data, at + 1)
    end = _end_of(length, data, at)
    return data[at:end].decode(errors="replace"), end


def _end_of(length: int, data: bytes, at: int) -> int:
    if at + length > len(data):
        raise IndexError
    return at + length


def _read_length(data: bytes, at: int) -> tuple[int, int]:
    """Reads a length in .NET's 7-bit encoding, which has at most five bytes, lowest first."""
    length = 0
    for index in range(5):
        length |= (data[at + index] & 0x7F) << (7 * index)
        if data[at + index] < 0x80:
            return length, at + index + 1
    raise IndexError
