"""The library of recordings: its listing, deleting, the queue of renders, and recordings with a name and a length."""

import json
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.storage import recycle_bin
from support.footage import small_camera, walk
from support.http import request
from support.service import wait_until
from support.takes import make_take, samples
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
    assert rows["empty.mp4"]["verdict"] == {
        "grade": "bad",
        "reasons": ["its video cannot be played", "it has no content"],
    }
    thumbnail = cv2.imdecode(np.frombuffer(request(f"{url}/thumbnail").body, np.uint8), cv2.IMREAD_COLOR)
    assert thumbnail[60, 100].tolist() == pytest.approx([0, 0, 255], abs=8)
    assert service.api("status")["disk"]["free_bytes"] == pytest.approx(shutil.disk_usage(recordings).free, rel=0.2)

    bodies = [{}, {}, {"crop": "9:16"}, {"crop": "1:1"}]
    names = [service.api("recordings/ball.mp4/render", "POST", body)["name"] for body in bodies]
    assert names == ["ball-render.mp4", "ball-render.mp4", "ball-render-2.mp4", "ball-render-3.mp4"]
    assert request(url, "DELETE").status == 409
    service.api("render", "DELETE", {"name": names[2]})
    service.api("render", "DELETE", {"name": names[0]})
    service.status_when(lambda status: (status["render"]["name"], status["render"]["state"]) == (names[3], "done"))
    assert sorted(path.name for path in recordings.glob("ball-*")) == [names[3]]
    assert frames_of(recordings / names[3]).shape[1:3] == (360, 360)

    assert request(url, "DELETE", {"for_good": True}).status == 400
    if sys.platform == "linux":  # other systems' bins are not in the test's own home folder
        log = (recordings / "ball.take/log.msgpack").read_bytes()
        assert service.api("recordings/ball.mp4", "DELETE") == {"moved": ["ball.mp4", "ball.take"], "folder": None}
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
