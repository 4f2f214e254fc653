"""The room map: landmarks are found again, a lost camera is relocalised, and a saved map needs no anchor."""

import tomllib
from dataclasses import replace

import msgpack
import numpy as np
import pytest

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.markers.board import default_anchor
from nreal_observer.calibration.markers.board_reader import read_anchor
from nreal_observer.calibration.markers.board_writer import write_board
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.calibration.room_map.keyframes import MAX_KEYFRAMES, RoomMap
from nreal_observer.calibration.tracking.online.tracker import Tracker
from support.room import SyntheticClip, laid_anchor, path, person, room
from support.trials import AIM, errors_px, run_tracker, true_lens
from support.turning import TurningClip

SIZE, PLACE, ASIDE = (640, 360), (0.3, 1.3, 1.9), (3.3, 0.8, 0)
PAN = SyntheticClip(
    [*room(), *laid_anchor()],
    path((0, (-0.3, 1.3, 1.9), AIM), (0.8, PLACE, AIM), (2, (0.7, 1.3, 1.9), ASIDE)),
    2,
    SIZE,
)
BLACK = np.zeros((360, 640, 3), np.uint8)


def live(frames, anchor=None, heads=()):
    tracker = Tracker(anchor or default_anchor(), true_lens(PAN), print)
    return tracker, [tracker.track(rgb, t_ns, (), heads) for t_ns, rgb in frames]


def later(frames, seconds):
    return [(t_ns + seconds * 10**9, rgb) for t_ns, rgb in frames]


def glimpse(panels, place, aim):
    return SyntheticClip(panels, path((0, place, aim), seed=5), 0.3, SIZE)


@pytest.fixture(scope="module")
def pan(filmed):
    return list(filmed(PAN))


@pytest.fixture(scope="module")
def saved(pan, tmp_path_factory):
    file = tmp_path_factory.mktemp("map") / "map.toml"
    write_board(file, live(pan)[0].marker_map())
    return file


def test_a_real_camera_that_turns_quickly_stays_in_place_after_the_anchor_has_gone(shared):
    clip = TurningClip(shared / "data/footage/turning")
    run = run_tracker(clip.frames, clip.reading, clip.anchor)
    errors = clip.errors_px(run.live)[clip.is_unanchored]
    assert np.median(errors) < 10
    assert np.percentile(errors, 95) < 25
    assert np.median(clip.errors_px(run.offline)[clip.is_unanchored]) < np.median(errors)
    for locations in (run.live, run.offline):
        assert 1 / 3 < clip.expected_over_true(locations) < 3


def test_a_camera_that_is_uncovered_elsewhere_is_back_within_half_a_second(pan, filmed):
    after = glimpse(room(), (0.45, 1.35, 1.8), (1.2, 0.6, 0))
    covered = [(2 * 10**9 + index * 10**8, BLACK) for index in range(20)]
    _, locations = live([*pan, *covered, *later(filmed(after), 4)])
    assert not isinstance(locations[-10], Located)
    assert errors_px(after, locations[-9:])[3:].max() < 4
    assert {one.markers for one in locations[-6:]} == {0}


def test_a_saved_map_locates_the_camera_with_no_anchor(saved, filmed):
    tomorrow = glimpse(room(), (0.1, 1.25, 2.0), (0.3, 0.45, 0))
    run = run_tracker(filmed(tomorrow), true_lens(PAN), read_anchor(saved))
    assert errors_px(tomorrow, run.live).max() < 3
    assert errors_px(tomorrow, run.offline).max() < 3


def test_another_room_of_the_same_kind_is_not_taken_for_the_saved_one(saved, filmed):
    _, locations = live(filmed(glimpse(room(seed=7), PLACE, AIM)), read_anchor(saved))
    assert not any(isinstance(one, Located) for one in locations)


def test_an_anchor_that_lies_elsewhere_today_wins_over_the_saved_map(saved, filmed):
    moved = [replace(one, shift=lambda t: (0.4, 0, 0)) for one in room()]
    today = replace(PAN, panels=[*moved, *laid_anchor()])
    assert errors_px(today, live(filmed(today), read_anchor(saved))[1]).max() < 4


def test_a_wearer_who_stands_still_is_left_out_of_the_map(filmed):
    clip = glimpse([*room(), *laid_anchor(), person([0, 1], [(1.0, -0.6)] * 2)], (0.3, 1.3, 2.4), AIM)
    (left, top), (right, bottom) = clip.project([(0.8, 1.3, -0.6), (1.2, 0.3, -0.6)], 0)
    frames, counts = list(filmed(clip)), []
    for heads in ((), [(1.0, 1.6, -0.6)]):
        keyframe = live(frames, heads=heads)[0].marker_map().room[0]
        x, y = keyframe.landmarks["pixel"].T * SIZE[0] / keyframe.picture.shape[1]
        counts.append(np.count_nonzero((left < x) & (x < right) & (top < y) & (y < bottom)))
    assert counts[0] >= 5
    assert counts[1] == 0


def test_a_full_map_drops_repeated_views_and_keeps_the_rare_one(saved):
    first, *_, last = read_anchor(saved).room
    full = RoomMap([last])
    for index in range(MAX_KEYFRAMES + 20):
        full.add(replace(first, pose=CameraPose.from_vector(first.pose.vector + 1e-4 * index)))
    assert len(full.keyframes) == MAX_KEYFRAMES
    assert last in full.keyframes


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[: len(data) // 2], "is damaged"),
        (lambda data: b"", "is damaged|is empty"),
        (lambda data: msgpack.packb({"format_version": 2}), "newer nreal-observer"),
        (lambda data: data.replace(b"\xff\xd8\xff", b"abc"), "is damaged"),
        (None, "map.room"),
    ],
)
def test_a_room_file_that_cannot_be_used_is_named(saved, write, spoil, message):
    name = tomllib.loads(saved.read_text())["room"]
    for beside in set(saved.parent.iterdir()) - {saved.with_name(name)}:
        write(beside.name, beside.read_bytes())
    if spoil:
        write(name, spoil(saved.with_name(name).read_bytes()))
    with pytest.raises(UserError, match=message):
        read_anchor(write(saved.name, saved.read_bytes()))
