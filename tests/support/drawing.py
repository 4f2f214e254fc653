"""Short ways to get a picture out of the renderer."""

import numpy as np

from nreal_observer.bridge import feed
from nreal_observer.bridge.studio.compositor import Compositor, Quality
from nreal_observer.bridge.studio.stage import Stage
from nreal_observer.calibration.history import Sample
from nreal_observer.calibration.lens import Lens
from nreal_observer.calibration.pose import Pose
from nreal_observer.calibration.tracking.solve import Located

SMALL_LENS = Lens(200, 200, 200, 200, 99.5, 99.5)
TWO_METRES_BACK = Pose((0, 0, 2))  # so that a metre at the origin is 100 px
AT_ORIGIN = Pose()


def draw(renderer, items, lens=SMALL_LENS, camera=TWO_METRES_BACK, background=0):
    picture = np.full((lens.height, lens.width, 3), background, np.uint8)
    if layer := renderer.draw(list(items), lens, camera):
        layer.blend_onto(picture)
    return picture


class Shoot:
    """A compositor, and a stage that is fed as the relay would feed it. Times are in seconds."""

    def __init__(self, scene, lens=SMALL_LENS, camera=TWO_METRES_BACK):
        self.warnings, self.ids = [], {}
        self.compositor = Compositor(scene, self.warnings.append)
        self.compositor.quality = Quality.BEST
        self.located = Located(camera, lens, 0, 4)
        self.stage = Stage()
        self.stage.apply(feed.SenderJoined(0, 1, "glasses", 0))

    def put(self, key, pose=AT_ORIGIN, t=0, flags=None):
        if key not in self.ids:
            self.ids[key] = len(self.ids) + 1
            self.stage.apply(feed.ObjectAdded(ns(t), 1, self.ids[key], key))
        self.stage.apply(feed.Sampled(ns(t), 1, ns(t), [feed.Move(self.ids[key], Sample(pose, flags=flags))]))
        return self

    def drawing(self, t=0, plate=None):
        self.stage.apply(feed.Heartbeat(ns(t), 1))
        return self.compositor.draw(self.plate() if plate is None else plate, ns(t), self.located, self.stage)

    def plate(self, level=0):
        return np.full((self.located.lens.height, self.located.lens.width, 3), level, np.uint8)

    def picture(self, t=0, background=0):
        picture = background.copy() if np.ndim(background) == 3 else self.plate(background)
        self.drawing(t, picture).blend_onto(picture)
        return picture

    def close(self):
        self.compositor.close()


def ns(seconds):
    return round(seconds * 1e9)
