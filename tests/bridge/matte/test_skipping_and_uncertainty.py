"""The matte skips pictures that show nothing new, and hides little where its clean plate is uncertain."""

from contextlib import closing

import numpy as np
import pytest

from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.matte import foreground_matte
from nreal_observer.bridge.matte.plate_file import write_plate
from nreal_observer.bridge.scene.reader import read_scene
from nreal_observer.calibration.geometry.pose import Pose
from support.drawing import Shoot
from support.wearer import Person, Room


@pytest.fixture
def searches(monkeypatch):
    """A list that grows by one for each picture that is searched."""
    counted, shrink = [], foreground_matte.shrink
    monkeypatch.setattr(foreground_matte, "shrink", lambda rgb: counted.append(1) or shrink(rgb))
    return counted


def test_an_empty_room_is_seldom_searched_but_a_newcomer_is_found_at_once(harness, searches):
    harness.wait(1)
    searches.clear()
    for _ in range(8):
        harness.show()
    assert len(searches) == 2
    assert harness.show([Person(0, -1.5)], []) > 0.85


def test_a_moving_cameras_pictures_are_seldom_searched(harness, searches):
    for frame in range(14):
        if frame % 4 == 0:
            harness.room = Room(target=(0.02 * frame, 0.85, 0))
        harness.show()
    assert len(searches) == 2


@pytest.mark.parametrize(("quality", "searched"), [(Quality.LIVE, 6), (Quality.LOW, 3), (Quality.LOWEST, 2)])
def test_a_lower_quality_reuses_a_matte_for_longer(harness, searches, quality, searched):
    harness.wait(1)
    harness.matte.quality = quality
    searches.clear()
    assert min(harness.show([Person(0.005 * frame)]) for frame in range(6)) > 0.85
    assert len(searches) == searched


def test_a_simulated_head_hides_nothing_at_its_new_position(harness):
    harness.wait(0.7, heads=[Person(0).head])
    harness.show(heads=[Person(0.6).head], step=7)
    harness.show(heads=[Person(0.6).head])
    assert not harness.cutouts


def test_what_is_drawn_at_a_head_is_not_hidden_by_its_body_shape(write):
    for text in ("[head]\nglasses = true\ncone = true", '[object.head]\nmodel = "sphere"\nscale = 0.1'):
        drawn = []
        for method in ("auto", "off"):
            scene = read_scene(write("scene.toml", f'floor = -1.6\n[matte]\nmethod = "{method}"\n{text}'))
            with closing(Shoot(scene)) as shot:
                drawn.append(shot.put("head", Pose()).picture(background=128))  # it faces away
        assert (drawn[1] != 128).any()
        assert np.array_equal(*drawn)


def test_a_take_repairs_a_plate_that_was_learned_with_someone_in_it(harness, tmp_path):
    harness.wait(1, [Person(0)], heads=[])
    write_plate(tmp_path, harness.matte.copy_background())
    harness.matte.load_plate(tmp_path)
    places = [0, 0.1, 0.2, 0.3, 0.25, 0.15, -0.1, -0.2, -0.3, -0.35, -0.4, 0.4, 0.35, 0.45, -0.45]
    room = harness.room
    harness.matte.learn_from_take(
        ((room.shoot([Person(x)], at)[0], room.located, []) for at, x in enumerate(places)), 0
    )
    assert min(harness.show([Person(x)], [], step=7) for x in (0, 0.2, -0.3)) > 0.7


@pytest.mark.parametrize("has_head", [True, False])
@pytest.mark.parametrize("is_saved", [True, False], ids=["saved", "in the first picture"])
def test_a_plate_of_the_empty_room_stays_trusted_behind_someone_who_keeps_to_one_spot(
    harness, tmp_path, is_saved, has_head
):
    room, people_by_frame = harness.room, [[]] * (not is_saved) + [[Person(0.01 * (at % 3))] for at in range(10)]
    if is_saved:
        harness.wait(1)
        write_plate(tmp_path, harness.matte.copy_background())
        harness.matte.load_plate(tmp_path)
    heads = [[person.head for person in people if has_head] for people in people_by_frame]
    harness.matte.learn_from_take(
        ((room.shoot(people, at)[0], room.located, heads[at]) for at, people in enumerate(people_by_frame)), 0
    )
    assert harness.show(people_by_frame[-1], heads[-1]) > 0.9
