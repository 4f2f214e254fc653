"""What a take stores, and that a reader gets it back, or refuses or skips what is wrong."""

import csv
import json
import shutil
from dataclasses import replace
from fractions import Fraction

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.take import footage, records
from nreal_observer.bridge.take.folder import Manifest, TakeCamera, start_folder
from nreal_observer.bridge.take.log import LogReader, frame_record
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.replay import pose_rows
from nreal_observer.bridge.take.summary import summarise
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.markers.board_reader import read_anchor
from nreal_observer.calibration.markers.board_writer import write_board
from nreal_observer.calibration.trajectory.history import Sample
from nreal_observer.devices.media.frames import CameraFrame, Sound
from nreal_observer.devices.media.video_file import VideoFile
from nreal_observer.devices.phone.packets import Video
from support.footage import walk
from support.takes import START_NS, log_of, make_take, misses, samples, swing
from support.video import ffmpeg, frames_of

SECOND = 10**9


def test_info_names_gaps_lost_tracking_drops_and_objects_without_a_model(run, tmp_path):
    views = [view if index < 3 or index >= 26 else None for index, view in enumerate(walk(30))]
    entries = [entry for entry in samples(1, "Rocket") if not 0.2e9 < entry.t_ns - START_NS < 0.9e9]
    notes = {0: "markers", 26: "blurred", **dict.fromkeys((27, 28), "the picture is black. Add light"), 29: "markers"}
    entries += [
        records.Tracked(START_NS + round(index * SECOND / 30), 1, Pose() if note == "markers" else None, note)
        for index, note in notes.items()
    ]
    take = make_take(tmp_path / "a.take", [views], entries, finished=False)
    output = run("info", take, "--poses", "poses.csv")
    assert "cut short" in output
    assert "Gaps: 0.07 to 0.87 s" in output
    assert "Lost tracking, live: 0.87 to 0.97 s (the picture is black)" in output
    assert "2 from the live video alone" in output
    assert "Objects with no model: Rocket" in output
    (gap,) = json.loads(run("info", take, "--json"))["headsets"][0]["gaps"]
    assert (gap["start"], gap["end"]) == pytest.approx((0.2, 0.9), abs=0.06)
    with (tmp_path / "poses.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(log_of(take, "Sampled")) > 0
    assert all(float(row["x"]) == pytest.approx(swing(int(row["t_ns"]) / 1e9)[0], abs=1e-5) for row in rows)


def test_a_damaged_log_and_a_torn_video_still_render(run, take, tmp_path):
    copy = shutil.copytree(take, tmp_path / "copy.take")
    log = bytearray((copy / "log.msgpack").read_bytes())
    log[len(log) * 7 // 10 : len(log) * 7 // 10 + 40] = bytes(40)
    (copy / "log.msgpack").write_bytes(log[:-5])
    video = (copy / "camera-1-1.mkv").read_bytes()
    (copy / "camera-1-1.mkv").write_bytes(video[: len(video) * 3 // 4])
    assert "damaged in 1 places" in run("render", copy, "--out", "out.mp4")
    frames = frames_of(tmp_path / "out.mp4")
    assert 8 <= len(frames) < 15  # it ends with the video, and does not freeze
    assert misses(frames, [swing(index / 30) for index in range(15)], walk(15)).max() < 0.7


@pytest.mark.parametrize(
    ("manifest", "complaint"),
    [('{"format_version": 2}', "later nreal-observer"), ("{", "damaged"), (None, "not a take")],
)
def test_a_folder_that_is_not_a_readable_take_is_refused_with_the_reason(run, tmp_path, manifest, complaint):
    if manifest:
        (tmp_path / "take.json").write_text(manifest)
    with pytest.raises(UserError, match=complaint):
        run("info", tmp_path)


def test_a_take_cannot_name_a_file_outside_itself(take, tmp_path):
    copy = shutil.copytree(take, tmp_path / "copy.take")
    with (copy / "log.msgpack").open("ab") as log:
        for name in ("../copy.take/camera-1-1.mkv", str(take / "camera-1-1.mkv"), "\0"):
            log.write(frame_record(records.Segment(START_NS, 1, name)))
    assert [index.path for index in Take(copy).cameras[1].segments] == [copy / "camera-1-1.mkv", None, None, None]


@settings(max_examples=60)
@given(st.lists(st.tuples(st.floats(0, 1), st.binary(max_size=30), st.integers(0, 30)), max_size=5))
def test_damage_to_a_log_costs_only_the_records_that_it_touches(tmp_path_factory, edits):
    entries = [feed.Called(index, 1, f"call {index}") for index in range(50)]
    data = bytearray(b"".join(map(frame_record, entries)))
    for share, inserted, removed in edits:
        data[int(share * len(data)) : int(share * len(data)) + removed] = inserted
    (path := tmp_path_factory.getbasetemp() / "fuzzed.msgpack").write_bytes(data)
    read = list(LogReader(path))
    assert set(read) <= set(entries)
    assert len(read) >= len(entries) - 3 * len(edits)


NUMBERS = st.sampled_from([0, 1, 2, 7, -1, START_NS, START_NS + SECOND, 2**63 - 1, -(2**63)])
FLOATS = st.sampled_from([0.0, 1.0, float("nan"), float("inf"), 1e308])
POSES = st.builds(Pose, st.tuples(FLOATS, FLOATS, FLOATS), st.tuples(FLOATS, FLOATS, FLOATS, FLOATS))
MOVES = st.builds(feed.Move, NUMBERS, st.builds(Sample, POSES, NUMBERS))
RECORDS = st.one_of(
    st.builds(feed.Sampled, NUMBERS, NUMBERS, NUMBERS, st.lists(MOVES, max_size=2), st.lists(NUMBERS, max_size=1)),
    st.builds(feed.ObjectAdded, NUMBERS, NUMBERS, NUMBERS, st.just("Ball"), st.none() | NUMBERS),
    st.builds(feed.ClockFitted, NUMBERS, NUMBERS, NUMBERS),
    st.builds(feed.WorldAligned, NUMBERS, NUMBERS, st.none() | POSES),
    st.builds(feed.SenderLeft, NUMBERS, NUMBERS),
    st.builds(records.Began, NUMBERS),
    st.builds(records.Ended, NUMBERS, frames=NUMBERS),
    st.builds(records.Cut, NUMBERS, NUMBERS),
    st.builds(records.Delay, NUMBERS, NUMBERS, NUMBERS),
    st.builds(records.FrameStamp, NUMBERS, NUMBERS, NUMBERS, st.none() | NUMBERS),
    st.builds(records.Tracked, NUMBERS, NUMBERS, st.none() | POSES),
)


@settings(max_examples=80)
@given(st.lists(RECORDS, max_size=6))
def test_nonsense_with_good_checksums_is_refused_or_skipped(take, tmp_path_factory, nonsense):
    copy = shutil.copytree(take, tmp_path_factory.getbasetemp() / "nonsense.take", dirs_exist_ok=True)
    with (copy / "log.msgpack").open("ab") as log:
        log.writelines(map(frame_record, nonsense))
    try:
        opened = Take(copy)
    except UserError as error:
        assert "damaged" in str(error)
    else:
        assert 0 < summarise(opened, Scene()).seconds < 49 * 3600
        rows = list(pose_rows(opened))
        assert len(rows) >= 100
        assert np.isfinite([row.pose.position for row in rows]).all()


@pytest.mark.parametrize(
    ("name", "codec", "is_copied"),
    [
        ("b frames.mp4", ["-c:v", "libx264", "-g", 10], True),
        ("b frames.mkv", ["-c:v", "libx264", "-g", 10], True),
        ("open groups.mov", ["-c:v", "libx265", "-x265-params", "keyint=10:log-level=none"], True),
        ("old.avi", ["-c:v", "mpeg4", "-q:v", 2, "-bf", 2], False),
    ],
)
def test_a_played_file_is_stored_from_its_middle_as_it_was_shown(tmp_path, name, codec, is_copied):
    path = tmp_path / name
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=160x96:r=30:d=1", *codec, "-pix_fmt", "yuv420p", path)
    if path.suffix == ".mp4":
        ffmpeg("-i", path, "-c", "copy", "-metadata:s:v", "rotate=90", path := tmp_path / "turned.mp4")
    frames = list(VideoFile(path).pictures())[13:24]
    manifest = Manifest(recorded="", rate=(30, 1), size=(160, 96), cameras=[TakeCamera(name)])
    writer = TakeWriter(tmp_path / "a.take", manifest, pytest.fail)
    for frame in frames:
        writer.add_frame(1, frame, Fraction(30), (path, 0))
    writer.close()
    path.unlink()
    camera = Take(tmp_path / "a.take").cameras[1]
    stored = list(footage.read_frames(camera, frames[0].t_ns - 10**6, frames[-1].t_ns + 10**6, pytest.fail))
    assert [frame.t_ns for frame in stored] == pytest.approx([frame.t_ns for frame in frames], abs=10)
    pairs = zip(stored, frames, strict=True)  # in grey, as hard edges of colour come back smoother
    differences = [np.abs((a.rgb.astype(int) - b.rgb) @ (0.21, 0.72, 0.07)).mean() for a, b in pairs]
    assert max(differences) == 0 if is_copied else 0 < max(differences) < 2


def manifest_of(camera, **more):
    return Manifest(recorded="", rate=(30, 1), size=(64, 48), cameras=[camera], **more)


def stored_frames(take):
    return list(footage.read_frames(Take(take).cameras[1], 0, 100 * SECOND, lambda _: None))


def test_frames_that_were_encoded_for_the_take_come_back_no_darker(tmp_path):
    rgb = cv2.resize(np.random.default_rng(0).integers(40, 220, (3, 4, 3), np.uint8), (64, 48))
    writer = TakeWriter(tmp_path, manifest_of(TakeCamera("bytes that are no text: \udce9.avi")), pytest.fail)
    writer.add_frame(1, CameraFrame(rgb, SECOND), Fraction(30))
    writer.close()
    assert stored_frames(tmp_path)[0].rgb.mean() == pytest.approx(rgb.mean(), abs=0.4)


@pytest.mark.parametrize("has_sound", [False, True])
def test_frames_from_the_phone_that_are_nonsense_do_not_end_the_take(tmp_path, has_sound):
    jpeg = cv2.imencode(".jpg", np.zeros((48, 64, 3), np.uint8))[1].tobytes()
    writer = TakeWriter(tmp_path, manifest_of(TakeCamera("phone", has_sound)), pytest.fail)
    frames = [("jpeg", jpeg), *[("h264", b"nonsense" * 9)] * 8, ("h264", b"\0\0\0\1\x67\x42no"), ("jpeg", jpeg)]
    for seq, (codec, payload) in enumerate(frames, 1):
        writer.add_phone_frame(1, Video(seq, seq * 40.0, seq, codec, True, 64, 48), payload)
        writer.add_sound(1, Sound(np.zeros(1920, np.int16), 48_000, seq * 40 * 10**6))
    writer.close()
    assert [frame.t_ns // 10**6 for frame in stored_frames(tmp_path)] == [40, 440]


def test_replacing_a_take_leaves_what_the_user_put_in_it(tmp_path):
    start_folder(tmp_path, manifest_of(TakeCamera("phone"), logo="logo.png"))
    users = {"camera-original.mov", "camera-1-notes.txt", "logo.psd"}
    for name in (*users, "logo.png", "log.msgpack", "camera-2-11.mkv", "camera-1-lens.yaml", "camera-1-map.toml"):
        (tmp_path / name).touch()
    (tmp_path / "camera-1-background").mkdir()
    start_folder(tmp_path, manifest_of(TakeCamera("phone")))
    assert {path.name for path in tmp_path.iterdir()} == {"take.json", *users}


@pytest.mark.parametrize("name", [None, "footage/handheld/board.toml", "calibration/charuco/board.toml"])
def test_the_anchor_reads_back_the_same(request, tmp_path, name):
    anchor = read_anchor(name and request.getfixturevalue("shared") / "data" / name)
    write_board(tmp_path / "board/board.toml", anchor)
    copy = read_anchor((tmp_path / "board").rename(tmp_path / "moved") / "board.toml")
    assert np.array_equal(copy.dictionary.bytesList, anchor.dictionary.bytesList)
    if hasattr(anchor, "corners"):
        assert (list(copy.corners), copy.loose) == (list(anchor.corners), anchor.loose)
        assert np.allclose(list(copy.corners.values()), list(anchor.corners.values()), atol=1e-6)
    else:
        assert replace(copy, dictionary=None) == replace(anchor, dictionary=None)
