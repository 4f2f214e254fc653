"""The video is upright and reads the right way round, live and in a render, however the camera and anchor hang."""

import cv2
import numpy as np
import pytest

from support.footage import Camera, floor_picture, view_from, walk
from support.takes import BALL_SCENE, misses
from support.video import frames_of
from support.wire import Glasses

CAMERA = Camera((640, 360), np.array([[500.0, 0, 331], [0, 500, 170], [0, 0, 1]]), (-0.1, 0, 0.004, -0.003, 0))


def record_and_render(start, write, tmp_path, pictures, lens_camera, *options):
    writer = cv2.VideoWriter(str(tmp_path / "in.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, CAMERA.size)
    for picture in pictures:
        writer.write(picture)
    writer.release()
    inputs = ["--camera", "in.avi", "--lens", lens_camera.write_lens(tmp_path / "lens.yml")]
    scene = write("scene.toml", BALL_SCENE)
    service = start("serve", *inputs, *options, "--scene", scene, "--record", "live.mp4", "--wait-for-headset")
    Glasses(service.sharing_port).keep_sending({"Ball": [(0.1, 0.25, -0.05)]})
    service.finish()
    start("render", "live.take", "--out", "render.mp4", loopback=False).finish()
    return frames_of(tmp_path / "live.mp4"), frames_of(tmp_path / "render.mp4")


@pytest.mark.realtime
def test_a_mirrored_camera_that_hangs_upside_down_with_the_anchor_hidden(start, write, tmp_path):
    views, blank = walk(8), np.full((360, 640, 3), 60, np.uint8)
    blank[:100, :100] = 220
    upright = [blank, *(CAMERA.shoot(view, floor_picture()) for view in views)]
    # The lens file describes the sensor, which is turned with the camera.
    turned = Camera(CAMERA.size, np.array([[500.0, 0, 308], [0, 500, 189], [0, 0, 1]]), (-0.1, 0, -0.004, 0.003, 0))
    live, render = record_and_render(
        start, write, tmp_path, [one[::-1].copy() for one in upright], turned, "--hide-anchor"
    )
    for frames in (live, render):
        assert misses(frames[1:], [(0.1, 0.25, 0.05)] * 8, views, CAMERA).max() < 1
        assert np.mean(cv2.absdiff(frames[-1], CAMERA.shoot(views[-1], floor_picture([]))) > 25) < 0.005
    assert render[0][:90, :90].min() > 200  # even before the anchor is seen


@pytest.mark.realtime
@pytest.mark.slow
def test_an_anchor_on_a_wall(start, write, tmp_path):
    # On the wall, the print's top (-Z) is up, and its face (+Y) looks into the room.
    views = [view_from((x, 1.5, 0.01), (x, 0, 0)) for x in np.linspace(0, 0.1, 8)]
    pictures = [CAMERA.shoot(view, floor_picture()) for view in views]
    for frames in record_and_render(start, write, tmp_path, pictures, CAMERA):
        assert misses(frames, [(0.1, 0.05, -0.25)] * 8, views, CAMERA).max() < 1
    start("render", "live.take", "--out", "flat.mp4", "--anchor-on", "table", loopback=False).finish()
    assert misses(frames_of(tmp_path / "flat.mp4"), [(0.1, 0.25, 0.05)] * 8, views, CAMERA).max() < 1
