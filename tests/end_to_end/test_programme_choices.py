"""The operator chooses whose content is on air, and records while no camera gives a picture."""

import cv2
import numpy as np
import pytest

from support.filming_phone import VIEW, FilmingPhone
from support.footage import small_camera
from support.http import request
from support.service import wait_until
from support.takes import BALL_SCENE, MAGENTA
from support.video import centre_of, frames_of
from support.wire import Glasses

pytestmark = pytest.mark.realtime

LEFT, RIGHT = (-0.4, 0.15, 0), (0.4, 0.15, 0)


def sides_with_a_ball(rgb):
    pixels = {side: small_camera().project(side, VIEW)[0].round().astype(int) for side in (LEFT, RIGHT)}
    return {side for side, (column, row) in pixels.items() if np.ptp(rgb[row, column]) > 150}


def wait_for_balls(service, sides):
    def is_shown():
        reply = request(f"{service.dashboard_url}api/preview")
        bgr = cv2.imdecode(np.frombuffer(reply.body, np.uint8), cv2.IMREAD_COLOR) if reply.status == 200 else None
        return bgr is not None and sides_with_a_ball(bgr) == sides

    wait_until(is_shown, f"balls at {sides}")


def test_one_of_two_headsets_is_chosen_live_and_a_render_repeats_the_choice(start, write, tmp_path):
    small_camera().write_lens(tmp_path / "lens.yml")
    service = start("serve", "--lens", "lens.yml", "--scene", write("scene.toml", BALL_SCENE))
    FilmingPhone(service, has_sound=False)
    Glasses(service.sharing_port).keep_sending({"Ball": [LEFT]})
    first = service.status_when(lambda status: status["objects"])["objects"][0]["headset"]
    Glasses(service.sharing_port).keep_sending({"Ball": [RIGHT]})
    wait_for_balls(service, {LEFT, RIGHT})

    name = service.api("record/start", "POST")["name"]
    seconds = service.wait_for_recording(0.3)
    service.api("programme", "POST", {"headset": first})
    wait_for_balls(service, {LEFT})
    service.wait_for_recording(service.wait_for_recording(seconds) + 0.5)
    service.api("record/stop", "POST")
    service.end()

    video = tmp_path / "recordings" / name
    start("render", video.with_suffix(".take"), "--out", "again.mp4", "--no-camera-look").finish()
    for frames in (frames_of(video), frames_of(tmp_path / "again.mp4")):
        assert (sides_with_a_ball(frames[2]), sides_with_a_ball(frames[-1])) == ({LEFT, RIGHT}, {LEFT})


@pytest.mark.parametrize("camera", ["phone", "none"])
def test_the_wearers_view_is_recorded_when_no_camera_gives_a_picture(start, write, tmp_path, camera):
    service = start("serve", "--camera", camera, "--scene", write("scene.toml", BALL_SCENE))
    Glasses(service.sharing_port).keep_sending({"head": [(0, 1, 0)], "Ball": [(0, 1, 2)]})  # straight ahead
    wearer = service.status_when(lambda status: status["objects"])["objects"][0]["headset"]
    Glasses(service.sharing_port).keep_sending({"Ball": [(0.5, 1, 2)]})  # in view, unless it is left out
    service.status_when(lambda status: sum(bool(one["pose"]) for one in status["objects"]) == 3)
    service.expect("Ready")
    assert service.api("programme", "POST", {"headset": wearer})["headset"] == wearer
    name = service.api("record/start", "POST", {"without_camera": camera == "phone"})["name"]
    service.wait_for_recording(1)
    assert service.api("record/stop", "POST")["missing_s"] == 0
    assert service.api("status")["programme"]["camera"] == {"phone": 1, "none": "wearer"}[camera]
    assert camera == "none" or not service.api("status")["camera"]["has_picture"]
    service.assert_no_crash()
    service.end()

    video = tmp_path / "recordings" / name
    start("render", video.with_suffix(".take"), "--out", "again.mp4", "--size", 360).finish()
    for frames in (frames_of(video), frames_of(tmp_path / "again.mp4")):
        height, width = frames.shape[1:3]
        assert len(frames) >= 30
        assert centre_of(frames[-1], MAGENTA) == pytest.approx((width / 2, height / 2), abs=2)


@pytest.mark.slow
def test_the_camera_is_on_air_again_however_a_take_without_it_ends(start, write):
    def on_air_after_take():
        return service.status_when(lambda status: not status["recording"])["programme"]["camera"]

    service, without = start("serve"), {"without_camera": True}
    service.expect("Ready")
    blocker = write("recordings", "a file is in the folder's place")
    assert "cannot be written" in request(f"{service.dashboard_url}api/record/start", "POST", without).json["error"]
    service.status_when(lambda status: status["programme"]["camera"] == 1)
    blocker.unlink()

    service.api("record/start", "POST", without | {"seconds": 1})
    assert on_air_after_take() == 1

    service.api("record/start", "POST", without)
    service.api("programme", "POST", {"camera": "wearer"})  # a press on what is on air changes nothing
    service.api("record/stop", "POST")
    assert on_air_after_take() == 1

    service.api("programme", "POST", {"camera": "wearer"})  # the operator's own choice stays
    for body in ({}, without):
        service.api("record/start", "POST", body)
        service.api("record/stop", "POST")
        assert on_air_after_take() == "wearer"

    service.api("programme", "POST", {"camera": 1})
    first = service.api("record/start", "POST", without)["name"]
    service.wait_for_recording(1)
    max(service.children(), key=lambda child: child.memory_info().rss).kill()  # the studio
    status = service.status_when(lambda status: status["recording"] and status["recording"]["name"] != first)
    assert status["programme"]["camera"] == "wearer"
    service.api("record/stop", "POST")
    assert on_air_after_take() == 1
