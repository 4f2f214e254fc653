"""The matte's other methods: the chroma key and the body shape."""

from dataclasses import replace

import numpy as np
import pytest

from nreal_observer.bridge.scene.matte_style import MatteStyle, read_matte
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.pose import Pose
from support.wearer import MatteHarness, Person, Room

RED = Person(0.3, shirt=(220, 40, 40), trousers=(210, 50, 40))


@pytest.mark.parametrize(("screen", "color"), [((30, 170, 70), None), ((30, 70, 190), None), ((30, 170, 70), "#0f0")])
def test_a_screen_is_keyed_and_the_room_around_it_is_not(screen, color):
    harness = MatteHarness(MatteStyle("chroma", color))
    harness.room.empty[30:330, 180:520] = screen * np.linspace(1, 0.6, 340)[:, None]
    assert harness.show([RED]) > 0.93
    assert harness.show([RED], [], step=9) > 0.93
    assert harness.show([RED], []) > 0.93
    assert harness.cutouts[0].standing_at[::2] == pytest.approx((0.3, 0), abs=0.25)


class PersonInDarkGlasses(Person):
    def limbs(self):
        yield from super().limbs()
        yield (-0.1, 1.62), (0.1, 1.62), 0.025, (20, 20, 20)


def test_glasses_that_match_the_room_leave_no_gap_in_a_head():
    harness = MatteHarness(room=Room(plain=(20, 20, 20)))
    harness.wait(1)
    harness.show([PersonInDarkGlasses(0)])
    ((x, y),) = harness.room.project([(0, 1.62, 0)]).round().astype(int)
    assert harness.alpha[y - 5 : y + 5, x].min() > 127


def test_the_body_shape_is_used_when_no_screen_is_in_view():
    harness = MatteHarness(MatteStyle(color="#00b140"), Room(plain=(150, 150, 150)))
    assert 0.55 < harness.show([RED]) < 0.8
    assert "screen" in harness.matte.status.hint


def test_the_body_shape_lies_on_the_person_through_a_strong_lens():
    harness = MatteHarness(MatteStyle("body"))
    harness.show([RED])
    assert np.mean(harness.labels[harness.alpha > 127] > 0) > 0.8
    assert np.count_nonzero((harness.alpha > 20) & (harness.alpha < 235)) > 500  # its edge is soft
    located = harness.room.located
    barrel = replace(located, lens=replace(located.lens, distortion=(-0.3, 0, 0, 0, 0)))
    harness.wait(0.5, heads=[Person(6).head], located=barrel)  # out of shot, where the polynomial folds back in
    assert not harness.cutouts


@pytest.mark.parametrize("place", [(0, 0.03, 0), (1, 0.3, 0), (0, 1.6, 5), (0, 1.5, 3.5)])
def test_glasses_that_are_laid_down_or_not_before_the_camera_have_no_body(place):
    harness = MatteHarness(MatteStyle("body"))
    harness.show(heads=[Pose(place)])
    assert not harness.cutouts


def test_switching_the_matte_off_and_on_keeps_the_clean_plate(harness):
    harness.wait(1)
    harness.matte.restyle(MatteStyle("off"))
    assert (harness.show([RED]), harness.matte.status.method) == (0, "off")
    harness.matte.restyle(MatteStyle())
    assert harness.show([RED]) > 0.9


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ({"method": "green"}, "'method' should be"),
        ({"color": "#888"}, "too grey"),
        ({"smoothing": -1}, "seconds"),
    ],
)
def test_a_wrong_matte_table_gives_an_error_that_names_the_fault(table, complaint):
    with pytest.raises(UserError, match=complaint):
        read_matte(table)


@pytest.mark.parametrize("name", ["owner/name", "models/gone.onnx"])
def test_a_scene_that_names_an_onnx_model_opens_and_says_what_is_used(name):
    harness = MatteHarness(read_matte({"method": "model", "model": name}))
    harness.wait(1)
    assert harness.show([RED]) > 0.9
    (warning,) = harness.warnings
    assert name in warning and "in its place" in warning
