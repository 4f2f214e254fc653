"""The anchor's white paper sets the content's exposure and colour."""

from functools import cache

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.graphics.paper import Paper
from nreal_observer.calibration.geometry.axes import UPRIGHT_FROM_WALL, camera_from_opencv
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.markers.board import default_anchor, printed_anchor
from nreal_observer.calibration.markers.pnp import Located
from support.footage import CENTRES, floor_picture, view_from
from support.takes import the_camera

MAT = '[matte]\nmethod = "off"\n[object.Mat]\nmodel = "plane"\nscale = 0.08\ncolor = "#fff"\n'
LENS, FAR, NEAR = Lens.centred(640, 360, 500), (0, 0.9, 1.0), (0, 0.4, 0.25)


def camera_at(place):
    rvec, tvec = view_from(place, (0, 0, 0))
    return camera_from_opencv(rvec.ravel().tolist(), tvec.tolist())


@cache
def sheets():
    """Returns a picture of sheets that were laid 1.5 cm off. Their paper is 235."""
    laid = [(marker, (x + 0.015, z - 0.01)) for marker, (x, z) in CENTRES.items()]
    return the_camera().shoot(view_from(FAR, (0, 0, 0)), floor_picture(laid))


def exposed(picture, paper):
    return (picture * (np.array(paper) / 235)).clip(0, 255).astype(np.uint8)


def page_alone(scale, white, table):
    floor, dictionary = np.full((2000, 2000), table, np.uint8), cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    half_width, half_height, side = (round(scale * millimetres) for millimetres in (148, 105, 36))
    floor[1000 - half_height : 1000 + half_height, 1000 - half_width : 1000 + half_width] = white
    for marker, (x, z) in {4: (-110, -70), 5: (110, -70), 6: (110, 70), 7: (-110, 70)}.items():
        left, top = (round(1000 + scale * centre - side / 2) for centre in (x, z))
        floor[top : top + side, left : left + side] = (
            cv2.aruco.generateImageMarker(dictionary, marker, side) // 255 * white
        )
    return the_camera().shoot(view_from(NEAR, (0, 0, 0)), floor)


@pytest.fixture
def mat(shoot):
    """Returns a shot with a white mat in the middle of the picture."""

    def mat(place=FAR, anchor=None, more=""):
        return shoot(more + MAT, LENS, camera_at(place), anchor=anchor or default_anchor()).put("Mat")

    return mat


def white_in(shot, picture, t=0):
    return shot.picture(t, picture)[180, 320].astype(int)


@pytest.mark.parametrize("paper", [(175, 175, 175), (220, 185, 140), (60, 65, 80)])
def test_a_white_model_looks_like_the_paper_beside_it(mat, paper):
    assert white_in(mat(), exposed(sheets(), paper)) == pytest.approx(paper, abs=5)


def test_paper_on_a_wall_serves_too():
    located = Located(UPRIGHT_FROM_WALL @ camera_at(FAR), LENS, 0, 4)
    white = Paper(default_anchor()).read(exposed(sheets(), (188, 137, 99)), located, 0)
    assert white.linear == pytest.approx((1 / 2, 1 / 4, 1 / 8), rel=0.03)


def test_clipped_paper_gives_a_white_that_is_clipped_too(mat):
    assert white_in(mat(), exposed(sheets(), (400, 400, 400))).tolist() == [255] * 3


def test_the_white_stays_when_the_sheets_are_covered_and_follows_the_lights_meanwhile(mat):
    shot, picture = mat(), exposed(sheets(), (175, 175, 175))
    covered = picture.copy()
    covered[100:290, 100:300], covered[100:290, 345:540] = (150, 90, 70), 110
    before, *during = (white_in(shot, one, t) for t, one in enumerate([picture, covered, covered]))
    assert np.abs(np.array(during) - before).max() < 5
    assert white_in(shot, covered // 2, 4).max() < 0.7 * before.min()


def test_the_white_is_steady_in_noisy_pictures_and_follows_a_change_of_exposure(mat):
    shot, random = mat(), np.random.default_rng(0)
    noises = random.normal(0, 6, (3, *sheets().shape))
    noisy = [(exposed(sheets(), (175,) * 3) + noise).clip(0, 255).astype(np.uint8) for noise in noises]
    assert np.ptp([white_in(shot, noisy[index % 3], index / 15) for index in range(8)], axis=0).max() <= 2
    darker = [white_in(shot, exposed(sheets(), (120,) * 3), t)[1] for t in (8 / 15, 1.6)]
    assert (darker[0] > 155, darker[1]) == (True, pytest.approx(120, abs=5))


def test_a_glowing_tablet_does_not_light_a_dim_room(mat):
    on_paper = white_in(mat(NEAR), page_alone(1, 180, 110))
    beside_tablet = white_in(mat(NEAR, printed_anchor(0.76)), page_alone(0.76, 245, 45))
    assert on_paper == pytest.approx([180] * 3, abs=6)
    assert 45 < beside_tablet.max() < 110


def test_the_paper_is_ignored_if_the_scene_says_so(mat):
    assert white_in(mat(more="[light]\nmatch = false\n"), exposed(sheets(), (120, 100, 80))).min() > 250
