"""The bus's messages. On the wire, each is its topic and then a msgpack map."""

from typing import Any, ClassVar

import msgpack
import msgspec

from nreal_observer.calibration.pose import Pose, Quaternion, Vector


class Message(msgspec.Struct, frozen=True):
    topic: ClassVar[str]
    headset: str
    t_ns: int


class Headset(Message, frozen=True):
    """A headset came, went, fell silent or was aligned."""

    topic = "headset"
    connected: bool
    responding: bool
    aligned: bool
    anchor_from_world: Pose | None


class Created(Message, frozen=True):
    topic = "created"
    id: int
    key: str


class Removed(Message, frozen=True):
    topic = "removed"
    id: int
    key: str


class ObjectPose(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    id: int
    key: str
    position: Vector
    rotation: Quaternion
    # Only the shim sends these.
    scale: Vector | None = None
    flags: int | None = None
    color: tuple[int, int, int, int] | None = None


class Poses(Message, frozen=True):
    topic = "poses"
    objects: list[ObjectPose]


class Values(Message, frozen=True):
    """An object's fields as the scene file lists them, untouched and so in Unity's axes."""

    topic = "values"
    id: int
    key: str
    values: list[Any]


class Rpc(Message, frozen=True):
    """`headset` is the caller, which need not own the object."""

    topic = "rpc"
    id: int
    key: str
    name: str


TOPICS: dict[str, type[Message]] = {kind.topic: kind for kind in (Headset, Created, Removed, Poses, Values, Rpc)}

_pack = msgspec.msgpack.Encoder().encode


def encode(message: Message) -> tuple[bytes, bytes]:
    return message.topic.encode(), _pack(message)


def decode(topic: bytes, body: bytes) -> Message | None:
    """None for a topic that a later release added."""
    kind = TOPICS.get(topic.decode(errors="replace"))
    return msgspec.convert(msgpack.unpackb(body), kind) if kind else None
