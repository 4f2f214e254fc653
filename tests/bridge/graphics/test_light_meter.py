"""The estimate of the room's light."""

import numpy as np

from nreal_observer.bridge.graphics.light import LightMeter
from nreal_observer.bridge.scene.styles import LightStyle


def test_a_black_picture_does_not_dim_the_content_that_follows():
    after_black, fresh, room = LightMeter(), LightMeter(), np.full((90, 160, 3), 140, np.uint8)
    after_black.read(np.full_like(room, 3), 0)
    for meter in (after_black, fresh):
        meter.read(room, 33_000_000)
    assert after_black.light(LightStyle()) == fresh.light(LightStyle())
