"""The relay's private channel to the studio.

Poses stay in their sender's own world and on its own clock, apart from the alignment and the clock's fit. So the same
samples make the same history, whenever and in whatever order they come. Every entry can be applied twice, as a new
subscriber is sent the current state. `t_ns` is always on our clock.
"""

import msgspec

from nreal_observer.calibration.history import Sample
from nreal_observer.calibration.pose import Pose, Vector
from nreal_observer.devices.shim.batches import Color, Look

TRANSFORM_BYTES = 28  # with which a stock object's values usually start


class Entry(msgspec.Struct, frozen=True, array_like=True):
    """The base of every feed entry and take record. Each kind has its own tag, which takes store for ever."""

    t_ns: int


class SenderJoined(Entry, frozen=True, tag="SenderJoined"):
    """A sender is one connection of a stock app, or one run of an app with the shim."""

    sender: int
    headset: str
    rest_after_ns: int  # an object is at rest if the sender has sampled others this long after it


class SenderLeft(Entry, frozen=True, tag="SenderLeft"):
    sender: int


class Heartbeat(Entry, frozen=True, tag="Heartbeat"):
    sender: int


class ClockFitted(Entry, frozen=True, tag="ClockFitted"):
    sender: int
    offset_ns: int  # our time less the sender's


class WorldAligned(Entry, frozen=True, tag="WorldAligned"):
    """A world lasts until its headset's origin jumps."""

    world: int
    anchor_from_world: Pose | None
    origin: str = ""  # a restarted relay gives the same origin a new world, and this name tells that they are one


class WorldLeft(Entry, frozen=True, tag="WorldLeft"):
    world: int


class ObjectAdded(Entry, frozen=True, tag="ObjectAdded"):
    sender: int
    id: int
    key: str
    parent: int | None = None
    look: Look | None = None


class ObjectHidden(Entry, frozen=True, tag="ObjectHidden"):
    id: int
    hidden: bool


class Move(msgspec.Struct, frozen=True, array_like=True):
    id: int
    sample: Sample
    scale: Vector | None = None  # only if it changed
    color: Color | None = None


class Sampled(Entry, frozen=True, tag="Sampled"):
    sender: int
    sampled_ns: int  # on the sender's clock
    moves: list[Move]
    removed: list[int] = []


class ValuesSent(Entry, frozen=True, tag="ValuesSent"):
    """A stock object's bytes as they came, if they hold more than a pose, so that another scene can read them anew."""

    id: int
    data: bytes


class Called(Entry, frozen=True, tag="Called"):
    """An RPC, from an app or from the dashboard."""

    id: int
    name: str


class Asset(Entry, frozen=True, tag="Asset"):
    hash: bytes
    data: bytes | None  # None once it is no longer kept


FeedEntry = (
    SenderJoined
    | SenderLeft
    | Heartbeat
    | ClockFitted
    | WorldAligned
    | WorldLeft
    | ObjectAdded
    | ObjectHidden
    | Sampled
    | ValuesSent
    | Called
    | Asset
)

encode_entry = msgspec.msgpack.Encoder().encode
_decoder: msgspec.msgpack.Decoder[FeedEntry] = msgspec.msgpack.Decoder(FeedEntry)
decode_entry = _decoder.decode
