"""How a logo is read and drawn."""

import cv2
import numpy as np
import pytest
from PIL import Image

from nreal_observer.bridge.imaging.logo import Logo
from nreal_observer.calibration.base.errors import UserError


@pytest.mark.parametrize(("corner", "area"), [("top-left", (14, 14, 112, 56)), ("bottom-right", (674, 330, 112, 56))])
def test_a_logo_is_scaled_into_its_corner_with_no_fringe(tmp_path, corner, area):
    rgba = np.full((150, 300, 4), (0, 0, 255, 128), np.uint8)
    rgba[50:100, 100:200] = (255, 0, 0, 0)
    Image.fromarray(rgba).save(tmp_path / "lögo.png")
    logo, rgb = Logo(tmp_path / "lögo.png", corner), np.full((400, 800, 3), (0, 100, 0), np.uint8)
    logo.draw_onto(np.zeros((2, 2, 3), np.uint8))
    logo.draw_onto(rgb)
    assert cv2.boundingRect(rgb[..., 2].copy()) == area and not rgb[..., 0].any()
    assert rgb[area[1] + 5, area[0] + 5].tolist() == [0, 50, 128]


def test_a_bad_logo_is_named(tmp_path, write):
    Image.new("1", (9000, 1)).save(tmp_path / "wide.png")
    faults = {"wide.png": "8192", write("a.svg", "<svg/>").name: "PNG or JPEG", "none.png": "cannot be read"}
    for name, said in faults.items():
        with pytest.raises(UserError, match=f"{name}: .*{said}"):
            Logo(tmp_path / name)
