"""Edits that are made while recording go into the take, and the operator's aids stay on the dashboard."""

import time

import cv2
import numpy as np
import pytest

from support.filming_phone import VIEW, FilmingPhone
from support.footage import small_camera
from support.gltf import write_card
from support.http import request
from support.service import wait_until
from support.video import centre_of, frames_of
from support.wire import Glasses

pytestmark = pytest.mark.realtime

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)
LEFT, RIGHT, HEAD = (-0.4, 0.15, 0), (0.4, 0.15, 0), (0, 0.35, 0.2)
SCENE = """
[matte]
method = "off"
[object.Card]
scale = 0.12
shadow = false
[object.Ball]
model = "sphere"
scale = 0.08
unlit = true
shadow = false
color = "{}"
"""


def preview(service, size):
    url = f"{service.dashboard_url}api/preview?size={size}"
    reply = wait_until(lambda: (reply := request(url)).status == 200 and reply)
    return cv2.imdecode(np.frombuffer(reply.body, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


def colour_at(rgb, place):
    """Returns the pure colour that is drawn at a place in the room, or None if the picture is grey there."""
    column, row = small_camera().project(place, VIEW)[0].round().astype(int)
    return tuple(255 * (rgb[row, column] > 160)) if np.ptp(rgb[row, column]) > 100 else None


def cyan_pixels(rgb):
    return int(np.sum(rgb[..., 1:].min(axis=-1).astype(int) - rgb[..., 0] > 25))


@pytest.fixture
def service(start, write, tmp_path):
    """A service with a phone that films the anchor."""
    small_camera().write_lens(tmp_path / "lens.yml")
    write_card(tmp_path / "Card.gltf", (1, 0, 0))
    service = start("serve", "--lens", "lens.yml", "--scene", write("scene.toml", SCENE.format("#f00")))
    FilmingPhone(service, has_sound=False)
    return service


def stop_and_render(service, start, tmp_path):
    """Returns the frames of the live video, and those of a render that is made without the scene's files."""
    video = tmp_path / "recordings" / service.api("record/stop", "POST")["name"]
    service.end()
    for name in ("scene.toml", "Card.gltf"):
        (tmp_path / name).unlink()
    start("render", video.with_suffix(".take"), "--out", "again.mp4").finish()
    return frames_of(video), frames_of(tmp_path / "again.mp4")


@pytest.mark.slow
def test_a_render_shows_each_edit_of_the_scene_and_of_a_model_from_its_time(service, start, write, tmp_path):
    def wait_for_colours(card, ball):
        wait_until(lambda: [colour_at(preview(service, "full"), place) for place in (LEFT, RIGHT)] == [card, ball])
        time.sleep(0.3)

    Glasses(service.sharing_port).keep_sending({"Card": [LEFT], "Ball": [RIGHT]})
    wait_for_colours(RED, RED)
    service.api("record/start", "POST")
    service.wait_for_recording(0.3)
    write("scene.toml", SCENE.format("#00f"))
    wait_for_colours(RED, BLUE)
    write_card(tmp_path / "Card.gltf", (0, 1, 0))
    wait_for_colours(GREEN, BLUE)
    for frames in stop_and_render(service, start, tmp_path):
        colours = [(colour_at(frame, LEFT), colour_at(frame, RIGHT)) for frame in frames]
        changes = [now for now, before in zip(colours, [None, *colours], strict=False) if now != before]
        assert changes == [(RED, RED), (RED, BLUE), (GREEN, BLUE)]


@pytest.mark.slow
def test_the_view_cone_is_on_the_dashboard_alone_until_the_scene_asks_for_it(service, start, write, tmp_path):
    Glasses(service.sharing_port).keep_sending({"Head": [(HEAD[0], HEAD[1], -HEAD[2])], "Ball": [RIGHT]})
    wait_until(lambda: cyan_pixels(preview(service, "small")) > 200)
    assert cyan_pixels(preview(service, "full")) == 0
    service.api("record/start", "POST")
    service.wait_for_recording(0.3)
    write("scene.toml", f"[head]\ncone = true\n{SCENE.format('#f00')}")
    wait_until(lambda: cyan_pixels(preview(service, "full")) > 200)
    time.sleep(0.2)
    for frames in stop_and_render(service, start, tmp_path):
        assert centre_of(frames[0], RED) is not None
        assert cyan_pixels(frames[0]) == 0
        assert cyan_pixels(frames[-1]) > 200
