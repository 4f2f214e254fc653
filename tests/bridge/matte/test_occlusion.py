"""People hide content through the whole frame pipeline."""

from contextlib import closing

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.scene.reader import read_scene
from nreal_observer.bridge.world.predictor import Placement
from nreal_observer.calibration.geometry.pose import Pose
from support.drawing import Shoot
from support.wearer import FRAME_NS, Person, Room, iou

SCENE = """
[head]
glasses = false
cone = false
[object.Ball]
model = "sphere"
scale = 0.3
color = "#ff00ff"
unlit = true
shadow = false
"""
EMPTY_FRAMES, FRAMES = 12, 36
RADIUS = 0.15


@pytest.mark.parametrize(("sends_head", "exports_layers"), [(True, False), (False, False), (False, True)])
def test_a_ball_that_circles_the_wearer_is_hidden_behind_them_and_seen_in_front(write, sends_head, exports_layers):
    room, crossings = Room(), {"behind": 0, "in front": 0}
    scene, view = read_scene(write("scene.toml", SCENE)), (room.located.lens, room.located.anchor_from_camera)
    with closing(Shoot(scene, *view, Quality.LIVE, exports_layers)) as shoot:
        for frame in range(EMPTY_FRAMES):
            shoot.composite(frame * FRAME_NS / 1e9, room.shoot(frame=frame)[0])
        for frame in range(EMPTY_FRAMES, EMPTY_FRAMES + FRAMES):
            angle = 2 * np.pi * frame / FRAMES
            person = Person(0.2 * np.sin(angle / 2), arm=0.4)
            centre = np.array([person.x + 0.7 * np.cos(angle), 1.1, 0.7 * np.sin(angle)])
            placements = [Placement("Ball", Pose(tuple(centre))), *[Placement("head", person.head)] * sends_head]
            rgb, labels = room.shoot([person], frame)
            composite = shoot.show(placements).composite(frame * FRAME_NS / 1e9, rgb)
            rgb = composite.rgb
            if exports_layers:
                assert iou(composite.drawing.matte() > 127, labels > 0) > 0.9

            middle, top = room.project([centre, np.add(centre, (0, RADIUS, 0))])
            ball = cv2.circle(np.zeros_like(labels), middle.round().astype(int), int(middle[1] - top[1]) - 2, 1, -1) > 0
            is_shown = np.abs(rgb.astype(int) - (255, 0, 255)).max(axis=2) < 60
            beside = ball & (cv2.dilate(labels, np.ones((5, 5))) == 0)
            assert np.count_nonzero(beside & ~is_shown) <= 0.02 * ball.sum()
            over = ball & (cv2.erode(labels, np.ones((3, 3))) > 0)
            if over.sum() > 50 and abs(centre[2]) > 0.3:
                crossings["in front" if centre[2] > 0 else "behind"] += 1
                assert is_shown[over].mean() == pytest.approx(float(centre[2] > 0), abs=0.01)
    assert min(crossings.values()) >= 6
    assert not shoot.warnings
