"""The entries of the feed, which is the relay's private channel to the studio. A take stores the same entries.

Poses stay in their sender's own world and on its own clock; the alignment and the clock's fit are separate entries. So
the same samples make the same history, in whatever order they arrive. Applying an entry twice must do no harm, because
a new subscriber is sent the current state. `t_ns` is always on the laptop's clock.
"""

from collections.abc import Hashable
from typing import ClassVar

import msgspec

from nreal_observer.calibration.base.units import MILLISECOND
from nreal_observer.calibration.geometry.pose import Pose, Vector
from nreal_observer.calibration.trajectory.history import Sample
from nreal_observer.devices.shim.batches import Color, PartLook

TRANSFORM_BYTES = 28  # a stock object's values usually start with its transform
STOCK_REST_AFTER_NS = 100 * MILLISECOND  # three samples

Owner = int | tuple[str, int | bytes]  # an object's id, ("sender", number), ("world", number) or ("asset", hash)


class Entry(msgspec.Struct, frozen=True, array_like=True):
    """The base of every feed entry and take record. Each kind has its own tag, which takes store for ever."""

    t_ns: int


class StateEntry(Entry, frozen=True):
    """The base of the feed's entries. Its properties tell a `FeedSnapshot` how to keep them, and are not stored."""

    replay_order: ClassVar[int] = 3  # a snapshot gives lower numbers first, because later entries refer to them

    @property
    def owner(self) -> Owner:
        """The sender, world, object or asset that the entry describes. The entry is kept until its owner ends."""
        raise NotImplementedError

    @property
    def state_key(self) -> Hashable:
        """A newer entry replaces the older one that has the same owner and the same key."""
        return type(self)

    @property
    def ends_owner(self) -> bool:
        return False


class SenderEntry(StateEntry, frozen=True):
    """The base of the entries about a sender: one connection of a stock app, or one run of an app with the shim."""

    sender: int

    @property
    def owner(self) -> Owner:
        return "sender", self.sender


class WorldEntry(StateEntry, frozen=True):
    """The base of the entries about a world: a headset's own coordinate frame, which lasts until its origin jumps."""

    world: int

    @property
    def owner(self) -> Owner:
        return "world", self.world


class ObjectEntry(StateEntry, frozen=True):
    """The base of the entries about an object that has been added. `Sampled.removed` ends an object."""

    id: int

    @property
    def owner(self) -> Owner:
        return self.id


class SenderJoined(SenderEntry, frozen=True, tag="SenderJoined"):
    """Introduces a sender."""

    replay_order = 0
    headset: str
    rest_after_ns: int  # an object is at rest if the sender has sampled other objects this long after it


class SenderLeft(SenderEntry, frozen=True, tag="SenderLeft"):
    """Ends a sender."""

    ends_owner = True


class Heartbeat(SenderEntry, frozen=True, tag="Heartbeat"):
    """Shows that a sender is alive, even if it has no samples to send."""


class ClockFitted(SenderEntry, frozen=True, tag="ClockFitted"):
    """The newest estimate of the offset of a sender's clock."""

    replay_order = 1
    offset_ns: int  # the laptop's time minus the sender's


class CastStarted(SenderEntry, frozen=True, tag="CastStarted"):
    """Says that a sender is one of Nreal's casts, so that the studio accepts video from its address."""

    address: str
    is_first_person: bool


class WorldAligned(WorldEntry, frozen=True, tag="WorldAligned"):
    """Introduces a world, or changes where it lies. The pose is None while the world is not aligned."""

    replay_order = 0
    anchor_from_world: Pose | None
    origin: str = ""  # a restarted relay gives the same origin a new world, and this name shows that they are the same
    is_on_wall: bool | None = None  # whether the headset saw the anchor's picture on a wall; None if it saw none


class WorldLeft(WorldEntry, frozen=True, tag="WorldLeft"):
    """Ends a world."""

    ends_owner = True


class ObjectAdded(StateEntry, frozen=True, tag="ObjectAdded"):
    """Introduces an object or, if it has a parent and a look, one part of an object."""

    replay_order = 1
    sender: int
    id: int
    key: str
    parent: int | None = None
    look: PartLook | None = None

    @property
    def owner(self) -> Owner:
        return self.id


class ObjectHidden(ObjectEntry, frozen=True, tag="ObjectHidden"):
    """Hides an object or shows it again, at the user's wish or because of the limit on triangles."""

    hidden: bool


class Move(msgspec.Struct, frozen=True, array_like=True):
    """One object's sample in a `Sampled` entry. The scale and the colour are given only when they have changed."""

    id: int
    sample: Sample
    scale: Vector | None = None
    color: Color | None = None


class Sampled(SenderEntry, frozen=True, tag="Sampled"):
    """The objects that a sender moved or removed at one instant. A snapshot keeps each move under its own object."""

    replay_order = 2
    sampled_ns: int  # on the sender's clock
    moves: list[Move]
    removed: list[int] = []


class ValuesSent(ObjectEntry, frozen=True, tag="ValuesSent"):
    """A stock object's raw bytes, if they hold more than a pose. Another scene can then decode them differently."""

    data: bytes


class Called(ObjectEntry, frozen=True, tag="Called"):
    """An RPC, from an app or from the dashboard."""

    name: str

    @property
    def state_key(self) -> Hashable:
        return Called, self.name


class Asset(StateEntry, frozen=True, tag="Asset"):
    """An uploaded mesh or texture. An entry with no data says that the relay no longer keeps it."""

    replay_order = 0
    hash: bytes
    data: bytes | None

    @property
    def owner(self) -> Owner:
        return "asset", self.hash

    @property
    def ends_owner(self) -> bool:
        return self.data is None


FeedEntry = (
    SenderJoined
    | SenderLeft
    | Heartbeat
    | ClockFitted
    | CastStarted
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
