"""The bus's messages. On the wire, each is its topic and then a msgpack map."""

from typing import Any, ClassVar

import msgpack
import msgspec

from nreal_observer.calibration.geometry.pose import Pose, Quaternion, Vector


class Message(msgspec.Struct, frozen=True):
    """The base of the bus's messages. `headset` is a name, and `t_ns` is on the laptop's `time.perf_counter_ns`."""

    topic: ClassVar[str]
    headset: str
    t_ns: int


class Headset(Message, frozen=True):
    """Says that a headset has connected, left, fallen silent or been aligned."""

    topic = "headset"
    connected: bool
    responding: bool
    aligned: bool
    anchor_from_world: Pose | None


class Created(Message, frozen=True):
    """Says that an object has been created."""

    topic = "created"
    id: int
    key: str


class Removed(Message, frozen=True):
    """Says that an object has been removed."""

    topic = "removed"
    id: int
    key: str


class ObjectPose(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One object's pose in the anchor frame."""

    id: int
    key: str
    position: Vector
    rotation: Quaternion
    # Only the shim sends these.
    scale: Vector | None = None
    flags: int | None = None
    color: tuple[int, int, int, int] | None = None


class Poses(Message, frozen=True):
    """The poses of a headset's objects that were sampled at one instant."""

    topic = "poses"
    objects: list[ObjectPose]


class Values(Message, frozen=True):
    """An object's fields as the scene file lists them. They are not converted, so they are in Unity's axes."""

    topic = "values"
    id: int
    key: str
    values: list[Any]


class Rpc(Message, frozen=True):
    """Says that an RPC was called on an object. `headset` is the caller, which need not own the object."""

    topic = "rpc"
    id: int
    key: str
    name: str


TOPICS: dict[str, type[Message]] = {kind.topic: kind for kind in (Headset, Created, Removed, Poses, Values, Rpc)}

_pack = msgspec.msgpack.Encoder().encode


def encode(message: Message) -> tuple[bytes, bytes]:
    """Returns a message's two ZeroMQ frames: its topic and its body."""
    return message.topic.encode(), _pack(message)


def decode(topic: bytes, body: bytes) -> Message | None:
    """Decodes a message's two frames. Returns None for a topic that a later release has added."""
    kind = TOPICS.get(topic.decode(errors="replace"))
    return msgspec.convert(msgpack.unpackb(body), kind) if kind else None
