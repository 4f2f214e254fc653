from dataclasses import replace

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.matte.plate_file import write_plate
from nreal_observer.bridge.matte.style import MatteStyle
from nreal_observer.bridge.render.layer import Rectangle
from nreal_observer.calibration.pose import Pose, from_degrees
from support.wearer import FRAME_NS, Person, Room, Studio

GREYS = {"shirt": (75, 75, 75), "trousers": (100, 100, 100)}


def walk(frames, start=-0.8, **looks):
    return [Person(start + 0.04 * frame, -0.01 * frame, 0.3 + 0.03 * frame, **looks) for frame in range(frames)]


@pytest.mark.parametrize("heads", [None, []], ids=["by the head", "by the feet"])
@pytest.mark.parametrize(
    ("room", "looks"),
    [
        (Room(), {}),
        (Room((360, 640), position=(0.5, 1.1, 4.2), noise=7), {}),
        (Room(plain=(150, 150, 150), shadow=0.85), GREYS),
    ],
    ids=["cluttered", "upright and noisy", "grey on grey"],
)
def test_a_walker_is_cut_out_without_their_shadow(room, looks, heads):
    studio = Studio(room=room)
    studio.wait(1)
    for person in walk(9, -0.4, **looks):
        assert studio.show([person], heads) > 0.9
        (cutout,) = studio.cutouts
        assert cutout.standing_at[::2] == pytest.approx((person.x, person.z), abs=0.01 if heads is None else 0.25)
    assert (studio.wearers.status.method, studio.wearers.status.hint) == ("background", "")


@pytest.mark.parametrize("heads", [None, []], ids=["by the head", "by the feet"])
def test_the_room_is_learned_from_behind_someone_who_was_there_at_first(studio, heads):
    studio.wait(1, [Person(-1)], heads=heads)
    if heads is None:
        assert (studio.wearers.status.method, len(studio.cutouts)) == ("body", 1)
        assert "aside" in studio.wearers.status.hint
    for x in np.arange(-1, 0.8, 0.2):
        studio.show([Person(x)], heads, step=7)
    studio.wait(1, [Person(0.8)], heads=heads)
    assert min(studio.show([Person(x)], heads, step=3) for x in np.arange(0.8, -1.1, -0.15)) > 0.9


def test_a_wearer_who_stood_still_until_their_glasses_connected_gets_the_body_shape(studio):
    studio.wait(1, [Person(0)], heads=[])
    assert not studio.cutouts
    assert studio.show([Person(0)]) > 0.55


def test_a_head_that_is_reported_before_its_wearer_appears(studio):
    studio.wait(1, heads=[Person(0).head])
    studio.show([Person(0)], step=6)
    assert studio.show([Person(0)]) > 0.9


def test_a_simulated_head_stops_hiding_anything_once_it_moves(studio):
    studio.wait(1, heads=[Person(0).head])
    assert np.count_nonzero(studio.alpha) < 1.2 * np.count_nonzero(studio.room.shoot([Person(0)])[1])
    studio.wait(1.7, heads=[Person(0.15).head])
    assert not studio.cutouts


def test_changes_of_exposure_and_white_balance_hide_nothing_more(studio):
    studio.wait(1)
    for gain in (0.6, 1.35, (1.15, 1, 0.8), 1):
        studio.wait(0.3, gain=gain)
        assert not studio.cutouts
        assert min(studio.wait(0.5, [Person(0)], gain=gain)) > 0.9


def test_a_slow_drift_reaches_the_room_behind_a_wearer(studio):
    studio.wait(1)
    for gain in np.linspace(1, 0.7, 30):
        studio.show([Person(0)], gain=gain, step=7)
    assert studio.show([Person(0.35)], gain=0.7, step=7) > 0.9


@pytest.mark.parametrize("is_noticed", [True, False], ids=["tracked", "before tracking notices"])
@pytest.mark.parametrize("turn", [0.02, 0.5])
def test_a_moved_camera_hides_nothing_and_learns_again(studio, turn, is_noticed):
    studio.wait(1)
    old, studio.room = studio.room.located, Room(target=(turn, 0.85 + turn / 2, 0))
    for _ in range(18 if not is_noticed else 8):
        studio.show(located=None if is_noticed else old, step=7)
        assert not studio.cutouts
    assert studio.show([Person(0)]) > 0.9


def test_a_camera_in_the_hand_gets_the_body_shape(studio):
    for frame in range(8):
        studio.room = Room(target=(0.02 * frame, 0.85, 0))
        assert 0.55 < studio.show([Person(0)], step=4) < 0.8
    assert studio.wearers.status.method == "body"
    assert "tripod" in studio.wearers.status.hint


def test_a_jittering_pose_does_not_lose_the_room(studio):
    studio.wait(1)
    located = studio.room.located
    for frame, person in enumerate(walk(6)):
        wrong = located.anchor_from_camera @ Pose(rotation=from_degrees(y=(-1) ** frame))
        assert studio.show([person], [], located=replace(located, anchor_from_camera=wrong)) > 0.9


def test_a_lamp_and_a_moved_thing_are_not_people(studio):
    studio.wait(1)
    studio.room.empty[240:300, 100:160] = (20, 90, 200)
    studio.room.empty[:, 400:] = studio.room.empty[:, 400:] * np.linspace(1, 0.5, 240)[:, None]
    for _ in range(12):
        studio.show(step=7)
        assert not studio.cutouts
    assert studio.show([Person(-1.2)]) > 0.9  # in front of the thing, which is now part of the room


@pytest.mark.parametrize("wearing", [2, 1, 0])
def test_each_person_has_their_own_depth(studio, wearing):
    studio.wait(1)
    people = [Person(-0.3, 0.6, arm=0), Person(0.05 if wearing == 2 else 1.3, -1, arm=0, shirt=(40, 140, 60))]
    assert studio.show(people, [person.head for person in people[:wearing]]) > 0.9
    cutouts = sorted(studio.cutouts, key=lambda cutout: -cutout.standing_at[2])
    for label, (person, cutout) in enumerate(zip(people, cutouts, strict=True), 1):
        assert cutout.standing_at[2] == pytest.approx(person.z, abs=0.25)
        assert np.mean(studio.labels[cutout.area.slices][cutout.alpha > 127] == label) > 0.85


def test_one_bad_picture_leaves_no_gap_unless_smoothing_is_off():
    for smoothing, least, most in ((0.1, 0.9, 1), (0, 0, 0)):
        studio = Studio(MatteStyle(smoothing=smoothing))
        studio.wait(1)
        studio.show([Person(0)], [])
        outline = studio.alpha > 127
        studio.show()
        assert least <= np.mean(studio.alpha[outline] > 127) <= most
        studio.wait(0.5)
        assert not studio.cutouts


def test_smoothing_quietens_the_edge_of_someone_who_keeps_still():
    flickers = []
    for smoothing in (0, 0.1):
        studio = Studio(MatteStyle(smoothing=smoothing), Room(noise=4))
        studio.wait(1)
        alphas = [(studio.show([Person(0)]), studio.alpha.astype(int))[1] for _ in range(10)]
        flickers.append(np.abs(np.diff(alphas, axis=0)).sum())
    assert flickers[1] < 0.6 * flickers[0]


def test_only_what_is_wanted_is_cut_out_and_learning_goes_on_without_content(studio):
    for frame in range(15):
        rgb, _ = studio.room.shoot(frame=frame)
        assert studio.wearers.cutouts(rgb, frame * FRAME_NS, studio.room.located, [], 0, None) == []
    studio.frame, wanted = 15, Rectangle(300, 100, 900, 150)
    studio.show([Person(0)], [], wanted=wanted)
    assert studio.cutouts[0].area.within(wanted) == studio.cutouts[0].area
    assert np.mean((studio.alpha > 127)[wanted.slices] == (studio.labels > 0)[wanted.slices]) > 0.99


def test_learning_on_request_takes_the_room_as_it_is_then(studio):
    studio.wait(1)
    assert studio.show([Person(0)], []) > 0.9
    studio.wearers.learn_background()
    studio.wait(1, [Person(0)])
    assert not studio.cutouts


def test_a_saved_room_serves_from_the_first_picture_at_any_size(studio, tmp_path):
    assert studio.wearers.copy_background() is None
    studio.wait(1)
    write_plate(tmp_path, studio.wearers.copy_background())
    alphas = []
    for size in ((640, 360), (640, 360), (1280, 720)):
        again = Studio(room=Room(size))
        again.wearers.load(tmp_path)
        assert again.show([Person(0)], gain=0.9) > 0.88
        alphas.append(again.alpha)
    assert np.array_equal(*alphas[:2])


def test_a_room_that_was_saved_with_narrow_pixels_is_stretched_to_the_pictures(studio, tmp_path):
    studio.wait(1)
    write_plate(tmp_path, studio.wearers.copy_background().resized((416, 312)))
    again = Studio(room=Room((640, 360)))
    again.wearers.load(tmp_path, (640, 360))
    assert again.show([Person(0)]) > 0.88


@pytest.mark.parametrize("fault", ["cut short", "not a zip", "newer"])
def test_a_saved_room_that_cannot_be_read_is_warned_of(studio, tmp_path, fault):
    studio.wait(1)
    write_plate(tmp_path, studio.wearers.copy_background())
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:5000] if fault == "cut short" else b"text")
    if fault == "newer":
        np.savez(path, format_version=2)
    studio.wearers.load(tmp_path)
    (warning,) = studio.warnings
    assert path.name in warning
    assert ("newer" if fault == "newer" else "damaged") in warning


@pytest.mark.parametrize("has_head", [True, False])
@pytest.mark.parametrize("places", [np.linspace(-1, 1, 10), [0] * 8 + [1.3] * 2], ids=["walking", "mostly still"])
def test_a_preview_of_a_take_gives_the_room_though_it_is_never_empty(studio, places, has_head):
    people, room = [Person(x) for x in places], studio.room
    frames = (
        (room.shoot([person], frame, 1 - 0.02 * frame)[0], room.located, [person.head] * has_head)
        for frame, person in enumerate(people)
    )
    studio.wearers.preview(frames, 0)
    assert studio.show(people[:1], None if has_head else []) > 0.9


def test_a_patch_of_the_room_in_the_shirts_colour_leaves_no_hole(studio):
    person = Person(0, arm=1.2)
    (left, top), (right, bottom) = studio.room.project([(-0.4, 1.15, 0), (0.4, 1.05, 0)]).astype(int)
    studio.room.empty[top:bottom, left:right] = person.shirt
    studio.wait(1)
    studio.show([person])
    assert studio.alpha[top:bottom, 310:330].min() > 200


def test_a_real_room_gives_no_cutouts_where_nobody_is(shared, studio):
    capture = cv2.VideoCapture(str(shared / "data/footage/person/pose2sim_cam01.mp4"))
    for frame in range(24):
        below_their_feet = np.ascontiguousarray(capture.read()[1][1300:1908, :, ::-1])
        whole = Rectangle(0, 0, 1080, 608)
        assert studio.wearers.cutouts(below_their_feet, frame * FRAME_NS, studio.room.located, [], 0, whole) == []
    assert studio.wearers.status.method == "background"
