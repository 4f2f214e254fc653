"""The messages of the view connection, as docs/reference/app-view-protocol.md specifies them.

Poses are converted between Unity's axes and ours here, and times between microseconds and nanoseconds.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from nreal_observer.calibration.base.units import MICROSECOND
from nreal_observer.calibration.geometry.axes import from_unity, to_unity
from nreal_observer.calibration.geometry.pose import Pose, checked_pose
from nreal_observer.devices.app_view.layers import Frustum, LayerFlags, LayerHeader
from nreal_observer.devices.media.frames import Sound
from nreal_observer.devices.shim.batches import MAX_TIME_US
from nreal_observer.devices.shim.frames import MalformedError

VERSION = 1
MAX_BODY_BYTES = 2 << 20
MIN_TANGENT_SPAN, MAX_TANGENT = 0.01, 10.0
MIN_SOUND_RATE, MAX_SOUND_RATE = 8_000, 96_000

PREFIX = struct.Struct("<IB")  # the body's length, and the kind
OPEN = struct.Struct("<H24s")  # version, ticket
OPENED = struct.Struct("<H")  # RTP port
REQUEST = struct.Struct("<q7f4fHB")  # tag, pose, frustum, width, flags
FEEDBACK = struct.Struct("<B")  # flags
LAYER = struct.Struct("<IqQ7f4fB")  # number, tag, time, pose, frustum, flags
SOUND = struct.Struct("<QIB")  # time, rate, channels
STATS = struct.Struct("<BHH3f")  # transport, width, height, frame rate limit, the app's frame time, the view's cost


class ViewKind(IntEnum):
    """The kinds of message on the view connection."""

    OPEN = 1
    OPENED = 2
    REQUEST = 3
    FEEDBACK = 4
    LAYER = 5
    SOUND = 6
    STATS = 7


class Transport(IntEnum):
    """How the shim sends its pictures."""

    PAUSED = 0  # even the smallest view would slow the app too much
    ENCODER = 1
    JPEG = 2


class ViewRequest(NamedTuple):
    """Asks the app to draw one layer."""

    world_from_camera: Pose
    frustum: Frustum
    width: int  # a larger picture would be of no use
    flags: LayerFlags = LayerFlags(0)
    tag: int = 0  # the layer repeats it

    def encode(self) -> bytes:
        pose = to_unity(self.world_from_camera)
        body = REQUEST.pack(self.tag, *pose.position, *pose.rotation, *self.frustum, self.width, self.flags)
        return message(ViewKind.REQUEST, body)


class ViewStats(NamedTuple):
    """What the view costs the app, and the size and rate that the shim has chosen because of that."""

    transport: Transport
    size: tuple[int, int]
    max_fps: float
    app_frame_ms: float
    cost_ms: float  # how much longer a frame of the app takes when it draws a layer too


def message(kind: ViewKind, body: bytes) -> bytes:
    return PREFIX.pack(len(body), kind) + body


def encode_feedback(*, wants_jpeg: bool) -> bytes:
    return message(ViewKind.FEEDBACK, FEEDBACK.pack(wants_jpeg))


class MessageSplitter:
    """Splits the bytes of a view connection into messages."""

    def __init__(self, max_body_bytes: int = MAX_BODY_BYTES) -> None:
        self.max_body_bytes = max_body_bytes
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Yields the kind and body of each complete message. Raises MalformedError for one that is too long."""
        self._buffer += data
        while len(self._buffer) >= PREFIX.size:
            length, kind = PREFIX.unpack_from(self._buffer)
            if length > self.max_body_bytes:
                raise MalformedError(f"a message of {length:,} bytes is over the limit of {self.max_body_bytes:,}")
            if len(self._buffer) < (end := PREFIX.size + length):
                return
            body = bytes(self._buffer[PREFIX.size : end])
            del self._buffer[:end]
            yield kind, body


def decode_layer(body: bytes) -> tuple[LayerHeader, bytes]:
    """Returns a layer's header and its JPEG file. The file is empty if the picture comes over RTP."""
    number, tag, time_us, *numbers, flags = _unpack(LAYER, body)
    pose, frustum = checked_pose(numbers[:7]), Frustum(*numbers[7:])
    if pose is None:
        raise MalformedError("a layer has no valid pose")
    spans = (frustum.left + frustum.right, frustum.top + frustum.bottom)
    if not (all(abs(tangent) <= MAX_TANGENT for tangent in frustum) and min(spans) >= MIN_TANGENT_SPAN):
        raise MalformedError("a layer has no valid field of view")
    header = LayerHeader(int(number), int(tag), _nanoseconds(time_us), from_unity(pose), frustum, int(flags))
    return header, body[LAYER.size :]


def decode_sound(body: bytes) -> Sound:
    """Returns a piece of the app's sound, with its time on the sender's clock."""
    time_us, rate, channels = map(int, _unpack(SOUND, body))
    if channels not in (1, 2) or not MIN_SOUND_RATE <= rate <= MAX_SOUND_RATE:
        raise MalformedError(f"its sound has {channels} channels at {rate} Hz")
    if len(body) == SOUND.size or (len(body) - SOUND.size) % (2 * channels):
        raise MalformedError("its sound is cut short")
    samples = np.frombuffer(body, "<i2", offset=SOUND.size)
    return Sound(samples.reshape(-1, 2) if channels == 2 else samples, rate, _nanoseconds(time_us))


def decode_stats(body: bytes) -> ViewStats:
    transport, width, height, *figures = _unpack(STATS, body)
    if transport > max(Transport) or not np.isfinite(figures).all():
        raise MalformedError("its statistics are not valid")
    return ViewStats(Transport(int(transport)), (int(width), int(height)), *figures)


def _unpack(layout: struct.Struct, body: bytes) -> tuple[float, ...]:
    if len(body) < layout.size:
        raise MalformedError("a message is cut short")
    return layout.unpack_from(body)


def _nanoseconds(time_us: float) -> int:
    if time_us > MAX_TIME_US:
        raise MalformedError("its time is in the far future")
    return int(time_us) * MICROSECOND
