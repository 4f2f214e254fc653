"""Meshes are drawn with a given camera's motion blur, rolling shutter, softness and grain."""

import math

import numpy as np
import pytest

from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.look.camera_look import CameraLook
from nreal_observer.bridge.look.grain import Grain, Noise
from nreal_observer.calibration.geometry.pose import Pose, from_degrees
from support.drawing import edge_of
from support.gltf import Gltf, write_card

CARD = '[matte]\nmethod = "off"\n[object.Card]\nshadow = false\n'
BLURRED, ROLLING = CameraLook(exposure_s=0.02), CameraLook(readout_s=(0, 0.03))


@pytest.fixture(autouse=True)
def card(tmp_path):
    """A white square, whose edges are at 49.5 and 149.5 in the picture. A metre a second is 100 px a second there."""
    write_card(tmp_path / "Card.gltf", (1, 1, 1))


def sliding(shot, speed, key="Card"):
    for t in (0.9, 0.95, 1, 1.05, 1.1):
        shot.put(key, Pose((speed * (t - 1), 0, 0)), t)
    return shot


def test_the_cameras_motion_blurs_an_edge_across_it_and_not_along_it(shoot):
    picture = shoot(CARD).put("Card").filmed_with(BLURRED, velocity=(6, 0, 0)).picture()[..., 0]
    assert edge_of(picture[100, :100]) == pytest.approx((49.5, 12 / math.sqrt(12)), abs=0.4)
    assert edge_of(picture[:100, 100]) == pytest.approx((49.5, 0), abs=0.45)


@pytest.mark.parametrize(("camera_speed", "streak_px"), [(0, 8), (4, 0), (-4, 16)])
def test_an_object_is_blurred_by_its_motion_past_the_camera(shoot, camera_speed, streak_px):
    shot = sliding(shoot(CARD), 4).filmed_with(BLURRED, velocity=(camera_speed, 0, 0))
    assert edge_of(shot.picture(1)[100, :100, 0]) == pytest.approx((49.5, streak_px / math.sqrt(12)), abs=0.4)


def test_a_jump_leaves_no_streak(shoot):
    shot = shoot(CARD).put("Card", t=0.9).put("Card", t=1).put("Card", Pose((0.3, 0, 0)), 1.0005).filmed_with(BLURRED)
    assert edge_of(shot.picture(1)[100, :100, 0]) == pytest.approx((49.5, 0), abs=0.1)


def test_a_morphing_mesh_is_blurred_only_where_it_moves(shoot, tmp_path):
    gltf, material = Gltf(), {"doubleSided": True, "extensions": {"KHR_materials_unlit": {}}}
    node = gltf.square(material, targets=[{"POSITION": gltf.accessor([(0, 1, 0), (0, 0, 0)] * 2)}])
    gltf.clip("Grow", node, "weights", [0, 0.2], [-0.5, 0.5])
    gltf.write(tmp_path / "Card.gltf")
    column = shoot(CARD).put("Card").filmed_with(BLURRED).picture(0.1)[:, 100, 0]
    assert edge_of(column[:100]) == pytest.approx((49.5, 10 / math.sqrt(12)), abs=0.4)
    assert edge_of(column[:99:-1]) == pytest.approx((49.5, 0), abs=0.45)


def test_a_rolling_shutter_shears_the_content_but_not_the_person_before_it(shoot):
    shot = shoot(CARD).put("Card").filmed_with(ROLLING, velocity=(6, 0, 0))
    person = Cutout(Rectangle(120, 0, 200, 200), np.full((200, 80), 255, np.uint8), (0, 0, 1))
    shot.matte.cutouts = lambda *_: [person]
    picture = shot.picture()[..., 0]
    for row in (55, 100, 145):
        late_s = 0.03 * (row - 99.5) / 200  # by then the camera has moved to the right
        assert edge_of(picture[row, :100])[0] == pytest.approx(49.5 - 600 * late_s, abs=0.25)
        assert picture[row, 119:121].tolist() == [255, 0]


def test_a_shadow_is_sheared_with_the_floor(shoot):
    scene = (
        "[light]\ndirection = [-1, 1, 0]\n[object.Ball]\nmodel = 'sphere'\nscale = 0.2\nunlit = true\ncolor = '#f00'"
    )

    def middle_of_shadow(speed):
        shot = shoot(scene, camera=Pose((0, 2, 0), from_degrees(x=-90))).put("Ball", Pose((-0.4, 0.5, 0.6)))
        darkness = 255 - shot.filmed_with(ROLLING, velocity=(speed, 0, 0)).picture(background=255)[..., 0]
        return np.average(np.arange(200), weights=darkness.sum(axis=0))

    assert middle_of_shadow(6) - middle_of_shadow(0) == pytest.approx(-600 * 0.03 * 60 / 200, abs=0.5)


def test_softness_widens_edges_but_not_where_the_picture_cuts_the_content_off(shoot):
    picture = shoot(CARD).put("Card", Pose((0, 0.8, 0))).filmed_with(CameraLook(softness_px=2)).picture()[..., 0]
    assert edge_of(picture[30, :100]) == pytest.approx((49.5, 2), abs=0.15)
    assert picture[0, 100] == 255


def test_grain_is_only_on_the_content_and_changes_with_each_frame(shoot):
    look = CameraLook(grain=Grain(luma=Noise(5.0, 1.0)))
    shot = shoot(CARD + "color = '#888'").put("Card").filmed_with(look)
    first, second = (shot.picture(t, background=40).astype(float) for t in (0, 0.1))
    noise, later = (picture[50:150, 50:150, 1] - 0x88 for picture in (first, second))
    assert (noise.mean(), noise.std()) == pytest.approx((0, 5), abs=0.4)
    assert np.corrcoef(noise[:, 1:].flat, noise[:, :-1].flat)[0, 1] == pytest.approx(math.exp(-1 / 4), abs=0.05)
    assert abs(np.corrcoef(noise.flat, later.flat)[0, 1]) < 0.1
    assert (first[:, :49] == 40).all()
