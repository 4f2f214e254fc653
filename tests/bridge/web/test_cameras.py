"""Directing and calibrating the cameras, and editing the scene, while the service runs."""

import threading
import time
from contextlib import contextmanager

import cv2
import numpy as np
import pytest

from support.footage import floor_picture, small_camera, view_from, walk
from support.http import request
from support.phone import Phone, video
from support.service import wait_until
from support.takes import BALL_SCENE, MAGENTA, log_of
from support.video import centre_of, ffmpeg, frames_of
from support.wire import Glasses

VIEWS = [view_from((0, 0.9, 1.3)), view_from((1.3, 0.8, 0.3))]
BALL = (0.3, 0.2, -0.1)


@contextmanager
def filming(phone, view):
    jpeg = cv2.imencode(".jpg", small_camera().shoot(view, floor_picture()))[1].tobytes()
    stopping = threading.Event()

    def run():
        seq = 0
        while not stopping.wait(0.1):
            phone.send(video(seq := seq + 1, jpeg, width=640, height=360, fps=10))

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def preview(service, query=""):
    reply = wait_until(
        lambda: (reply := request(f"{service.dashboard_url}api/preview?{query}")).status == 200 and reply
    )
    return cv2.imdecode(np.frombuffer(reply.body, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


def shows(service, color, view, query=""):
    def is_there():
        seen = centre_of(preview(service, query), color)
        time.sleep(0.05)
        return seen is not None and seen == pytest.approx(small_camera().project(BALL, view)[0], abs=1.5)

    return wait_until(is_there, f"the ball in {color}")


@pytest.mark.realtime
def test_two_phones_are_cut_between_edited_mapped_and_rendered(start, write, tmp_path):
    scene, lens = write("scene.toml", BALL_SCENE), small_camera().write_lens(tmp_path / "lens.yml")
    service = start("serve", "--camera", "phone", "--camera", "PHONE", "--lens", lens, "--lens", lens, "--scene", scene)
    Glasses(service.sharing_port).keep_sending({"Ball": [(0.3, 0.2, 0.1)]})
    phones = [Phone(service, name) for name in ("first-phone", "second-phone", "third-phone")]
    assert [phone.send()["standing"] for phone in phones] == ["paired", "paired", "waiting"]
    with filming(phones[0], VIEWS[0]), filming(phones[1], VIEWS[1]):
        assert shows(service, MAGENTA, VIEWS[0])
        assert shows(service, MAGENTA, VIEWS[1], "camera=2")
        service.api("programme", "POST", {"camera": 2})
        assert shows(service, MAGENTA, VIEWS[1])
        assert {"camera", "camera-2", "anchor-2"} < {step["id"] for step in service.api("status")["checklist"]}

        name = service.api("record/start", "POST")["name"]
        service.status_when(lambda status: status["recording"]["seconds"] > 0.2)
        service.api("cameras/2/delay", "POST", {"ms": 40})
        scene.write_text(BALL_SCENE.replace("#f0f", "#0f0"))
        assert shows(service, (0, 255, 0), VIEWS[1])
        assert service.api("matte", "POST", {"enabled": False}) == {"enabled": False}
        frames = service.api("record/stop", "POST")["frames"]
        saved = wait_until(lambda: request(f"{service.dashboard_url}api/cameras/1/map", "POST").json.get("path"))
        assert "[[marker]]" in (tmp_path / saved).read_text()

    take = (tmp_path / "recordings" / name).with_suffix(".take")
    assert [entry[1:3] for entry in log_of(take, "Delay")] == [[1, 0], [2, 0], [2, 40_000_000]]
    assert [is_on for _, is_on in log_of(take, "MatteSwitched")] == [True, False]
    assert log_of(take, "Ended")[0][-1] == frames
    service.api(f"recordings/{name}/render", "POST", {"camera": 1})
    render = service.status_when(lambda status: status["render"]["state"] != "running")["render"]
    assert render["state"] == "done", render
    assert render["name"] in [one["name"] for one in service.api("recordings")]
    rendered, place = frames_of(tmp_path / "recordings" / render["name"]), small_camera().project(BALL, VIEWS[0])[0]
    assert centre_of(rendered[0], MAGENTA) == pytest.approx(place, abs=1)
    assert centre_of(rendered[-1], (0, 255, 0)) == pytest.approx(place, abs=1)  # after the edit

    service.api(f"recordings/{name}/render", "POST", {"camera": 3})
    assert "camera 3" in service.status_when(lambda status: status["render"]["state"] == "failed")["render"]["text"]
    service.api(f"recordings/{name}/render", "POST", {"crop": "1:1", "current_scene": True})
    service.api("render", "DELETE")
    assert service.api("status")["render"]["state"] == "cancelled"
    assert len(list((tmp_path / "recordings").glob("*.mp4"))) == 2

    for path, body, status in [
        ("programme", {"camera": 3}, 404),
        ("programme", {"camera": "side"}, 400),
        ("cameras/1/delay", {"ms": 1e6}, 400),
        ("cameras/0/background", {}, 404),
        ("cameras/1/alignment", {}, 409),
        ("recordings/absent.mp4/render", {}, 404),
    ]:
        assert request(f"{service.dashboard_url}api/{path}", "POST", body).status == status, path


@pytest.mark.realtime
def test_the_wearers_view_needs_no_camera(start, write, tmp_path):
    scene = write("scene.toml", BALL_SCENE)
    options = ["--scene", scene, "--record", "out.mp4", "--wait-for-headset", "--duration", 0.3]
    service = start("serve", "--camera", "wearer", *options)
    Glasses(service.sharing_port).keep_sending({"Head": [(0, 1.5, 0)], "Ball": [(0.1, 1.5, 1)]})
    service.finish()
    focal = np.hypot(1280, 720) / 2 / np.tan(np.radians(26))
    assert centre_of(frames_of(tmp_path / "out.mp4")[-1], MAGENTA) == pytest.approx((639.5 + 0.1 * focal, 359.5), abs=1)


def test_every_preview_of_a_camera_has_content_while_the_wearers_view_is_on_air(start, write, tmp_path):
    camera, (view,) = small_camera(), walk(1)
    ffmpeg("-stream_loop", 3000, "-i", camera.film(tmp_path / "one.avi", [view]), "-c", "copy", tmp_path / "still.avi")
    options = ["--scene", write("scene.toml", BALL_SCENE), "--lens", camera.write_lens(tmp_path / "lens.yml")]
    service = start("serve", "--camera", "still.avi", *options)
    Glasses(service.sharing_port).keep_sending({"Head": [(0, 1.5, -3)], "Ball": [BALL]})
    wait_until(lambda: centre_of(preview(service, "camera=1"), MAGENTA) is not None)
    service.api("programme", "POST", {"camera": "wearer"})
    for _ in range(25):
        time.sleep(0.1)
        assert centre_of(preview(service, "camera=1"), MAGENTA) is not None
