"""Turns RTP datagrams into H.264 access units (RFC 6184) and AAC frames (RFC 3016).

FFmpeg's RTP reader is not used. It holds each picture until the next one begins, and it passes on pictures with holes
in them without saying so. We need each picture at once, and must know of a loss to ask for another transport.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from nreal_observer.calibration.base.units import MILLISECOND

HEADER = struct.Struct(">BBHII")
VIDEO_TYPE, AUDIO_TYPE = 96, 97
REORDER_WAIT_NS = 40 * MILLISECOND
MAX_HELD_PACKETS = 1000
MAX_DROPOUT, MAX_MISORDER = 3000, 1000  # a sequence number that is farther ahead or behind starts a new stream
MAX_UNIT_BYTES = 2 << 20
START_CODE = b"\0\0\0\1"
SLICE, KEY_SLICE, SPS, PPS, STAP_A, FU_A = 1, 5, 7, 8, 24, 28  # the types of NAL unit


class RtpPacket(NamedTuple):
    """One RTP datagram. `has_marker` is set on the last packet of a picture or a piece of sound."""

    source: int
    sequence: int
    timestamp: int
    has_marker: bool
    payload: bytes


class AccessUnit(NamedTuple):
    """One whole H.264 picture, in Annex B. A key frame starts with its parameter sets."""

    data: bytes
    is_key: bool
    timestamp: int


def parse_rtp(datagram: bytes, payload_type: int) -> RtpPacket | None:
    """Returns None for anything that is not RTP of this payload type, such as RTCP."""
    if len(datagram) <= HEADER.size:
        return None
    flags, kind, sequence, timestamp, source = HEADER.unpack_from(datagram)
    start = HEADER.size + 4 * (flags & 0x0F)
    if flags & 0x10:  # a header extension
        start += 4 + 4 * int.from_bytes(datagram[start + 2 : start + 4])
    end = len(datagram) - (datagram[-1] if flags & 0x20 else 0)
    if flags >> 6 != 2 or kind & 0x7F != payload_type or start >= end:
        return None
    return RtpPacket(source, sequence, timestamp, kind >= 0x80, datagram[start:end])


class ReorderBuffer:
    """Puts packets back in order. A packet that stays missing for a short time is given up, and None marks that."""

    def __init__(self) -> None:
        self.lost = 0
        self._source: int | None = None
        self._next = 0  # it counts on past 16 bits
        self._held: dict[int, tuple[int, RtpPacket]] = {}  # by number, with the time of arrival

    def add(self, packet: RtpPacket, now_ns: int) -> list[RtpPacket | None]:
        ahead = (packet.sequence - self._next + 0x8000) % 0x10000 - 0x8000
        if packet.source != self._source or not -MAX_MISORDER <= ahead <= MAX_DROPOUT:
            self._source, self._next, self._held = packet.source, packet.sequence + 1, {}
            return [None, packet]
        if ahead >= 0:
            self._held.setdefault(self._next + ahead, (now_ns, packet))
        return self.poll(now_ns)

    def poll(self, now_ns: int) -> list[RtpPacket | None]:
        """Returns the packets that are now in order."""
        ready: list[RtpPacket | None] = []
        while self._held:
            if self._next not in self._held:
                oldest_ns = next(iter(self._held.values()))[0]
                if now_ns - oldest_ns < REORDER_WAIT_NS and len(self._held) < MAX_HELD_PACKETS:
                    break
                self.lost += min(self._held) - self._next
                self._next = min(self._held)
                ready.append(None)
            ready.append(self._held.pop(self._next)[1])
            self._next += 1
        return ready


class H264Depacketizer:
    """Joins ordered packets into pictures. After a loss it gives none until a whole key frame, so none is damaged."""

    def __init__(self) -> None:
        self._needs_key = True
        self._parameter_sets: dict[int, bytes] = {}
        self._slices: list[bytes] = []
        self._fragments: list[bytes] = []
        self._size = 0
        self._timestamp = 0

    def add(self, packet: RtpPacket | None) -> Iterator[AccessUnit]:
        if packet is None or self._size > MAX_UNIT_BYTES:
            self._needs_key, self._slices, self._fragments, self._size = True, [], [], 0
        if packet is None:
            return
        if packet.timestamp != self._timestamp:  # the sender left the marker out
            yield from self._finish()
        self._timestamp = packet.timestamp
        self._size += len(packet.payload)
        for unit in filter(None, self._nal_units(packet.payload)):
            if (kind := unit[0] & 0x1F) in (SPS, PPS):
                self._parameter_sets[kind] = unit
            elif kind in (SLICE, KEY_SLICE) and len(unit) > 1:
                self._slices.append(unit)
        if packet.has_marker:
            yield from self._finish()

    def _nal_units(self, payload: bytes) -> Iterator[bytes]:
        if (kind := payload[0] & 0x1F) == STAP_A:
            at = 1
            while at + 2 < len(payload):
                size = int.from_bytes(payload[at : at + 2])
                yield payload[at + 2 : (at := at + 2 + size)]
        elif kind != FU_A:
            yield payload
        elif len(payload) > 2:
            if payload[1] & 0x80:
                self._fragments = [bytes([payload[0] & 0xE0 | payload[1] & 0x1F])]
            if self._fragments:
                self._fragments.append(payload[2:])
            if payload[1] & 0x40:
                yield b"".join(self._fragments)
                self._fragments = []

    def _finish(self) -> Iterator[AccessUnit]:
        slices, self._slices, self._size = self._slices, [], 0
        if not slices:
            return
        # The top bit says that the slice starts at the first macroblock, so no earlier slice of the picture is lost.
        is_key = slices[0][0] & 0x1F == KEY_SLICE and slices[0][1] >= 0x80 and len(self._parameter_sets) == 2
        self._needs_key &= not is_key
        if not self._needs_key:
            units = [self._parameter_sets[SPS], self._parameter_sets[PPS], *slices] if is_key else slices
            yield AccessUnit(b"".join(START_CODE + unit for unit in units), is_key, self._timestamp)


class LatmDepacketizer:
    """Takes the AAC frames out of ordered packets whose LATM has its configuration out of band."""

    def __init__(self) -> None:
        self._data = b""

    def add(self, packet: RtpPacket | None) -> Iterator[bytes]:
        self._data = self._data + packet.payload if packet and len(self._data) < 1 << 16 else b""
        if not (packet and packet.has_marker):
            return
        data, self._data = self._data, b""
        while rest := data.lstrip(b"\xff"):  # a length is any number of 255s and one smaller byte, which are added up
            size = 255 * (len(data) - len(rest)) + rest[0]
            if not 0 < size < len(rest):
                return
            yield rest[1 : 1 + size]
            data = rest[1 + size :]
