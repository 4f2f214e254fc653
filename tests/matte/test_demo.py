from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np

from nreal_observer.bridge.demo import app, footage
from nreal_observer.bridge.demo.wearer import Mannequin
from nreal_observer.bridge.render.renderer import Renderer, Setting
from nreal_observer.bridge.scene import read_scene
from nreal_observer.bridge.studio.compositor import Compositor
from nreal_observer.bridge.studio.stage import Placement
from nreal_observer.calibration.tracking.solve import Located
from support.wearer import FRAME_NS

STEP = 9


def test_the_whale_passes_behind_the_wearer_and_in_front(tmp_path):
    motions, located = app.in_anchor_frame(), Located(footage.CAMERA, footage.LENS, 0, 4)
    shown = {"behind": [], "in front": []}
    with closing(Compositor(read_scene(app.write_scene(tmp_path)), print)) as compositor, closing(Renderer()) as plain:
        for index, rgb in enumerate(footage.pictures(round(30 * app.WHALE_LAP_S), STEP)):
            t = index * STEP / 30
            placements = [Placement(key, motions[key](t)) for key in ("Whale", "head")]
            stage = SimpleNamespace(placements_at=lambda _, placements=placements: placements, assets={})
            drawn = compositor.draw(rgb, index * STEP * FRAME_NS, located, stage).content_rgba()[..., 3]
            whale, head = (footage.CAMERA.inverse().apply(one.pose.position) for one in placements)
            if abs(whale[0] - head[0]) < 0.4:
                whole = compositor.draw(rgb, index * STEP * FRAME_NS, located, stage, matte=False).content_rgba()
                wearer = plain.render([Mannequin().at(t)], footage.LENS, footage.CAMERA, Setting()).content_rgba()
                both = (whole[..., 3] == 255) & (cv2.erode(wearer[..., 3], np.ones((7, 7))) == 255)
                is_behind = placements[0].pose.position[2] < placements[1].pose.position[2]
                if both.sum() > 1000:
                    shown["behind" if is_behind else "in front"].append(np.mean(drawn[both] > 127))
    assert min(map(len, shown.values())) >= 2
    assert max(shown["behind"]) < 0.05
    assert min(shown["in front"]) > 0.95
