"""The tracker's accuracy on generated and real footage. `scripts/bench.py tracking` measures more."""

from dataclasses import replace

import numpy as np
import pytest

from nreal_observer.calibration.lens_files.reader import read_lens
from nreal_observer.calibration.markers.board_reader import read_anchor
from nreal_observer.calibration.markers.pnp import possible_poses
from nreal_observer.calibration.tracking.online import odometry, slam
from support import trials
from support.room import frames_in
from support.trials import drawn_at, errors_px, offsets_px, run_tracker, true_lens


def test_a_tripod_is_held_still_while_the_anchor_is_covered_or_removed_and_a_knock_is_corrected(filmed):
    clip = trials.tripod()
    run = run_tracker(filmed(clip), true_lens(clip))
    assert {one.basis for one in [*run.live[20:135], *run.live[165:]]} == {"tripod"}
    assert trials.jitter_px(offsets_px(clip, run.live)[:135]) < 0.1
    assert np.ptp(offsets_px(clip, run.live)[30:135], axis=0).max() < 1e-6
    assert np.ptp(offsets_px(clip, run.offline)[:135], axis=0).max() < 1e-6
    for locations in (run.live, run.offline):
        assert errors_px(clip, locations).max() < 3.5  # the sheets' own misplacement is 2 px; the knock is 20
        assert 0.5 < locations[100].expected_px / errors_px(clip, locations)[100] < 2
    assert run.notes == []


@pytest.mark.slow
def test_features_carry_the_pose_on_a_walk_away_from_the_anchor_and_back(filmed):
    clip = trials.walk_away(size=(640, 360))
    run = run_tracker(filmed(clip), true_lens(clip))
    assert {one.basis for one in run.live[100:245]} == {"features"}
    assert run.live[-1].markers == 4
    assert run.live[200].expected_cm > 2 * run.live[-1].expected_cm
    for locations in (run.live, run.offline):
        assert np.percentile(errors_px(clip, locations), 95) < 8 * 640 / 1280  # 8 px at 720p
        assert (
            np.abs(np.diff(offsets_px(clip, locations, (0, 0.3, 0))[258:], axis=0)).max() < 1.5
        )  # no jump, and no lag
    assert run.notes == []


@pytest.fixture(scope="module")
def bare(filmed):
    clip = replace(trials.lone_marker(contrast=0), seconds=2.2)
    return clip, list(filmed(clip))


def test_a_wrong_first_tilt_is_corrected_without_a_jump_and_the_offline_solve_never_shows_it(bare, monkeypatch):
    clip, frames = bare
    monkeypatch.setattr(odometry, "likeliest_pose", lambda marker, lens, noise: possible_poses([marker], lens)[-1][1])
    monkeypatch.setattr(slam, "AMBIGUITY_WAIT_NS", 0)
    run = run_tracker(frames[:30], true_lens(clip), trials.ONE_MARKER)
    live, offline = (trials.turn_errors(replace(clip, seconds=1), path) for path in (run.live, run.offline))
    assert np.degrees(live[0].magnitude()) > 20
    assert live[-1].magnitude() < live[0].magnitude() - np.radians(15)
    assert np.degrees((live[1:] * live[:-1].inv()).magnitude().max()) < 5
    assert len(offline) == 30
    assert np.degrees(offline.magnitude().max()) < 2


def test_one_marker_at_three_metres_in_a_bare_room_keeps_its_tilt(bare):
    clip, frames = bare
    run = run_tracker(frames, true_lens(clip), trials.ONE_MARKER)
    for locations in (run.live, run.offline):
        turns = trials.turn_errors(clip, locations)
        assert len(turns) >= 60
        assert np.degrees(turns.magnitude().max()) < 2


@pytest.mark.slow
def test_real_footage_is_mapped_and_tracked_with_its_markers_painted_out_for_three_seconds_in_every_five(shared):
    """The truth is where plain OpenCV finds the markers in the untouched frames.

    That checks content on the anchor only. The error above the anchor is larger, and the benchmark prints it.
    """
    folder = shared / "data/footage/handheld"
    anchor, lens = read_anchor(folder / "board.toml"), read_lens(str(folder / "intrinsic.yaml"))
    frames = painted = list(frames_in(folder / "movie.mp4"))
    starts = range(2, len(frames) // 10 - 2, 5)  # in seconds; the clip has 10 frames in each
    truths = {start: [] for start in starts}
    for start, truth in truths.items():
        painted = trials.hide_markers(painted, anchor.dictionary, start, detected=truth)
    run = run_tracker(painted, lens, anchor)

    assert [len(truth) for truth in truths.values()] == [30] * 4
    for start, truth in truths.items():
        hidden = slice(10 * start, 10 * start + 30)
        assert {one.basis for one in run.live[hidden]} == {"features"}
        for name, locations in (("live", run.live[hidden]), ("offline", run.offline[hidden])):
            offsets = [drawn_at(anchor.corners[0], one) - found[0] for one, found in zip(locations, truth, strict=True)]
            worst_px = np.linalg.norm(offsets, axis=2).max()
            print(f"hidden from {start} s, {name}: marker 0's corners are at worst {worst_px:.1f} px off")
            assert worst_px < 6

    mapped = run.tracker.marker_map()
    assert sorted(mapped.corners) == [0, 1, 2]
    detections = [trials.corners_by_opencv(rgb, anchor.dictionary) for _, rgb in frames[::20]]
    assert trials.map_error_px(detections, mapped, lens) < 1
    assert np.linalg.norm(mapped.corners[1][0] - mapped.corners[1][1]) == pytest.approx(0.07, rel=0.02)  # printed alike
