"""What the tracker does when the picture goes blank, the lens or the size changes, or the anchor is moved."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from nreal_observer.calibration.markers.board import default_anchor
from nreal_observer.calibration.markers.pnp import Located, NotLocated
from nreal_observer.calibration.tracking.offline.solve import track_offline
from nreal_observer.calibration.tracking.online.tracker import Tracker
from support import trials
from support.room import SyntheticClip, laid_anchor, path, room
from support.trials import errors_px, run_tracker, true_lens

CLIP = trials.orbit(seconds=3, size=(640, 360))
BLANK = np.full((360, 640, 3), 128, np.uint8)


@pytest.fixture(scope="module")
def frames(filmed):
    return list(filmed(CLIP))


def blanked(frames, *gaps):
    return [(t_ns, BLANK if any(index in gap for gap in gaps) else rgb) for index, (t_ns, rgb) in enumerate(frames)]


def test_content_fades_when_the_picture_goes_blank_and_the_offline_solve_bridges_only_a_short_loss(frames):
    run = run_tracker(blanked(frames[:70], range(15, 19), range(35, 55)), true_lens(CLIP))
    fading = run.live[35:42]
    assert {one.basis for one in fading} == {"fading"}
    assert np.all(np.diff([1, *(one.opacity for one in fading)]) < 0)
    assert fading[0].anchor_from_camera != fading[-1].anchor_from_camera
    assert all("no marker is in view" in one.reason for one in run.live[43:55])
    assert 0 < run.live[55].opacity < run.live[62].opacity == 1

    clip = replace(CLIP, seconds=70 / 30)
    assert [(one.basis, one.opacity) for one in run.offline[15:19]] == [("fading", 1)] * 4
    assert errors_px(clip, run.offline)[15:19].max() < 4
    assert all(isinstance(one, NotLocated) for one in run.offline[35:55])
    assert run.offline[34].opacity < 0.2


def test_a_change_of_crop_is_noticed_and_the_lens_is_solved_again(frames):
    closer = np.array([[1.2, 0, -0.2 * 319.5], [0, 1.2, -0.2 * 179.5]])
    cropped = [(t_ns, cv2.warpAffine(rgb, closer, (640, 360))) for t_ns, rgb in frames[40:]]
    run = run_tracker(frames[:40] + cropped, true_lens(CLIP))
    assert ["zoom or crop has changed" in note for note in run.notes] == [True]
    for locations in (run.live, run.offline):
        assert locations[39].lens.fx == true_lens(CLIP).fx
        assert locations[-1].lens.fx == pytest.approx(1.2 * true_lens(CLIP).fx, rel=0.02)


def test_another_cameras_lens_is_replaced_from_the_first_frame(frames):
    right = true_lens(CLIP)
    run = run_tracker(frames, replace(right, fx=1.2 * right.fx, fy=1.2 * right.fy))
    assert ["do not fit the lens" in note for note in run.notes] == [True]
    assert run.offline[0].lens.fx == pytest.approx(right.fx, rel=0.02)
    assert errors_px(CLIP, run.offline).max() < 4


def test_the_offline_solve_handles_a_change_of_size_in_one_pass_and_is_deterministic(frames):
    mixed = frames[:12] + [(t_ns, cv2.resize(rgb, (960, 540))) for t_ns, rgb in frames[12:24]]
    first, second = (track_offline(Tracker(default_anchor(), true_lens(CLIP), print), iter(mixed)) for _ in range(2))
    assert list(first) == list(second)
    assert [one.lens.width for one in first] == [640] * 12 + [960] * 12
    for t, one in zip(CLIP.times, first, strict=False):
        assert np.linalg.norm(one.anchor_from_camera.position - CLIP.path(t)[1]) < 0.03
    assert len(track_offline(Tracker(default_anchor(), None, print), [])) == 0


def test_a_lens_can_be_given_and_taken_away_between_pictures(frames):
    tracker = Tracker(default_anchor(), None, print)
    assert tracker.marker_map() is None
    tracker.track(frames[0][1], frames[0][0])
    tracker.use_lens(true_lens(CLIP))
    assert tracker.track(frames[1][1], frames[1][0]).lens.fx == true_lens(CLIP).fx
    tracker.use_lens(None)
    assert tracker.track(frames[2][1], frames[2][0]).lens.fx != true_lens(CLIP).fx
    assert tracker.learned_lens is None


@pytest.mark.parametrize("size", [(1, 1), (7, 300), (33, 17), (451, 801)])
def test_noise_of_any_size_is_not_located(size):
    tracker, random = Tracker(default_anchor(), None, print), np.random.default_rng(0)
    for t_ns in (0, 0, 5, -(10**10)):
        assert isinstance(tracker.track(random.integers(256, size=(*size, 3), dtype=np.uint8), t_ns), NotLocated)


def test_on_a_tripod_content_stays_while_the_anchor_is_carried_and_follows_once_it_is_put_down(filmed):
    anchor = laid_anchor(shift=lambda t: (float(np.interp(t, [1, 1.5], [0, 0.3])), 0, 0))
    clip = SyntheticClip([*room(), *anchor], path((0, (0.3, 1.1, 1.4), (0, 0.2, 0)), tremor=0), 4.5, size=(640, 360))
    run = run_tracker(filmed(clip), true_lens(clip))
    assert all(isinstance(one, Located) for one in run.live)
    assert run.live[75].anchor_from_camera == run.live[29].anchor_from_camera
    assert run.live[-1].anchor_from_camera.position == pytest.approx((0, 1.1, 1.4), abs=0.02)
    assert ["anchor has been moved" in note for note in run.notes] == [True]
