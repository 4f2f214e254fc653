"""Encodes and decodes batches. A batch holds what changed in one of the app's frames, with poses in Unity's axes."""

import math
import struct
from enum import IntFlag
from typing import NamedTuple

import msgspec

from nreal_observer.calibration.geometry.pose import Pose, Vector, normalised
from nreal_observer.devices.shim.frames import MalformedError, read_str8, str8, u24

HEAD = struct.Struct("<IQIH?")
SCALE = struct.Struct("<3f")
LOOK = struct.Struct("<B16s16s")
POSE = struct.Struct("<HbHbHbIH")  # three i24 and a u48, each in two pieces
PLAIN_SAMPLE = struct.Struct("<I15sI")  # id and contents, pose, flags
MAX_OBJECTS = 4096
MAX_SAMPLES = 2 * MAX_OBJECTS  # one batch may remove every object and add as many
STEPS_PER_METRE, MAX_STEPS = 10_000, (1 << 23) - 1
HALF_TURN_STEPS = 16383
ROTATION_STEP = 1 / (HALF_TURN_STEPS * math.sqrt(2))
MAX_TIME_US, MAX_SCALE = 1 << 52, 1e6
NO_TEXTURE = bytes(16)

REMOVED, HAS_SCALE, HAS_COLOR, RESTED, DECLARED, HAS_EVENT = 1, 2, 4, 8, 16, 32
VISIBLE, GRABBED, TRACKING_LOST, TELEPORTED = 1, 2, 4, 8
PUT_ON, PUT_OFF = 1 << 10, 1 << 11  # on the head, once the glasses' sensor has said either

Color = tuple[int, int, int, int]  # sRGB and alpha


class Surface(IntFlag):
    """The flags that say how a part's material is drawn."""

    UNLIT = 1
    BLENDED = 2
    CUT_OUT = 4
    DOUBLE_SIDED = 8
    ADDITIVE = 16  # it adds light and hides nothing. With BLENDED, its alpha scales that light
    BLACK_IS_CLEAR = 32  # as on the glasses, the real world shows through where its colour is dark
    CLAMP_U = 64
    CLAMP_V = 128


class PartLook(NamedTuple):
    """A part's surface flags, and the hashes of its mesh and texture."""

    surface: int
    mesh: bytes
    texture: bytes = NO_TEXTURE

    @property
    def assets(self) -> set[bytes]:
        return {self.mesh, self.texture} - {NO_TEXTURE}


class Declaration(NamedTuple):
    """Introduces an object. A part also has its object's number as `parent`, and a look."""

    key: str
    parent: int = 0
    look: PartLook | None = None


class Change(msgspec.Struct, frozen=True, gc=False):
    """One object's sample. With no pose, the object was removed."""

    id: int
    pose: Pose | None = None
    flags: int = 0
    rested: bool = False
    scale: Vector | None = None
    color: Color | None = None
    declaration: Declaration | None = None
    event: str | None = None


class Batch(NamedTuple):
    """The changes of one frame. A key batch lists every object, and the epoch changes when the origin jumps."""

    seq: int
    time_us: int
    since_previous_us: int
    epoch: int
    is_key: bool
    changes: list[Change]


def is_input(key: str) -> bool:
    """Tells whether a key names a controller or a joint of a hand."""
    return key.startswith(("controller.", "hand."))


def encode_pose(pose: Pose) -> bytes:
    """Packs a pose in 15 bytes: the position in steps of 0.1 mm, and the quaternion's three smallest components."""
    steps = (min(max(math.floor(side * STEPS_PER_METRE + 0.5), -MAX_STEPS), MAX_STEPS) for side in pose.position)
    rotation = normalised(pose.rotation)
    bits = largest = max(range(4), key=lambda index: abs(rotation[index]))
    scale = math.copysign(math.sqrt(2), rotation[largest])
    for place, part in enumerate(rotation[:largest] + rotation[largest + 1 :]):
        bits |= math.floor((part * scale + 1) * HALF_TURN_STEPS + 0.5) << (2 + 15 * place)
    return b"".join(step.to_bytes(3, "little", signed=True) for step in steps) + bits.to_bytes(6, "little")


def decode_pose(data: bytes) -> Pose:
    x_low, x_high, y_low, y_high, z_low, z_high, low, high = POSE.unpack(data)
    position = (
        (x_high << 16 | x_low) / STEPS_PER_METRE,
        (y_high << 16 | y_low) / STEPS_PER_METRE,
        (z_high << 16 | z_low) / STEPS_PER_METRE,
    )
    a = ((low >> 2 & 0x7FFF) - HALF_TURN_STEPS) * ROTATION_STEP
    b = ((low >> 17) - HALF_TURN_STEPS) * ROTATION_STEP
    c = ((high & 0x7FFF) - HALF_TURN_STEPS) * ROTATION_STEP
    rest = 1 - a * a - b * b - c * c
    if rest < 0:  # no unit quaternion is encoded like this
        a, b, c, rest = normalised((a, b, c, 0))
    largest, place = math.sqrt(rest), low & 3
    if place & 2:
        return Pose(position, (a, b, c, largest) if place & 1 else (a, b, largest, c))
    return Pose(position, (a, largest, b, c) if place else (largest, a, b, c))


def encode_batch(batch: Batch) -> bytes:
    return HEAD.pack(*batch[:5]) + b"".join(map(_encode_change, batch.changes))


def decode_batch(body: bytes) -> Batch:
    try:
        seq, time_us, since_previous_us, epoch, is_key = HEAD.unpack_from(body)
        changes = _decode_changes(body)
    except (struct.error, IndexError):
        raise MalformedError("a batch is cut short") from None
    if time_us > MAX_TIME_US:
        raise MalformedError("a batch's time is not in microseconds")
    return Batch(seq, time_us, since_previous_us, epoch, is_key, changes)


def _encode_change(change: Change) -> bytes:
    if change.pose is None:
        return u24(change.id) + bytes([REMOVED])
    extras = (change.rested, change.scale, change.color, change.declaration, change.event)
    present = zip((RESTED, HAS_SCALE, HAS_COLOR, DECLARED, HAS_EVENT), extras, strict=True)
    data = u24(change.id) + bytes([sum(bit for bit, value in present if value)])
    data += encode_pose(change.pose) + struct.pack("<I", change.flags)
    data += (SCALE.pack(*change.scale) if change.scale else b"") + bytes(change.color or ())
    if declared := change.declaration:
        data += u24(declared.parent) + str8(declared.key) + (LOOK.pack(*declared.look) if declared.look else b"")
    return data + (str8(change.event) if change.event else b"")


def _decode_changes(body: bytes) -> list[Change]:
    changes, at, end = [], HEAD.size, len(body)
    for _ in range(MAX_SAMPLES):
        if at == end:
            break
        if body[at + 3] & REMOVED:
            changes.append(Change(int.from_bytes(body[at : at + 3], "little")))
            at += 4
            continue
        word, pose, flags = PLAIN_SAMPLE.unpack_from(body, at)
        at += PLAIN_SAMPLE.size
        change = Change(word & 0xFFFFFF, decode_pose(pose), flags)
        if contents := word >> 24:
            change, at = _with_extras(change, contents, body, at)
        changes.append(change)
    if at < end:
        raise MalformedError(f"a batch has over {MAX_SAMPLES:,} samples")
    return changes


def _with_extras(change: Change, contents: int, body: bytes, at: int) -> tuple[Change, int]:
    scale = color = declaration = event = None
    if contents & HAS_SCALE:
        scale = SCALE.unpack_from(body, at)
        scale = scale if all(abs(side) < MAX_SCALE for side in scale) else None  # NaN fails too
        at += SCALE.size
    if contents & HAS_COLOR:
        color = struct.unpack_from("4B", body, at)
        at += 4
    if contents & DECLARED:
        parent = int.from_bytes(body[at : at + 3], "little")
        key, at = read_str8(body, at + 3)
        declaration = Declaration(key, parent, PartLook(*LOOK.unpack_from(body, at)) if parent else None)
        at += LOOK.size if parent else 0
    if contents & HAS_EVENT:
        event, at = read_str8(body, at)
    return Change(change.id, change.pose, change.flags, bool(contents & RESTED), scale, color, declaration, event), at
