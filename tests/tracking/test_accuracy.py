"""Quick versions of what scripts/bench_tracking.py measures."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from nreal_observer.calibration.board_files import read_anchor
from nreal_observer.calibration.lens_files import read_lens
from nreal_observer.calibration.tracking import follower, odometry
from nreal_observer.calibration.tracking.solve import possible_poses
from support import trials
from support.room import frames_in
from support.trials import Run, errors_px, misses, true_lens


def test_a_tripod_is_held_still_through_a_passer_by_and_the_anchors_going_and_a_knock_is_corrected(filmed):
    shoot = trials.tripod()
    run = Run()(filmed(shoot), true_lens(shoot))
    assert {one.basis for one in [*run.live[20:135], *run.live[165:]]} == {"tripod"}
    assert trials.jitter_px(misses(shoot, run.live)[:135]) < 0.1
    assert np.ptp(misses(shoot, run.live)[30:135], axis=0).max() < 1e-6
    assert np.ptp(misses(shoot, run.hindsight)[:135], axis=0).max() < 1e-6
    for locations in (run.live, run.hindsight):
        assert errors_px(shoot, locations).max() < 3.5  # the sheets' own misplacement is 2 px; the knock is 20
        assert 0.5 < locations[100].expected_px / errors_px(shoot, locations)[100] < 2
    assert run.notes == []


def test_walking_away_from_the_anchor_and_back(filmed):
    shoot = trials.walk_away(size=(800, 448))
    run = Run()(filmed(shoot), true_lens(shoot))
    assert {one.basis for one in run.live[100:245]} == {"features"}
    assert run.live[-1].markers == 4
    assert run.live[200].expected_cm > 2 * run.live[-1].expected_cm
    for locations in (run.live, run.hindsight):
        assert np.percentile(errors_px(shoot, locations), 95) < 8 * 800 / 1280
        assert np.abs(np.diff(misses(shoot, locations, (0, 0.3, 0))[258:], axis=0)).max() < 1.5  # no jump, and no lag
    assert run.notes == []


@pytest.fixture(scope="module")
def bare(filmed):
    shoot = replace(trials.lone_marker(contrast=0), seconds=2.2)
    return shoot, list(filmed(shoot))


def test_a_wrong_first_tilt_is_put_right_without_a_jump_and_hindsight_never_shows_it(bare, monkeypatch):
    shoot, frames = bare
    monkeypatch.setattr(odometry, "likeliest", lambda marker, lens, noise: possible_poses([marker], lens)[-1][1])
    monkeypatch.setattr(follower, "WEIGHING_NS", 0)
    run = Run()(frames[:30], true_lens(shoot), trials.ONE_MARKER)
    live, later = (trials.turn_errors(replace(shoot, seconds=1), path) for path in (run.live, run.hindsight))
    assert np.degrees(live[0].magnitude()) > 20
    assert live[-1].magnitude() < live[0].magnitude() - np.radians(15)
    assert np.degrees((live[1:] * live[:-1].inv()).magnitude().max()) < 5
    assert len(later) == 30
    assert np.degrees(later.magnitude().max()) < 2


def test_one_marker_at_three_metres_in_a_bare_room_keeps_its_tilt(bare):
    shoot, frames = bare
    run = Run()(frames, true_lens(shoot), trials.ONE_MARKER)
    for locations in (run.live, run.hindsight):
        turns = trials.turn_errors(shoot, locations)
        assert len(turns) >= 60
        assert np.degrees(turns.magnitude().max()) < 2


def test_real_footage_is_mapped_and_tracked_with_its_markers_painted_out(shared):
    folder = shared / "data/footage/handheld"
    anchor, lens = read_anchor(folder / "board.toml"), read_lens(str(folder / "intrinsic.yaml"))
    frames = list(islice(frames_in(folder / "movie.mp4"), 85, 156))
    mapped = Run()(frames, lens, anchor).tracker.marker_map()
    assert sorted(mapped.corners) == [0, 1, 2]
    assert trials.map_error_px(frames, mapped, lens) < 1
    run = Run()(trials.hide_markers(frames, anchor.dictionary, start=12), lens, anchor)
    assert {one.basis for one in run.live[35:65]} == {"features"}
    for locations in (run.live, run.hindsight):
        apart = trials.apart_px(locations[35:65], trials.marker_path(frames[35:65], mapped, lens))
        assert np.percentile(apart, 95) < 6
    assert np.linalg.norm(mapped.corners[1][0] - mapped.corners[1][1]) == pytest.approx(0.07, rel=0.02)  # printed alike
