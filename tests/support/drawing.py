"""Short ways to get a picture out of the renderer."""

import numpy as np

from nreal_observer.calibration.lens import Lens
from nreal_observer.calibration.pose import Pose

SMALL_LENS = Lens(200, 200, 200, 200, 99.5, 99.5)
TWO_METRES_BACK = Pose((0, 0, 2))  # so that a metre at the origin is 100 px


def draw(renderer, items, lens=SMALL_LENS, camera=TWO_METRES_BACK, background=0):
    picture = np.full((lens.height, lens.width, 3), background, np.uint8)
    if layer := renderer.draw(list(items), lens, camera):
        layer.blend_onto(picture)
    return picture
