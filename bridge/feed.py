"""The relay's private, lossless channel to the studio.

Poses stay in each headset's own world, apart from its alignment.
Every entry can be applied twice, as a new subscriber is sent the current state.
"""

import msgspec

from nreal_observer.calibration.pose import Pose


class Entry(msgspec.Struct, frozen=True, tag=True, array_like=True):
    t_ns: int


class HeadsetChanged(Entry, frozen=True):
    headset: str
    connected: bool
    anchor_from_world: Pose | None


class ObjectAdded(Entry, frozen=True):
    id: int
    headset: str
    key: str


class ObjectRemoved(Entry, frozen=True):
    id: int


class ObjectMoved(Entry, frozen=True):
    id: int
    world_from_object: Pose


class ObjectHidden(Entry, frozen=True):
    id: int
    hidden: bool


FeedEntry = HeadsetChanged | ObjectAdded | ObjectHidden | ObjectRemoved | ObjectMoved

encode_entry = msgspec.msgpack.Encoder().encode
_decoder: msgspec.msgpack.Decoder[FeedEntry] = msgspec.msgpack.Decoder(FeedEntry)
decode_entry = _decoder.decode
