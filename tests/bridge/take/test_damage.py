"""What `info` and `render` say of a damaged take, and how much of it they still use."""

import json
import re
import shutil
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
import trimesh

from nreal_observer.bridge.take import records
from nreal_observer.bridge.take.reader import Take
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.axes import camera_from_opencv
from support.footage import walk
from support.take_edits import append_to_log, cut_file, damage_record, flip_bytes, rewrite_log
from support.takes import BALL_SCENE, MAGENTA, START_NS, make_take, misses, samples, swing
from support.video import centre_of, ffmpeg, frames_of, probe

FRAMES = 12
VIEWS, TIMES = walk(40)[:FRAMES], [index / 30 for index in range(FRAMES)]
VERSION_1 = Path(__file__).with_name("versions") / "1.take"
VIDEO, LOG = "camera-1-1.mkv", "log.msgpack"


def tracked(index, view):
    pose = camera_from_opencv(view[0].ravel().tolist(), view[1].tolist())
    return records.Tracked(START_NS + round(index * 1e9 / 30), 1, pose, "markers")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    live = [tracked(index, view) for index, view in enumerate(VIEWS)]
    entries = [records.Delay(0, 1, 0), records.Cut(0, 1), *samples(0.4), *live]
    return make_take(tmp_path_factory.mktemp("whole") / "a.take", [VIEWS], entries)


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "copy.take")


def info_of(run, take):
    return json.loads(run("info", take, "--json"))


def damage_of(run, take):
    return [(one["file"], one["start"], one["end"]) for one in info_of(run, take)["damage"]]


def ball_misses(path):
    return misses(frames_of(path), map(swing, TIMES), VIEWS)


def packet_offsets(video):
    packets = probe(video, "-select_streams", "v", "-show_packets")["packets"]
    return [(int(packet["pos"]), int(packet["size"])) for packet in packets]


def test_a_whole_take_gets_no_warning(run, whole):
    assert damage_of(run, whole) == damage_of(run, VERSION_1) == []
    assert "Warning" not in run("info", whole) + run("render", whole, "--out", "out.mp4")


def test_a_cut_video_is_named_with_its_seconds_and_the_frozen_frames_come_first(run, copy, tmp_path):
    cut_file(copy / VIDEO, packet_offsets(copy / VIDEO)[7][0] + 10)
    summary = info_of(run, copy)
    assert summary["cameras"][0]["frames"] == 7
    assert damage_of(run, copy) == [(VIDEO, pytest.approx(7 / 30, abs=0.002), pytest.approx(0.4, abs=0.002))]
    assert re.search(rf"{VIDEO} is cut short.* 0\.23 to 0\.40 s", run("info", copy))
    lines = run("render", copy, "--out", "out.mp4").splitlines()
    assert re.match(r"Warning: 5 of 12 frames are frozen.* 0\.23 to 0\.40 s", lines[0])
    assert VIDEO in lines[1]
    assert ball_misses(tmp_path / "out.mp4")[:7].max() < 0.7


def test_the_log_names_a_take_that_is_opened_and_its_damage(copy, caplog):
    (copy / VIDEO).unlink()
    with caplog.at_level("INFO"):
        assert Take(copy).damage
    assert f"Opened the take {copy}" in caplog.text
    assert f"{VIDEO} is missing" in caplog.text


def test_a_later_format_is_refused_although_a_manifest_could_be_rebuilt(run, copy):
    (copy / "take.json").write_text('{"format_version": 2}')
    with pytest.raises(UserError, match="later nreal-observer"):
        run("info", copy)


def test_a_missing_video_gives_a_render_that_says_it_is_black(run, copy):
    (copy / VIDEO).unlink()
    assert damage_of(run, copy) == [(VIDEO, 0, 0.4)]
    assert "black" in run("render", copy, "--out", "out.mp4").splitlines()[0]


def test_no_changed_bytes_that_alter_the_decoded_video_go_unreported(run, whole, copy):
    def decoded():
        try:
            return ffmpeg("-v", "quiet", "-i", copy / VIDEO, "-fps_mode", "passthrough", "-f", "framecrc", "-")
        except subprocess.CalledProcessError:
            return None

    right, size, harmful = decoded(), (whole / VIDEO).stat().st_size, 0
    for at in np.random.default_rng(0).integers(0, size, 8).tolist():
        shutil.copy(whole / VIDEO, copy / VIDEO)
        flip_bytes(copy / VIDEO, at, 1 + at % 2 * 3)
        if decoded() != right:
            harmful += 1
            assert VIDEO in [file for file, _, _ in damage_of(run, copy)], at
    assert harmful >= 5


def test_one_changed_byte_in_the_video_is_corrected_and_more_are_reported_with_their_times(run, whole, copy, tmp_path):
    run("render", whole, "--out", "whole.mp4")
    offset, size = packet_offsets(copy / VIDEO)[0]
    flip_bytes(copy / VIDEO, offset + size // 2)
    assert VIDEO in run("render", copy, "--out", "corrected.mp4")
    assert np.array_equal(frames_of(tmp_path / "corrected.mp4"), frames_of(tmp_path / "whole.mp4"))

    shutil.copy(whole / VIDEO, copy / VIDEO)
    offset, size = packet_offsets(copy / VIDEO)[8]
    flip_bytes(copy / VIDEO, offset + size // 2, 4)
    ((file, start, end),) = damage_of(run, copy)
    assert (file, end) == (VIDEO, pytest.approx(0.4, abs=0.002))  # each frame builds on the one before
    assert 8 / 30 - 0.17 < start <= 8 / 30 + 0.002  # a checksum covers 0.15 s


def test_a_wrong_time_in_the_video_does_not_hide_the_frames_after_it(run, copy, tmp_path):
    flip_bytes(copy / VIDEO, packet_offsets(copy / VIDEO)[2][0] + 1, 2)
    assert VIDEO in run("render", copy, "--out", "out.mp4")
    assert ball_misses(tmp_path / "out.mp4")[4:].max() < 0.7


@pytest.mark.parametrize(
    ("kinds", "count", "has_backups"),
    [
        (["Segment", "ObjectAdded"], 1, False),
        (["Segment", "ObjectAdded", "SenderJoined", "Began", "Delay", "LensUsed", "Frame"], 5, False),
        (["Segment", "ObjectAdded", "SenderJoined", "Began", "WorldAligned", "LensUsed", "Ended"], 5, True),
    ],
    ids=["one byte", "no backups", "backups"],
)
def test_damaged_records_do_not_blank_the_take(run, copy, tmp_path, kinds, count, has_backups):
    if not has_backups:
        rewrite_log(copy)
        shutil.copy(VERSION_1 / "camera-1-lens.yaml", copy)
    for kind in kinds:
        damage_record(copy, kind, count)
    output = run("render", copy, "--out", "out.mp4")
    errors = ball_misses(tmp_path / "out.mp4")
    assert (len(errors), errors.max() < 0.7) == (FRAMES, True)
    assert f"{LOG} is damaged" in output
    assert ("could be recovered" in output) == (has_backups or count == 1)


def test_a_lost_delay_and_a_lost_rotation_are_reconstructed(run, tmp_path):
    copy = shutil.copytree(VERSION_1, tmp_path / "copy.take")
    for kind in ("Delay", "Segment"):  # the first camera's delay, and the file of the phone that lay on its side
        damage_record(copy, kind, 5)
    assert [camera["delay_ms"] for camera in info_of(run, copy)["cameras"]] == [20, 0]
    run("render", VERSION_1, "--out", "whole.mp4")
    assert "which way up camera-2-1.mkv" in run("render", copy, "--out", "out.mp4")
    assert np.abs(frames_of(tmp_path / "out.mp4").astype(int) - frames_of(tmp_path / "whole.mp4")).mean() < 0.1


def test_a_lost_record_whose_effect_lasts_is_said_to_affect_the_rest_of_the_take(run, copy):
    rewrite_log(copy)
    damage_record(copy, "WorldAligned", 5)
    assert re.search(r"has lost an alignment.* 0\.00 to 0\.40 s", run("info", copy))


def test_a_video_whose_first_bytes_are_damaged_keeps_its_frames(run, copy):
    flip_bytes(copy / VIDEO, 0, 8)
    summary = info_of(run, copy)
    assert (summary["cameras"][0]["frames"], summary["damage"][0]["file"]) == (FRAMES, VIDEO)


def test_a_log_that_ends_before_its_video_is_named_and_the_whole_video_is_used(run, tmp_path):
    copy = shutil.copytree(VERSION_1, tmp_path / "copy.take")
    cut_file(copy / LOG, (copy / LOG).read_bytes().index(b"Began") + 400)
    ((file, start, end),) = damage_of(run, copy)
    assert (file, start < 0.4, end >= 0.7) == (LOG, True, True)
    assert "ends before the video" in run("render", copy, "--out", "out.mp4")
    assert len(frames_of(tmp_path / "out.mp4")) >= 7


def test_a_take_with_nothing_but_its_video_still_gives_that(run, copy, tmp_path):
    for name in (LOG, "take.json"):
        (copy / name).unlink()
    assert set(damage_of(run, copy)) == {(LOG, 0, 0.4), ("take.json", 0, 0.4)}
    assert run("render", copy, "--out", "out.mp4").startswith("Warning: The render has no content")
    assert frames_of(tmp_path / "out.mp4").shape == (FRAMES, 360, 640, 3)


def test_a_render_says_that_its_take_was_cut_short(run, copy):
    rewrite_log(copy, lambda entry: entry if entry[0] != "Ended" else None)
    assert "by a kill or a full disk" in run("render", copy, "--out", "out.mp4", "--end", 0.05)


@pytest.mark.parametrize("how", ["missing", "damaged"])
def test_each_other_file_is_named_and_the_render_goes_on_without_it(run, tmp_path, how):
    copy = shutil.copytree(VERSION_1, tmp_path / "copy.take")
    names = ["board/board.toml", "logo.png", "camera-1-background/background.npz"]
    names += ["scene/scene.toml"] if how == "missing" else ["take.json", "scene/models/Ball/Ball.glb"]
    for name in names:
        (copy / name).unlink() if how == "missing" else cut_file(copy / name, 45)
    assert {file for file, _, _ in damage_of(run, copy)} == set(names)
    output = run("render", copy, "--out", "out.mp4")
    assert all(f"{name} is {how}" in output for name in names)
    frames = frames_of(tmp_path / "out.mp4")
    assert all(np.sum(frame[..., 0].astype(int) - frame[..., 2] > 60) > 30 for frame in frames)  # an uploaded mesh
    assert (centre_of(frames[0], MAGENTA) is not None) == (how == "missing")  # the model is found by its name


def test_a_missing_model_costs_only_its_own_object_and_a_changed_digit_is_noticed(run, tmp_path):
    trimesh.creation.box().export(tmp_path / "crate.glb")
    take = make_take(tmp_path / "a.take", [VIEWS[:2]], samples(0.1), f'{BALL_SCENE}[object.Crate]\nmodel = "crate.glb"')
    (model,) = take.glob("scene/files/*/crate.glb")
    model.unlink()
    scene = take / "scene/scene.toml"
    append_to_log(take, "FilesStored", 0, {"scene/scene.toml": zlib.crc32(scene.read_bytes())})
    scene.write_text(scene.read_text().replace("0.07", "0.08"))
    output = run("render", take, "--out", "out.mp4")
    assert "crate.glb is missing" in output
    assert "scene/scene.toml is damaged" in output
    assert ball_misses(tmp_path / "out.mp4").max() < 0.7


def test_without_its_board_a_take_is_not_tracked_against_a_default_of_another_size(run, tmp_path):
    def doubled(view):
        return view[0], 2 * view[1]

    live = [tracked(index, doubled(VIEWS[index])) for index in range(2)]
    take = make_take(tmp_path / "a.take", [VIEWS[:2]], [*live, *samples(0.1)])
    shutil.rmtree(take / "board")
    assert "board/board.toml is missing" in run("render", take, "--out", "out.mp4")
    assert misses(frames_of(tmp_path / "out.mp4"), map(swing, TIMES), list(map(doubled, VIEWS))).max() < 0.7


def test_an_unknown_kind_of_record_is_no_damage(run, copy):
    append_to_log(copy, "Gyroscope", START_NS, [0.1, 0.2, 0.3])
    assert info_of(run, copy)["damaged_records"] == 0


@pytest.fixture(scope="module")
def long_take(tmp_path_factory):
    """Three seconds at 5 frames a second."""
    views = [VIEWS[0] if index % 6 == 0 else None for index in range(91)]
    return make_take(tmp_path_factory.mktemp("long") / "a.take", [views], samples(3))


@pytest.mark.parametrize(
    ("ended", "last_tracked", "frames"),
    [(12, 12, 91), (12, 90, 91), (78, 78, 79), (48, 54, 49)],
    ids=["the drawing fell behind", "tracking went on", "a phone's usual overrun", "the studio saw the stop"],
)
def test_a_take_has_the_length_of_its_frames_if_it_ended_far_too_early(
    run, long_take, tmp_path, ended, last_tracked, frames
):
    copy = shutil.copytree(long_take, tmp_path / "copy.take")
    rewrite_log(copy, lambda entry: entry if entry[0] != "Ended" else None)
    for index in range(0, last_tracked + 1, 6):
        append_to_log(copy, "Tracked", START_NS + round(index * 1e9 / 30), 1, None, "no marker is in view", 1.0)
    append_to_log(copy, "Ended", START_NS + round(ended * 1e9 / 30), 0, 0, ended + 1)
    assert info_of(run, copy)["seconds"] == pytest.approx(frames / 30, abs=0.002)
    if last_tracked == 12:
        run("render", copy, "--out", "out.mp4", "--start", 3)
        assert misses(frames_of(tmp_path / "out.mp4"), [swing(3)], VIEWS).max() < 0.7


def test_a_second_camera_that_was_tracked_last_does_not_confirm_an_early_end(run, tmp_path):
    views = [VIEWS[0], *[None] * 59, VIEWS[0]]
    live = [records.Tracked(START_NS, 1, None), records.Tracked(START_NS + 10**7, 2, None)]
    take = make_take(tmp_path / "a.take", [views, views], [*live, records.Ended(START_NS, frames=1)], finished=False)
    assert info_of(run, take)["seconds"] == pytest.approx(61 / 30, abs=0.002)
