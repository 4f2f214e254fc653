"""Content casts shadows on other content."""

import math

import numpy as np
import pytest

from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.calibration.geometry.pose import Pose, from_degrees

ABOVE = Pose((0, 2.5, 0), from_degrees(x=-90))  # so that a metre on the shelf is 100 px
SCENE = """
[light]
direction = [-1, 1, 0]
match = false
[object.Shelf]
model = "cube"
scale = [1.8, 0.02, 1.8]
offset = [0, 0.49, 0]
color = "#aaa"
[object.Ball]
model = "sphere"
scale = 0.3
color = "#f00"
unlit = true
"""


@pytest.fixture
def darkness(shoot):
    """Returns how much a ball darkens a shelf that is 0.5 m high."""

    def darkness(height, more="", quality=Quality.BEST):
        shot = shoot(SCENE + more, camera=ABOVE, quality=quality).put("Shelf")
        bare = shot.picture()[20:180, 20:180, 0].astype(float)
        shaded = shot.put("Ball", Pose((-0.3, height, 0.2))).picture()[20:180, 20:180]
        return np.where(shaded[..., 0] == shaded[..., 1], 1 - shaded[..., 0] / bare, 0)

    return darkness


@pytest.mark.parametrize("quality", [Quality.BEST, Quality.LIVE])
def test_a_shadow_falls_on_the_content_below_as_it_would_on_the_floor(darkness, quality):
    found = darkness(1.1, quality=quality)
    rows, columns = np.indices(found.shape) + 20
    assert [np.average(each, weights=found) for each in (columns, rows)] == pytest.approx([129.5, 119.5], abs=1.5)
    ellipse = math.pi * 15**2 * math.sqrt(2)
    assert found.sum() / ellipse == pytest.approx(0.55 * (1 - 0.85 / 8) ** 2, rel=0.15)


@pytest.mark.parametrize(("height", "more"), [(0.2, ""), (1.1, "shadow = false")])
def test_none_falls_from_below_or_when_it_is_switched_off(darkness, height, more):
    assert not darkness(height, more).any()
