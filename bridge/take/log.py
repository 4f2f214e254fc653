"""Writes and reads a take's log: msgpack arrays of `[crc32, body]`, whose fixed shape can be found after damage.

A record that the rest of the take depends on is written a second time, further on, inside a `Backup`.
"""

import re
import struct
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, get_args

import msgspec

from nreal_observer.bridge.take import records
from nreal_observer.bridge.take.checksums import (
    MAX_CORRECTED_BYTES,
    differ_in_one_byte,
    next_match,
    one_byte_corrections,
)
from nreal_observer.bridge.take.records import Backup, Record, decode_record, encode_record
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.shim.downloads import hash_of

HEAD = struct.Struct(">2sIcI")
ARRAY_AND_UINT32, BIN32 = b"\x92\xce", b"\xc6"
HEAD_PATTERN = re.compile(re.escape(ARRAY_AND_UINT32) + b"...." + re.escape(BIN32), re.DOTALL)
MAX_BODY_BYTES = 80 << 20  # above the largest upload
MAX_DAMAGED_PLACES = 1000  # a file with more is not a log, and checking each false start could take very long
MAX_CORRECTED_ASSET_BYTES = 8 << 20  # an asset's own hash shows whether a correction is right
BACKUP_DISTANCE_BYTES = 8192  # so that one bad disk sector cannot hold both copies
MAX_BACKUP_BYTES = 1 << 16
MAX_TAG_BYTES = 31
STILL_NS, MAX_OBJECTS = SECOND // 2, 20_000
KNOWN_TAGS: set[str] = {kind.__struct_config__.tag for kind in get_args(Record)}
# These kinds get no backup, because the next record replaces a lost one.
FREQUENT_KINDS = (
    *(feed.Heartbeat, feed.ClockFitted, feed.ValuesSent),
    *(records.FrameStamp, records.Tracked, records.MotionSensed, records.XrTracked),
    *(records.LayerDrawn, records.LayerPicture),
)
DECODE_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)


class _Tagged(msgspec.Struct, array_like=True):
    tag: str


def frame_record(record: Record) -> bytes:
    body = encode_record(record)
    return HEAD.pack(ARRAY_AND_UINT32, zlib.crc32(body), BIN32, len(body)) + body


class LogFramer:
    """Turns the records of one log into its bytes, with their backups among them."""

    def __init__(self) -> None:
        self._size = 0
        # By object: the time and the flags of its last sample.
        self._last_moves: BoundedDict[int, tuple[int, int | None]] = BoundedDict(MAX_OBJECTS)
        self._waiting: deque[tuple[int, int, bytes]] = deque()  # the offset, time and body of each due backup

    def frame(self, record: Record) -> bytes:
        data = frame_record(record)
        if self._needs_backup(record) and len(data) <= MAX_BACKUP_BYTES:
            self._waiting.append((self._size, record.t_ns, data[HEAD.size :]))
        self._size += len(data)
        return data + self._backups(self._size - BACKUP_DISTANCE_BYTES)

    def remaining(self) -> bytes:
        """Returns the backups that have not been written yet, for the end of the log."""
        return self._backups(self._size)

    def _needs_backup(self, record: Record) -> bool:
        """Most poses need none. But a still object's pose, a change of flags or a removal is sent only once."""
        if not isinstance(record, feed.Sampled):
            return not isinstance(record, FREQUENT_KINDS)
        is_needed = bool(record.removed)
        for move in record.moves:
            last = self._last_moves.get(move.id)
            is_needed |= last is None or record.sampled_ns - last[0] > STILL_NS or move.sample.flags != last[1]
            self._last_moves[move.id] = (record.sampled_ns, move.sample.flags)
        return is_needed

    def _backups(self, before: int) -> bytes:
        pieces = []
        while self._waiting and self._waiting[0][0] < before:
            _, t_ns, body = self._waiting.popleft()
            pieces.append(frame_record(Backup(t_ns, body)))
            self._size += len(pieces[-1])
        return b"".join(pieces)


@dataclass
class DamagedPlace:
    """A range of the log's bytes that fails its checksum, or holds a record that makes no sense."""

    start: int
    end: int
    recovered: list[bytes] = field(default_factory=list)  # the bodies that were corrected, or restored from backups
    kind: str | None = None  # the tag of its first record, if that can still be read

    @property
    def lost_bytes(self) -> int:
        return max(self.end - self.start - sum(HEAD.size + len(body) for body in self.recovered), 0)


class LogReader:
    """Reads a log any number of times. It corrects what it can, and skips other damage and unknown kinds.

    Backups are found by the first reading, so only later readings give the records that they restore.
    """

    def __init__(self, path: Path) -> None:
        self.is_torn = False
        self.has_restored = False
        self._path = path
        self._places: dict[int, DamagedPlace] = {}
        self._was_read = False

    @property
    def damaged(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[Record]:
        return (entry for entry in self.entries() if not isinstance(entry, DamagedPlace))

    def entries(self) -> Iterator[Record | DamagedPlace]:
        """Yields the records and the damaged places. Each place comes before the records recovered from it."""
        originals: BoundedDict[int, int] = BoundedDict(MAX_OBJECTS)  # the latest records' offsets, by their hashes
        backed_up_to = 0
        for at, body in self._bodies():
            if isinstance(body, DamagedPlace):
                yield body
                continue
            try:
                record = decode_record(body)
            except DECODE_ERRORS:
                if (tag := _tag_of(body)) is None or tag in KNOWN_TAGS:
                    yield self._places.setdefault(at, DamagedPlace(at, at + HEAD.size + len(body)))
                continue
            if isinstance(record, Backup):
                if hash(record.record) in originals:
                    backed_up_to = originals[hash(record.record)]
                elif self._places and not self._was_read:
                    self._restore(record.record, backed_up_to)
                continue
            if not self._was_read and not isinstance(record, FREQUENT_KINDS):
                originals[hash(body)] = at
            yield record
        self._was_read = True

    def headset_names(self) -> list[str]:
        """Returns the names of the take's headsets. It is much quicker than decoding every record."""
        names = []
        for _, body in self._bodies():
            if isinstance(body, bytes) and body.startswith(b"SenderJoined", 2):
                with suppress(*DECODE_ERRORS):
                    names.append(msgspec.msgpack.decode(body, type=feed.SenderJoined).headset)
        return list(dict.fromkeys(names))

    def _bodies(self) -> Iterator[tuple[int, bytes | DamagedPlace]]:
        with self._path.open("rb") as file:
            size, at = self._path.stat().st_size, 0
            while at < size:
                if (body := _read_body(file, size - at)) is not None:
                    yield at, body
                    at += HEAD.size + len(body)
                    continue
                place = self._places.get(at)
                if place is None and self.damaged < MAX_DAMAGED_PLACES:
                    place = _examine_damage(file, at, size)
                if place is None:
                    self.is_torn = True
                    return
                yield at, self._places.setdefault(at, place)
                yield from [(at, body) for body in place.recovered]
                at = file.seek(place.end)

    def _restore(self, body: bytes, after: int) -> None:
        """Puts a backup's record back. Backups are in order, so it belongs in the next place with room for it."""
        places = list(self._places.values())
        with_room = (place for place in places if place.end > after and place.lost_bytes >= HEAD.size + len(body))
        next(with_room, places[-1]).recovered.append(body)
        self.has_restored = True


def _tag_of(body: bytes) -> str | None:
    try:
        return msgspec.msgpack.decode(body, type=_Tagged).tag
    except DECODE_ERRORS:
        return None


def _read_body(file: BinaryIO, left: int) -> bytes | None:
    head = file.read(HEAD.size)
    if len(head) < HEAD.size:
        return None
    first, checksum, second, length = HEAD.unpack(head)
    if (first, second) != (ARRAY_AND_UINT32, BIN32) or length > min(left - HEAD.size, MAX_BODY_BYTES):
        return None
    body = file.read(length)
    return body if zlib.crc32(body) == checksum else None


def _examine_damage(file: BinaryIO, at: int, size: int) -> DamagedPlace | None:
    """Returns the damaged place that starts here, or None if the log ends in it, as it does after a kill."""
    following = next_match(file, at + 1, HEAD_PATTERN, HEAD.size)
    file.seek(at)
    if len(head := file.read(HEAD.size)) == HEAD.size:
        _, checksum, _, stated = HEAD.unpack(head)
        for length in dict.fromkeys((following - at - HEAD.size, stated)):  # the stated length may be what changed
            file.seek(at + HEAD.size)
            is_plausible = 0 < length <= min(size - at - HEAD.size, MAX_BODY_BYTES)
            if is_plausible and (body := _corrected(file.read(length), checksum, length == stated)):
                return DamagedPlace(at, at + HEAD.size + length, [body])
    file.seek(at + HEAD.size + 2)  # skips the msgpack headers of the array and of the tag
    start = file.read(MAX_TAG_BYTES).decode("latin-1")
    kind = next((tag for tag in KNOWN_TAGS if start.startswith(tag)), None)
    return DamagedPlace(at, following, kind=kind) if following < size else None


def _corrected(body: bytes, checksum: int, may_have_changed: bool) -> bytes | None:
    """Returns the body as it was written, if no more than one byte of its record has changed."""
    if (actual := zlib.crc32(body)) == checksum or differ_in_one_byte(actual, checksum):
        return body
    is_short = len(body) <= MAX_CORRECTED_BYTES
    is_asset = body.startswith(b"Asset", 2) and len(body) <= MAX_CORRECTED_ASSET_BYTES
    for at, value in one_byte_corrections(body, checksum) if may_have_changed and (is_short or is_asset) else ():
        candidate = body[:at] + bytes([value]) + body[at + 1 :]
        if is_short or _matches_its_hash(candidate):
            return candidate
    return None


def _matches_its_hash(body: bytes) -> bool:
    try:
        asset = msgspec.msgpack.decode(body, type=feed.Asset)
    except DECODE_ERRORS:
        return False
    return hash_of(asset.data or b"") == asset.hash
