"""The log's framing: stored tags, corrections, backups and unknown kinds."""

import hashlib
from typing import get_args

import numpy as np

from nreal_observer.bridge.take import records
from nreal_observer.bridge.take.log import LogFramer, LogReader, frame_record
from nreal_observer.bridge.world import feed
from support.take_edits import frame_of

CALLS = [feed.Called(index, 1, f"call {index}") for index in range(3)]


def reader_of(tmp_path, data):
    (tmp_path / "log").write_bytes(data)
    list(reader := LogReader(tmp_path / "log"))
    return reader


def test_the_released_tags_are_all_still_read():
    released = "SenderJoined SenderLeft Heartbeat ClockFitted WorldAligned WorldLeft ObjectAdded ObjectHidden Sampled"
    released += " ValuesSent Called Asset Began Ended Cut MatteSwitched Delay Segment Frame LensUsed Tracked"
    tags = {kind.__struct_config__.tag for kind in get_args(records.Record)}
    assert tags >= {*released.split(), "SceneChanged"}


def test_an_unknown_kind_is_skipped_but_a_known_one_with_wrong_fields_is_damage(tmp_path):
    later = frame_of("Gyroscope", 5, [0.1, 0.2]) * 1500
    reader = reader_of(tmp_path, later + frame_of("Called", 2, 1, "call 2", "a later field"))
    assert (list(reader), reader.damaged) == (CALLS[2:], 0)
    assert reader_of(tmp_path, frame_of("Called", "soon")).damaged == 1


def test_any_one_changed_byte_is_corrected(tmp_path):
    whole = b"".join(map(frame_record, CALLS))
    for at in range(len(whole)):
        for error in (0x01, 0xFF):
            reader = reader_of(tmp_path, whole[:at] + bytes([whole[at] ^ error]) + whole[at + 1 :])
            assert (list(reader), reader.damaged) == (CALLS, 1), at


def test_a_changed_byte_in_a_large_upload_is_corrected(tmp_path):
    mesh = np.random.default_rng(0).bytes(300_000)
    asset = feed.Asset(0, hashlib.sha256(mesh).digest()[:16], mesh)
    data = bytearray(frame_record(asset) + frame_record(CALLS[0]))
    data[1000] ^= 0x55
    assert list(reader_of(tmp_path, data)) == [asset, CALLS[0]]


def test_records_in_a_lost_disk_sector_come_back_from_their_backups_in_order(tmp_path):
    framer, heartbeats = LogFramer(), [feed.Heartbeat(index, 1) for index in range(1000)]
    data = (
        b"".join(map(framer.frame, [*heartbeats[:10], *CALLS, *heartbeats[10:], records.Ended(5)])) + framer.remaining()
    )
    assert len(list(reader_of(tmp_path, data))) == 1004  # with no damage, a backup adds nothing
    read = list(reader_of(tmp_path, bytes(4096) + data[4096:]))
    assert read[:3] == CALLS
    assert read[-2:] == [heartbeats[-1], records.Ended(5)]
