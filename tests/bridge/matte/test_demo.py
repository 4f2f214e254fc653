"""The matte on the demo's own footage."""

from contextlib import closing

import cv2
import numpy as np

from nreal_observer.bridge.demo import app, footage
from nreal_observer.bridge.demo.wearer import Mannequin
from nreal_observer.bridge.graphics.renderer import Environment, Renderer
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.scene.reader import read_scene
from nreal_observer.bridge.world.predictor import Placement
from support.drawing import Shoot

STEP = 9


def test_the_whale_passes_behind_the_wearer_and_in_front(tmp_path):
    motions, scene = app.in_anchor_frame(), read_scene(app.write_scene(tmp_path))
    shown = {"behind": [], "in front": []}
    with closing(Shoot(scene, footage.LENS, footage.CAMERA, Quality.LIVE)) as shoot, closing(Renderer()) as plain:
        for index, rgb in enumerate(footage.pictures(round(30 * app.WHALE_LAP_S), STEP)):
            t = index * STEP / 30
            placements = [Placement(key, motions[key](t)) for key in ("Whale", "head")]
            shoot.show(placements).pipeline.is_matte_on = True
            drawn = shoot.drawing(t, rgb).content_rgba()[..., 3]
            whale, head = (footage.CAMERA.inverse().apply(one.pose.position) for one in placements)
            if abs(whale[0] - head[0]) < 0.4:
                shoot.pipeline.is_matte_on = False
                whole = shoot.drawing(t, rgb).content_rgba()
                wearer = plain.render([Mannequin().at(t)], footage.LENS, footage.CAMERA, Environment()).content_rgba()
                both = (whole[..., 3] == 255) & (cv2.erode(wearer[..., 3], np.ones((7, 7))) == 255)
                is_behind = placements[0].pose.position[2] < placements[1].pose.position[2]
                if both.sum() > 1000:
                    shown["behind" if is_behind else "in front"].append(np.mean(drawn[both] > 127))
    assert min(map(len, shown.values())) >= 2
    assert max(shown["behind"]) < 0.05
    assert min(shown["in front"]) > 0.95
