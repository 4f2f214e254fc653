"""Where there is little to go on, little is hidden; and pictures that tell nothing new cost little."""

from contextlib import closing

import numpy as np
import pytest

from nreal_observer.bridge.matte import wearers
from nreal_observer.bridge.matte.plate_file import write_plate
from nreal_observer.bridge.render.quality import Quality
from nreal_observer.bridge.scene import read_scene
from nreal_observer.calibration.pose import Pose
from support.drawing import Shoot
from support.wearer import Person, Room


@pytest.fixture
def looks(monkeypatch):
    """Grows by one for each picture that is searched."""
    counted, shrink = [], wearers.shrink
    monkeypatch.setattr(wearers, "shrink", lambda rgb: counted.append(1) or shrink(rgb))
    return counted


def test_an_empty_room_is_searched_seldom_yet_a_newcomer_at_once(studio, looks):
    studio.wait(1)
    looks.clear()
    for _ in range(8):
        studio.show()
    assert len(looks) == 2
    assert studio.show([Person(0, -1.5)], []) > 0.85


def test_a_moving_camera_is_searched_seldom(studio, looks):
    for frame in range(14):
        if frame % 4 == 0:
            studio.room = Room(target=(0.02 * frame, 0.85, 0))
        studio.show()
    assert len(looks) == 2


@pytest.mark.parametrize(("quality", "searched"), [(Quality.LIVE, 6), (Quality.LOW, 3), (Quality.LOWEST, 2)])
def test_a_lower_quality_keeps_an_outline_for_longer(studio, looks, quality, searched):
    studio.wait(1)
    studio.wearers.quality = quality
    looks.clear()
    assert min(studio.show([Person(0.005 * frame)]) for frame in range(6)) > 0.85
    assert len(looks) == searched


def test_a_simulated_head_hides_nothing_where_it_has_come_to(studio):
    studio.wait(0.7, heads=[Person(0).head])
    studio.show(heads=[Person(0.6).head], step=7)
    studio.show(heads=[Person(0.6).head])
    assert not studio.cutouts


def test_what_is_drawn_at_a_head_is_not_hidden_by_its_body_shape(write):
    for text in ("[head]\nglasses = true\ncone = true", '[object.head]\nmodel = "sphere"\nscale = 0.1'):
        drawn = []
        for method in ("auto", "off"):
            scene = read_scene(write("scene.toml", f'floor = -1.6\n[matte]\nmethod = "{method}"\n{text}'))
            with closing(Shoot(scene)) as shot:
                drawn.append(shot.put("head", Pose()).picture(background=128))  # it faces away
        assert (drawn[1] != 128).any()
        assert np.array_equal(*drawn)


def test_a_take_mends_the_room_that_was_learned_with_someone_in_it(studio, tmp_path):
    studio.wait(1, [Person(0)], heads=[])
    write_plate(tmp_path, studio.wearers.copy_background())
    studio.wearers.load(tmp_path)
    places = [0, 0.1, 0.2, 0.3, 0.25, 0.15, -0.1, -0.2, -0.3, -0.35, -0.4, 0.4, 0.35, 0.45, -0.45]
    room = studio.room
    studio.wearers.preview(((room.shoot([Person(x)], at)[0], room.located, []) for at, x in enumerate(places)), 0)
    assert min(studio.show([Person(x)], [], step=7) for x in (0, 0.2, -0.3)) > 0.7


@pytest.mark.parametrize("has_head", [True, False])
@pytest.mark.parametrize("is_saved", [True, False], ids=["saved", "in the first picture"])
def test_an_empty_room_is_not_doubted_for_someone_who_then_keeps_to_one_spot(studio, tmp_path, is_saved, has_head):
    room, casts = studio.room, [[]] * (not is_saved) + [[Person(0.01 * (at % 3))] for at in range(10)]
    if is_saved:
        studio.wait(1)
        write_plate(tmp_path, studio.wearers.copy_background())
        studio.wearers.load(tmp_path)
    heads = [[person.head for person in cast if has_head] for cast in casts]
    studio.wearers.preview(((room.shoot(cast, at)[0], room.located, heads[at]) for at, cast in enumerate(casts)), 0)
    assert studio.show(casts[-1], heads[-1]) > 0.9
