"""Background subtraction: learning a clean plate, following changes, storing it, and building it from a take."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.matte.plate_file import write_plate
from nreal_observer.bridge.scene.matte_style import MatteStyle
from nreal_observer.calibration.geometry.pose import Pose, from_degrees
from support.wearer import FRAME_NS, MatteHarness, Person, Room

GREYS = {"shirt": (75, 75, 75), "trousers": (100, 100, 100)}


def walk(frames, start=-0.8, **clothes):
    return [Person(start + 0.04 * frame, -0.01 * frame, 0.3 + 0.03 * frame, **clothes) for frame in range(frames)]


@pytest.mark.parametrize("heads", [None, []], ids=["by the head", "by the feet"])
@pytest.mark.parametrize(
    ("room", "clothes"),
    [
        (Room(), {}),
        (Room((360, 640), position=(0.5, 1.1, 4.2), noise=7), {}),
        (Room(plain=(150, 150, 150), shadow=0.85), GREYS),
    ],
    ids=["cluttered", "upright and noisy", "grey on grey"],
)
def test_a_walker_is_cut_out_without_their_shadow(room, clothes, heads):
    harness = MatteHarness(room=room)
    harness.wait(1)
    for person in walk(9, -0.4, **clothes):
        assert harness.show([person], heads) > 0.9
        (cutout,) = harness.cutouts
        assert cutout.standing_at[::2] == pytest.approx((person.x, person.z), abs=0.01 if heads is None else 0.25)
    assert (harness.matte.status.method, harness.matte.status.hint) == ("background", "")


@pytest.mark.parametrize("heads", [None, []], ids=["by the head", "by the feet"])
def test_the_plate_is_completed_when_someone_who_was_there_at_first_moves(harness, heads):
    harness.wait(1, [Person(-1)], heads=heads)
    if heads is None:
        assert (harness.matte.status.method, len(harness.cutouts)) == ("body", 1)
        assert "aside" in harness.matte.status.hint
    for x in np.arange(-1, 0.8, 0.2):
        harness.show([Person(x)], heads, step=7)
    harness.wait(1, [Person(0.8)], heads=heads)
    assert min(harness.show([Person(x)], heads, step=3) for x in np.arange(0.8, -1.1, -0.15)) > 0.9


def test_a_wearer_who_stood_still_until_their_glasses_connected_gets_the_body_shape(harness):
    harness.wait(1, [Person(0)], heads=[])
    assert not harness.cutouts
    assert harness.show([Person(0)]) > 0.55


def test_a_wearer_who_appears_after_their_head_pose_is_cut_out(harness):
    harness.wait(1, heads=[Person(0).head])
    harness.show([Person(0)], step=6)
    assert harness.show([Person(0)]) > 0.9


def test_a_simulated_head_stops_hiding_anything_once_it_moves(harness):
    harness.wait(1, heads=[Person(0).head])
    assert np.count_nonzero(harness.alpha) < 1.2 * np.count_nonzero(harness.room.shoot([Person(0)])[1])
    harness.wait(1.7, heads=[Person(0.15).head])
    assert not harness.cutouts


def test_changes_of_exposure_and_white_balance_hide_nothing_more(harness):
    harness.wait(1)
    for gain in (0.6, 1.35, (1.15, 1, 0.8), 1):
        harness.wait(0.3, gain=gain)
        assert not harness.cutouts
        assert min(harness.wait(0.5, [Person(0)], gain=gain)) > 0.9


def test_a_slow_exposure_drift_also_updates_the_plate_behind_a_wearer(harness):
    harness.wait(1)
    for gain in np.linspace(1, 0.7, 30):
        harness.show([Person(0)], gain=gain, step=7)
    assert harness.show([Person(0.35)], gain=0.7, step=7) > 0.9


@pytest.mark.parametrize("is_noticed", [True, False], ids=["tracked", "before tracking notices"])
@pytest.mark.parametrize("turn", [0.02, 0.5])
def test_a_moved_camera_hides_nothing_and_learns_again(harness, turn, is_noticed):
    harness.wait(1)
    old, harness.room = harness.room.located, Room(target=(turn, 0.85 + turn / 2, 0))
    for _ in range(18 if not is_noticed else 8):
        harness.show(located=None if is_noticed else old, step=7)
        assert not harness.cutouts
    assert harness.show([Person(0)]) > 0.9


def test_a_handheld_camera_gets_the_body_shape(harness):
    for frame in range(8):
        harness.room = Room(target=(0.02 * frame, 0.85, 0))
        assert 0.55 < harness.show([Person(0)], step=4) < 0.8
    assert harness.matte.status.method == "body"
    assert "tripod" in harness.matte.status.hint


def test_a_jittering_pose_does_not_discard_the_plate(harness):
    harness.wait(1)
    located = harness.room.located
    for frame, person in enumerate(walk(6)):
        wrong = located.anchor_from_camera @ Pose(rotation=from_degrees(y=(-1) ** frame))
        assert harness.show([person], [], located=replace(located, anchor_from_camera=wrong)) > 0.9


def test_a_lamp_and_a_moved_thing_are_not_people(harness):
    harness.wait(1)
    harness.room.empty[240:300, 100:160] = (20, 90, 200)
    harness.room.empty[:, 400:] = harness.room.empty[:, 400:] * np.linspace(1, 0.5, 240)[:, None]
    for _ in range(12):
        harness.show(step=7)
        assert not harness.cutouts
    assert harness.show([Person(-1.2)]) > 0.9  # in front of the thing, which is now part of the room


@pytest.mark.parametrize("headsets", [2, 1, 0])
def test_each_person_has_their_own_depth(harness, headsets):
    harness.wait(1)
    people = [Person(-0.3, 0.6, arm=0), Person(0.05 if headsets == 2 else 1.3, -1, arm=0, shirt=(40, 140, 60))]
    assert harness.show(people, [person.head for person in people[:headsets]]) > 0.9
    cutouts = sorted(harness.cutouts, key=lambda cutout: -cutout.standing_at[2])
    for label, (person, cutout) in enumerate(zip(people, cutouts, strict=True), 1):
        assert cutout.standing_at[2] == pytest.approx(person.z, abs=0.25)
        assert np.mean(harness.labels[cutout.area.slices][cutout.alpha > 127] == label) > 0.85


def test_one_bad_picture_leaves_no_gap_unless_smoothing_is_off():
    for smoothing, least, most in ((0.1, 0.9, 1), (0, 0, 0)):
        harness = MatteHarness(MatteStyle(smoothing=smoothing))
        harness.wait(1)
        harness.show([Person(0)], [])
        outline = harness.alpha > 127
        harness.show()
        assert least <= np.mean(harness.alpha[outline] > 127) <= most
        harness.wait(0.5)
        assert not harness.cutouts


def test_smoothing_reduces_flicker_at_the_edge_of_someone_who_keeps_still():
    flickers = []
    for smoothing in (0, 0.1):
        harness = MatteHarness(MatteStyle(smoothing=smoothing), Room(noise=4))
        harness.wait(1)
        alphas = [(harness.show([Person(0)]), harness.alpha.astype(int))[1] for _ in range(10)]
        flickers.append(np.abs(np.diff(alphas, axis=0)).sum())
    assert flickers[1] < 0.6 * flickers[0]


def test_only_what_is_wanted_is_cut_out_and_learning_goes_on_without_content(harness):
    for frame in range(15):
        rgb, _ = harness.room.shoot(frame=frame)
        assert harness.matte.cutouts(rgb, frame * FRAME_NS, harness.room.located, [], 0, None) == []
    harness.frame, wanted = 15, Rectangle(300, 100, 900, 150)
    harness.show([Person(0)], [], wanted=wanted)
    assert harness.cutouts[0].area.within(wanted) == harness.cutouts[0].area
    assert np.mean((harness.alpha > 127)[wanted.slices] == (harness.labels > 0)[wanted.slices]) > 0.99


def test_learning_on_request_takes_the_room_as_it_is_then(harness):
    harness.wait(1)
    assert harness.show([Person(0)], []) > 0.9
    harness.matte.learn_background()
    harness.wait(1, [Person(0)])
    assert not harness.cutouts


def test_a_stored_plate_works_from_the_first_picture_at_any_size(harness, tmp_path):
    assert harness.matte.copy_background() is None
    harness.wait(1)
    write_plate(tmp_path, harness.matte.copy_background())
    alphas = []
    for size in ((640, 360), (640, 360), (1280, 720)):
        again = MatteHarness(room=Room(size))
        again.matte.load_plate(tmp_path)
        assert again.show([Person(0)], gain=0.9) > 0.88
        alphas.append(again.alpha)
    assert np.array_equal(*alphas[:2])


def test_a_plate_that_was_stored_with_narrow_pixels_is_stretched_to_the_pictures(harness, tmp_path):
    harness.wait(1)
    write_plate(tmp_path, harness.matte.copy_background().resized((416, 312)))
    again = MatteHarness(room=Room((640, 360)))
    again.matte.load_plate(tmp_path, (640, 360))
    assert again.show([Person(0)]) > 0.88


@pytest.mark.parametrize("fault", ["cut short", "not a zip", "later"])
def test_a_stored_plate_that_cannot_be_read_gives_a_warning(harness, tmp_path, fault):
    harness.wait(1)
    write_plate(tmp_path, harness.matte.copy_background())
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:5000] if fault == "cut short" else b"text")
    if fault == "later":
        np.savez(path, format_version=2)
    harness.matte.load_plate(tmp_path)
    (warning,) = harness.warnings
    assert path.name in warning
    assert ("later" if fault == "later" else "damaged") in warning


@pytest.mark.parametrize("has_head", [True, False])
@pytest.mark.parametrize("places", [np.linspace(-1, 1, 10), [0] * 8 + [1.3] * 2], ids=["walking", "mostly still"])
def test_a_plate_is_built_from_a_take_in_which_the_room_is_never_empty(harness, places, has_head):
    people, room = [Person(x) for x in places], harness.room
    frames = (
        (room.shoot([person], frame, 1 - 0.02 * frame)[0], room.located, [person.head] * has_head)
        for frame, person in enumerate(people)
    )
    harness.matte.learn_from_take(frames, 0)
    assert harness.show(people[:1], None if has_head else []) > 0.9


def test_a_patch_of_the_room_in_the_shirts_colour_leaves_no_hole(harness):
    person = Person(0, arm=1.2)
    (left, top), (right, bottom) = harness.room.project([(-0.4, 1.15, 0), (0.4, 1.05, 0)]).astype(int)
    harness.room.empty[top:bottom, left:right] = person.shirt
    harness.wait(1)
    harness.show([person])
    assert harness.alpha[top:bottom, 310:330].min() > 200


def test_a_real_room_gives_no_cutouts_where_nobody_is(shared, harness):
    capture = cv2.VideoCapture(str(shared / "data/footage/person/pose2sim_cam01.mp4"))
    for frame in range(24):
        below_their_feet = np.ascontiguousarray(capture.read()[1][1300:1908, :, ::-1])
        whole = Rectangle(0, 0, 1080, 608)
        assert harness.matte.cutouts(below_their_feet, frame * FRAME_NS, harness.room.located, [], 0, whole) == []
    assert harness.matte.status.method == "background"
