"""A batch: everything that changed in one of the app's frames. Poses here are in Unity's axes."""

import math
import struct
from enum import IntFlag
from typing import NamedTuple

from nreal_observer.calibration.pose import Pose, Quaternion, Vector, normalised
from nreal_observer.devices.shim.frames import MalformedError, read_str8, str8, u24

HEAD = struct.Struct("<IQIH?")
SCALE = struct.Struct("<3f")
LOOK = struct.Struct("<B16s16s")
POSE_BYTES = 15
STEPS_PER_METRE, MAX_STEPS = 10_000, (1 << 23) - 1
HALF_TURN_STEPS = 16383
MAX_TIME_US, MAX_SCALE = 1 << 52, 1e6
NO_TEXTURE = bytes(16)

REMOVED, HAS_SCALE, HAS_COLOR, RESTED, DECLARED = 1, 2, 4, 8, 16
VISIBLE, GRABBED, TRACKING_LOST, TELEPORTED = 1, 2, 4, 8

Color = tuple[int, int, int, int]  # sRGB and alpha


class Surface(IntFlag):
    UNLIT = 1
    BLENDED = 2
    CUT_OUT = 4
    DOUBLE_SIDED = 8


class Look(NamedTuple):
    """What a part is made of."""

    surface: int
    mesh: bytes
    texture: bytes = NO_TEXTURE

    @property
    def assets(self) -> set[bytes]:
        return {self.mesh, self.texture} - {NO_TEXTURE}


class Declaration(NamedTuple):
    key: str
    parent: int = 0
    look: Look | None = None


class Change(NamedTuple):
    """One object's sample. With no pose, the object was removed."""

    id: int
    pose: Pose | None = None
    flags: int = 0
    rested: bool = False
    scale: Vector | None = None
    color: Color | None = None
    declaration: Declaration | None = None


class Batch(NamedTuple):
    seq: int
    time_us: int
    since_previous_us: int
    epoch: int
    is_key: bool
    changes: list[Change]


def is_input(key: str) -> bool:
    return key.startswith(("controller.", "hand."))


def encode_pose(pose: Pose) -> bytes:
    steps = (min(max(math.floor(side * STEPS_PER_METRE + 0.5), -MAX_STEPS), MAX_STEPS) for side in pose.position)
    rotation = normalised(pose.rotation)
    bits = largest = max(range(4), key=lambda index: abs(rotation[index]))
    scale = math.copysign(math.sqrt(2), rotation[largest])
    for place, part in enumerate(rotation[:largest] + rotation[largest + 1 :]):
        bits |= math.floor((part * scale + 1) * HALF_TURN_STEPS + 0.5) << (2 + 15 * place)
    return b"".join(step.to_bytes(3, "little", signed=True) for step in steps) + bits.to_bytes(6, "little")


def decode_pose(data: bytes) -> Pose:
    x, y, z = (int.from_bytes(data[at : at + 3], "little", signed=True) / STEPS_PER_METRE for at in (0, 3, 6))
    bits = int.from_bytes(data[9:POSE_BYTES], "little")
    parts = [((bits >> shift & 0x7FFF) / HALF_TURN_STEPS - 1) / math.sqrt(2) for shift in (2, 17, 32)]
    parts.insert(bits & 3, math.sqrt(max(1 - sum(part * part for part in parts), 0)))
    rotation: Quaternion = normalised(parts)
    return Pose((x, y, z), rotation)


def encode_batch(batch: Batch) -> bytes:
    return HEAD.pack(*batch[:5]) + b"".join(map(_encode_change, batch.changes))


def decode_batch(body: bytes) -> Batch:
    try:
        seq, time_us, since_previous_us, epoch, is_key = HEAD.unpack_from(body)
        changes, at = [], HEAD.size
        while at < len(body):
            change, at = _decode_change(body, at)
            changes.append(change)
    except (struct.error, IndexError):
        raise MalformedError("a batch is cut short") from None
    if time_us > MAX_TIME_US:
        raise MalformedError("a batch's time is not in microseconds")
    return Batch(seq, time_us, since_previous_us, epoch, is_key, changes)


def _encode_change(change: Change) -> bytes:
    if change.pose is None:
        return u24(change.id) + bytes([REMOVED])
    present = {RESTED: change.rested, HAS_SCALE: change.scale, HAS_COLOR: change.color, DECLARED: change.declaration}
    data = u24(change.id) + bytes([sum(bit for bit, value in present.items() if value)])
    data += encode_pose(change.pose) + struct.pack("<I", change.flags)
    data += (SCALE.pack(*change.scale) if change.scale else b"") + bytes(change.color or ())
    if declared := change.declaration:
        data += u24(declared.parent) + str8(declared.key) + (LOOK.pack(*declared.look) if declared.look else b"")
    return data


def _decode_change(body: bytes, at: int) -> tuple[Change, int]:
    object_id, contents = int.from_bytes(body[at : at + 3], "little"), body[at + 3]
    at += 4
    if contents & REMOVED:
        return Change(object_id), at
    (flags,) = struct.unpack_from("<I", body, at + POSE_BYTES)
    pose = decode_pose(body[at : at + POSE_BYTES])
    at += POSE_BYTES + 4
    scale = color = declaration = None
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
        declaration = Declaration(key, parent, Look(*LOOK.unpack_from(body, at)) if parent else None)
        at += LOOK.size if parent else 0
    return Change(object_id, pose, flags, bool(contents & RESTED), scale, color, declaration), at
