"""The phone's wire format. A message is a run of packets, each of two uint32 lengths, a JSON header and a payload."""

import struct
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Raw, Struct, structs

from nreal_observer.calibration.base.units import MILLISECOND

LENGTHS = struct.Struct("<II")
MAX_HEADER_BYTES = 16_384
MAX_READINGS_BYTES = 12_000  # of a header. It leaves room for the fields that the laptop adds as it forwards one
MAX_MESSAGE_BYTES = 16 << 20
MAX_PACKETS = 10_000  # in one message; a minute's backlog is about 5,000
MAX_SIDE = 4096

Count = Annotated[int, Meta(ge=0, lt=1 << 53)]
Side = Annotated[int, Meta(ge=16, le=MAX_SIDE)]
Microphone = Literal["on", "refused", "lost", "interrupted"]
NO_READINGS = Raw(b"null")


class Stop(Struct, frozen=True):
    """A tap on Stop, which may reach the laptop long after it was made."""

    take: int  # the id of the take that the page showed, so that the tap cannot end a later one
    at_ms: Annotated[float, Meta(ge=0, le=1e15)]  # on our clock


class Ping(Struct, frozen=True, tag="ping", tag_field="kind"):
    """The header of a packet that asks for the laptop's clock, and reports the phone's state."""

    sent_ms: float  # on the page's clock
    dropped: Count = 0  # frames that the phone has had no time to encode
    overflowed: Count = 0  # frames that the phone has had no room to queue
    queued: Count = 0  # packets of video and sound that still wait on the phone, and will arrive after this one
    microphone: Microphone = "on"
    has_left: bool = False  # the page was closed or reloaded, so nothing more will come from it
    stop: Stop | None = None


class Media(Struct, frozen=True, tag_field="kind"):
    """The header fields that video and audio packets share."""

    seq: Count  # numbers video and audio packets together, from 1 at each load of the page
    t_ms: Annotated[float, Meta(ge=0, le=1e15)]  # the capture time, already on our clock

    @property
    def t_ns(self) -> int:
        return round(self.t_ms * MILLISECOND)


class Video(Media, frozen=True, tag="video"):
    """The header of a packet whose payload is one encoded frame."""

    frame: Count  # counts the frames captured, so a hole means a loss
    codec: Literal["h264", "vp8", "jpeg"]
    key: bool
    width: Side  # of what the page gave its encoder, which may crop it
    height: Side
    rotation: Literal[0, 90, 180, 270] = 0  # clockwise, to make it upright
    lens: Annotated[str, Meta(max_length=200)] = ""
    fps: float = 30
    matrix: Annotated[str, Meta(max_length=20)] = ""  # the stream has no colour tags of its own
    full_range: bool = False
    # `readings.py` decodes these two, so that a faulty sensor cannot make the frame unreadable.
    motion: Raw = NO_READINGS
    xr: Raw = NO_READINGS


class Audio(Media, frozen=True, tag="audio"):
    """The header of a packet whose payload is mono int16 samples."""

    rate: Annotated[int, Meta(ge=8000, le=192_000)]


Header = Ping | Video | Audio


class Packet(NamedTuple):
    """One header, with its payload."""

    header: Header
    payload: bytes


class BadPacketError(Exception):
    """A message from a phone does not follow the wire format."""


_decoder: msgspec.json.Decoder[Header] = msgspec.json.Decoder(Header)


def split_packets(data: bytes) -> Iterator[Packet]:
    """Yields the packets of one message, or raises BadPacketError."""
    offset = count = 0
    while offset < len(data):
        if (count := count + 1) > MAX_PACKETS:
            raise BadPacketError(f"the message holds over {MAX_PACKETS:,} packets")
        if offset + LENGTHS.size > len(data):
            raise BadPacketError("the message ends inside a packet's lengths")
        header_size, payload_size = LENGTHS.unpack_from(data, offset)
        start = offset + LENGTHS.size
        middle, offset = start + header_size, start + header_size + payload_size
        if offset > len(data) or header_size > MAX_HEADER_BYTES:
            raise BadPacketError("a packet's lengths do not fit the message")
        try:
            header = _decoder.decode(data[start:middle])
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise BadPacketError(f"a packet's header is wrong: {error}") from None
        if isinstance(header, Audio) and (payload_size % 2 or payload_size > 2 * header.rate):
            raise BadPacketError("sound should be whole 16-bit samples, a second at most")
        if isinstance(header, Video) and len(header.motion) + len(header.xr) > MAX_READINGS_BYTES:
            header = structs.replace(header, motion=NO_READINGS, xr=NO_READINGS)
        yield Packet(header, data[middle:offset])


def join_packet(packet: Packet) -> bytes:
    """Encodes one packet, as the page does."""
    header = msgspec.json.encode(packet.header)
    return LENGTHS.pack(len(header), len(packet.payload)) + header + packet.payload
