"""Rewrites and damages copies of takes, by the documented format alone."""

import struct
import zlib

import msgpack

from support.takes import log_of

LATER_KINDS = ("Backup", "FilesStored")


def frame_of(*fields):
    """Returns a record with these fields, framed as in a log."""
    body = msgpack.packb(list(fields))
    return b"\x92\xce" + struct.pack(">IBI", zlib.crc32(body), 0xC6, len(body)) + body


def rewrite_log(take, change=lambda entry: entry):
    """Leaves the log as the first release wrote it. `change` may replace an entry, or drop it by giving None."""
    entries = [change(entry) for entry in log_of(take) if entry[0] not in LATER_KINDS]
    (take / "log.msgpack").write_bytes(b"".join(frame_of(*entry) for entry in entries if entry))


def append_to_log(take, *fields):
    with (take / "log.msgpack").open("ab") as log:
        log.write(frame_of(*fields))


def flip_bytes(path, at, count=1):
    data = bytearray(path.read_bytes())
    data[at : at + count] = bytes(byte ^ 0x5A for byte in data[at : at + count])
    path.write_bytes(data)


def damage_record(take, kind, count):
    """Changes bytes in the first record of this kind, just after its tag."""
    log, tag = take / "log.msgpack", msgpack.packb(kind)
    flip_bytes(log, log.read_bytes().index(tag) + len(tag), count)


def cut_file(path, size):
    path.write_bytes(path.read_bytes()[:size])
