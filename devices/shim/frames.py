"""Defines the extension's frame ids, and the layout of every body except the batch."""

import re
import struct
from enum import IntEnum
from typing import NamedTuple

VERSION = 1
CHUNK_BYTES = 16384
MAX_TAKE_S = 86_400
DEVICE_ID = r"[A-Za-z0-9_-]{1,36}"

HELLO = struct.Struct("<HQ")  # version, run
WELCOME = struct.Struct("<H")
PING = struct.Struct("<Q")
PONG = struct.Struct("<QQ")  # the ping, the device's time
ACK = struct.Struct("<I?")  # highest batch, whether a sighting is wanted
SIGHTING = struct.Struct("<QH7f")  # time, epoch, pose
SIGHTING_UP = struct.Struct("<3f")  # follows it: the direction against gravity. An older shim leaves it out
WANT = struct.Struct("<16sI")  # hash, offset
CHUNK = struct.Struct("<16sII")  # hash, total, offset
RECORD = struct.Struct("<?f")  # whether to start, the seconds or 0
TAKE_STATE = struct.Struct("<??")  # whether the app may ask, whether a take is running


class ShimKind(IntEnum):
    """The kinds of frame that the extension adds to Sharing."""

    HELLO = 20000
    WELCOME = 20001
    PING = 20002
    PONG = 20003
    BATCH = 20004
    ACK = 20005
    SIGHTING = 20006
    WANT = 20007
    CHUNK = 20008
    NOTES = 20009
    CALL = 20010
    GOODBYE = 20011
    KEY_CHALLENGE = 20012
    KEY_ANSWER = 20013
    KEY_PROOF = 20014
    VIEW_OFFER = 20015
    SIGHTING_PROBLEM = 20016
    RECORD = 20017
    TAKE_STATE = 20018


FROM_SHIM = (
    ShimKind.PONG,
    ShimKind.BATCH,
    ShimKind.SIGHTING,
    ShimKind.CHUNK,
    ShimKind.NOTES,
    ShimKind.GOODBYE,
    ShimKind.SIGHTING_PROBLEM,
    ShimKind.RECORD,
)


class MalformedError(Exception):
    """A body does not follow the specification."""


class Hello(NamedTuple):
    """A shim's first frame. `run` is a random number that is new at each start of the app."""

    version: int
    run: int
    device: str

    def encode(self) -> bytes:
        return HELLO.pack(self.version, self.run) + str8(self.device)

    @staticmethod
    def decode(body: bytes) -> "Hello":
        """Ignores any further bytes, which a later version may add."""
        try:
            device, _ = read_str8(body, HELLO.size)
        except IndexError:
            raise MalformedError("it is cut short") from None
        if not re.fullmatch(DEVICE_ID, device):
            raise MalformedError("its device id should be 1 to 36 letters, digits, - and _")
        version, run = HELLO.unpack_from(body)
        return Hello(version, run, device)


class Record(NamedTuple):
    """An app's request to start a take, or to stop it."""

    start: bool
    name: str = ""
    seconds: float = 0.0  # 0 for no limit

    def encode(self) -> bytes:
        return RECORD.pack(self.start, self.seconds) + str8(self.name)

    @staticmethod
    def decode(body: bytes) -> "Record":
        try:
            name, _ = read_str8(body, RECORD.size)
        except IndexError:
            raise MalformedError("it is cut short") from None
        start, seconds = RECORD.unpack_from(body)
        if not 0 <= seconds <= MAX_TAKE_S:  # NaN fails too
            raise MalformedError(f"a take's length should be from 0 to {MAX_TAKE_S:,} seconds")
        return Record(start, name, float(f"{seconds:.7g}"))  # a float32 has no more digits


def encode_call(object_id: int, method: str) -> bytes:
    return u24(object_id) + str8(method)


def u24(number: int) -> bytes:
    return number.to_bytes(3, "little")


def str8(text: str) -> bytes:
    """Encodes text as a length byte and up to 255 bytes of UTF-8."""
    data = text.encode()[:255].decode(errors="ignore").encode()  # cut between characters
    return bytes([len(data)]) + data


def read_str8(data: bytes, at: int) -> tuple[str, int]:
    end = at + 1 + data[at]
    if end > len(data):
        raise IndexError
    return data[at + 1 : end].decode(errors="replace"), end
