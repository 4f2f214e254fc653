"""The library of recordings: its listing, deleting, the queue of renders, and recordings with a name and a length."""

import json
import shutil
import sys
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest

from nreal_observer.bridge.cli.describe import description_of
from nreal_observer.bridge.storage import recycle_bin
from nreal_observer.bridge.take import records
from nreal_observer.bridge.take.verdict import Verdict
from nreal_observer.bridge.world import feed
from support.footage import small_camera, walk
from support.http import request
from support.service import wait_until
from support.takes import START_NS, SwingingBall, make_take, samples
from support.video import ffmpeg, frames_of


def red_video(path):
    ffmpeg("-f", "lavfi", "-i", "color=red:s=320x180:r=30:d=2", "-pix_fmt", "yuv420p", path)


@pytest.fixture
def recordings(tmp_path, take):
    folder = tmp_path / "recordings"
    shutil.copytree(take, folder / "ball.take")
    red_video(folder / "ball.mp4")
    make_take(folder / "empty.take", [walk(2)], [])
    (folder / "empty.mp4").write_bytes(b"not a video")
    return folder


def test_recordings_are_described_rendered_in_turn_and_moved_to_the_bin(start, recordings):
    service = start("serve", "--camera", "none")
    url = f"{service.dashboard_url}api/recordings/ball.mp4"

    def described():
        rows = {row["name"]: row for row in service.api("recordings")}
        return all(row["verdict"] for row in rows.values()) and rows

    rows = wait_until(described)
    assert (rows["ball.mp4"]["seconds"], rows["ball.mp4"]["verdict"]) == (
        pytest.approx(2),
        {"grade": "good", "reasons": []},
    )
    assert rows["ball.mp4"]["take_bytes"] == sum(
        one.stat().st_size for one in (recordings / "ball.take").rglob("*") if one.is_file()
    )
    service.api("recordings/ball.mp4/edit/files/tune.wav", "PUT", b"tune")
    assert described()["ball.mp4"]["take_bytes"] == rows["ball.mp4"]["take_bytes"] + 4
    assert rows["empty.mp4"]["verdict"] == {
        "grade": "bad",
        "reasons": ["its video cannot be played", "it has no content"],
    }
    thumbnail = cv2.imdecode(np.frombuffer(request(f"{url}/thumbnail").body, np.uint8), cv2.IMREAD_COLOR)
    assert thumbnail[60, 100].tolist() == pytest.approx([0, 0, 255], abs=8)
    assert service.api("status")["disk"]["free_bytes"] == pytest.approx(shutil.disk_usage(recordings).free, rel=0.2)

    service.api("recordings/ball.mp4/edit", "PATCH", {"shape": "1:1", "height": 240})
    bodies = [{}, {}, {"crop": "9:16"}, {"crop": "1:1"}]
    names = [service.api("recordings/ball.mp4/render", "POST", body)["name"] for body in bodies]
    assert names == ["ball-render.mp4", "ball-render.mp4", "ball-render-2.mp4", "ball-render-3.mp4"]
    assert request(url, "DELETE").status == 409
    service.api("render", "DELETE", {"name": names[2]})
    service.api("render", "DELETE", {"name": names[0]})
    service.status_when(lambda status: (status["render"]["name"], status["render"]["state"]) == (names[3], "done"))
    assert sorted(path.name for path in recordings.glob("ball-*")) == [names[3]]
    assert frames_of(recordings / names[3]).shape[1:3] == (240, 240)

    assert request(url, "DELETE", {"for_good": True}).status == 400
    if sys.platform == "linux":  # other systems' bins are not in the test's own home folder
        log = (recordings / "ball.take/log.msgpack").read_bytes()
        moved = ["ball.mp4", "ball.take", "ball.edit.toml", "ball.media"]
        assert service.api("recordings/ball.mp4", "DELETE") == {"moved": moved, "folder": None}
        assert (Path.home() / ".local/share/Trash/files/ball.take/log.msgpack").read_bytes() == log
        assert sorted(path.name for path in recordings.glob("ball*")) == [names[3]]
        assert request(url, "DELETE").status == 404


def test_with_no_bin_a_recording_goes_to_our_own_folder_and_replaces_nothing(tmp_path, monkeypatch):
    def no_bin(path):
        raise PermissionError(13, "There is no bin")

    monkeypatch.setattr(recycle_bin, "send2trash", no_bin)
    for text in ("first", "second"):
        (tmp_path / "a.mp4").write_text(text)
        (tmp_path / "a.take").mkdir()
        folder = recycle_bin.move_to_bin([tmp_path / "a.mp4", tmp_path / "a.take"])
    assert folder == tmp_path / "deleted/a-2"
    assert [(tmp_path / "deleted" / name / "a.mp4").read_text() for name in ("a", "a-2")] == ["first", "second"]
    assert (folder / "a.take").is_dir()
    assert [path.name for path in tmp_path.iterdir()] == ["deleted"]


def test_info_gives_a_verdict_on_each_take_in_a_folder(run, recordings):
    make_take(recordings / "gap.take", [[*walk(1), *[None] * 20, *walk(1) * 25]], samples(1.6))
    (recordings / "broken.take").mkdir()
    (recordings / "broken.take/take.json").write_text("{")
    verdicts = {row["take"]: row["verdict"] for row in json.loads(run("info", recordings, "--json"))}
    assert {name: verdict["grade"] for name, verdict in verdicts.items()} == {
        "ball.take": "good",
        "broken.take": "bad",
        "empty.take": "bad",
        "gap.take": "check",
    }
    assert "gap.take: 1.5 s, check: the camera gave no picture for 0.7 s" in run("info", recordings)
    red_video(recordings / "broken.mp4")
    for name in ("ball", "broken"):
        described = description_of(recordings / f"{name}.mp4", recordings / f"{name}.take")
        assert json.loads(msgspec.json.encode(described.verdict)) == verdicts[f"{name}.take"]


def test_info_gives_the_times_of_rpcs_and_the_verdict_knows_what_was_on_air(run, tmp_path):
    def at(seconds):
        return START_NS + round(seconds * 1e9)

    entries = [
        *(feed.Called(at(seconds), 7, "Jump") for seconds in (-5, 0.25, 1.5)),
        records.QualityChanged(at(-9), "low", True),
        records.QualityChanged(at(0.8), "live", False),
        *(records.Cut(at(seconds), camera) for seconds, camera in ((0, 1), (0.1, records.WEARER), (1.3, 1))),
    ]
    (view,) = walk(1)
    text = run("info", make_take(tmp_path / "a.take", [[view] * 5 + [None] * 30 + [view] * 25], samples(2) + entries))
    assert "RPC Jump on Ball: at 0.25, 1.50 s\n" in text
    assert "Lowered quality, live: 0.00 to 0.80 s (low)" in text
    assert "Verdict: check: the live video has lowered quality for 0.8 s\n" in text


def test_a_broken_model_is_not_called_a_damaged_take(run, tmp_path):
    take = shutil.copytree(Path(__file__).parents[1] / "take/versions/1.take", tmp_path / "a.take")
    (take / "scene/models/Ball/Ball.glb").write_bytes(b"glTF")
    verdict = run("info", take).partition("Verdict: ")[2]
    assert "a model's file is damaged" in verdict and "take is damaged" not in verdict


def test_a_video_that_was_cut_is_graded_bad(tmp_path):
    long = make_take(tmp_path / "long.take", [walk(1) * 60], samples(2))
    source = ["-f", "lavfi", "-i", "testsrc=s=160x90:r=30:d=2", "-pix_fmt", "yuv420p", "-bf", 0]
    ffmpeg(*source, "-g", 5, "-movflags", "faststart", whole := tmp_path / "whole.mp4")
    assert description_of(whole, long).verdict.grade == "good"
    (cut := tmp_path / "cut.mp4").write_bytes(whole.read_bytes()[: whole.stat().st_size // 3])
    assert description_of(cut, long).verdict.reasons[0].startswith("its video has only 0.")
    failed = make_take(tmp_path / "failed.take", [walk(2)], [*samples(0.1), records.VideoFailed(START_NS)])
    assert description_of(whole, failed).verdict == Verdict("bad", ("its video could not be written to the end",))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it uses prlimit")
def test_a_recording_whose_write_failed_is_listed_as_bad_in_this_run_and_the_next(start, tmp_path):
    small_camera().film(tmp_path / "one.avi", walk(20))
    ffmpeg("-stream_loop", 200, "-i", tmp_path / "one.avi", "-c", "copy", tmp_path / "long.avi")
    service = start("serve", "--camera", "long.avi", prefix=["prlimit", "--fsize=900000"])
    SwingingBall(service.sharing_port)
    service.status_when(lambda status: status["camera"]["has_picture"] and status["objects"])
    service.api("record/start", "POST")
    service.status_when(lambda status: status["recording"] is None)

    def verdict():
        return wait_until(lambda: [row["verdict"] for row in service.api("recordings") if row["take_bytes"]])[0]

    assert verdict()["reasons"][0] == "its video could not be written to the end"
    service.end()
    service = start("serve", "--camera", "none")
    assert verdict()["grade"] == "bad"


@pytest.mark.realtime
def test_a_recording_gets_its_name_and_ends_by_itself(start, tmp_path):
    small_camera().film(tmp_path / "one.avi", walk(1))
    ffmpeg("-stream_loop", 3000, "-i", tmp_path / "one.avi", "-c", "copy", tmp_path / "long.avi")
    service = start("serve", "--camera", "long.avi")
    service.status_when(lambda status: status["camera"]["has_picture"])
    url = f"{service.dashboard_url}api/record/start"
    for wrong in ({"second": 1}, {"seconds": 0}, {"name": 5}):
        assert request(url, "POST", wrong).status == 400
    body = {"name": "../Zoë: a/b", "seconds": 1.5}
    assert [service.api("record/start", "POST", body)["name"] for _ in range(2)] == ["_Zoë_ a_b.mp4"] * 2
    assert request(url, "POST", {"name": "Bob"}).status == 409
    service.status_when(lambda status: status["recording"] is None)
    assert len(frames_of(tmp_path / "recordings/_Zoë_ a_b.mp4")) == 45
    assert service.api("record/start", "POST", body | {"seconds": 0.2})["name"] == "_Zoë_ a_b-2.mp4"
