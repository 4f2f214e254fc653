from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.scene import read_scene
from nreal_observer.bridge.studio.compositor import Compositor
from nreal_observer.bridge.studio.stage import Placement
from nreal_observer.calibration.pose import Pose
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


def stage_of(placements):
    return SimpleNamespace(placements_at=lambda t_ns: placements, assets={})


@pytest.mark.parametrize("sends_head", [True, False])
def test_a_ball_that_circles_the_wearer_is_hidden_behind_them_and_seen_in_front(write, sends_head):
    room, warnings, crossings = Room(), [], {"behind": 0, "in front": 0}
    with closing(Compositor(read_scene(write("scene.toml", SCENE)), warnings.append)) as compositor:
        for frame in range(EMPTY_FRAMES):
            compositor.draw(room.shoot(frame=frame)[0], frame * FRAME_NS, room.located, stage_of([]))
        for frame in range(EMPTY_FRAMES, EMPTY_FRAMES + FRAMES):
            angle = 2 * np.pi * frame / FRAMES
            person = Person(0.2 * np.sin(angle / 2), arm=0.4)
            centre = np.array([person.x + 0.7 * np.cos(angle), 1.1, 0.7 * np.sin(angle)])
            placements = [Placement("Ball", Pose(tuple(centre))), *[Placement("head", person.head)] * sends_head]
            rgb, labels = room.shoot([person], frame)
            drawing = compositor.draw(rgb, frame * FRAME_NS, room.located, stage_of(placements), whole_matte=frame % 2)
            drawing.blend_onto(rgb)
            if frame % 2:
                assert iou(drawing.matte() > 127, labels > 0) > 0.9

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
    assert not warnings
