"""What the tracker does at a cut or a jump, and when frames are dropped."""

from dataclasses import replace

import numpy as np
import pytest

from nreal_observer.calibration.markers.pnp import NotLocated
from nreal_observer.calibration.tracking.frontend.marker_gate import MarkerGate
from support import trials
from support.room import SyntheticClip, clutter, laid_anchor, path, room
from support.trials import drawn_at, run_tracker, true_lens

CLIP = SyntheticClip(
    [*room(), *laid_anchor()],
    path((0, (-0.8, 1.2, 1.4), (0, 0.3, 0)), (1.5, (0.6, 1.2, 1.5), (0, 0.3, 0))),
    1.5,
    size=(640, 360),
    readout=0,
)
POINT = [(0, 0.4, 0)]


@pytest.fixture(scope="module")
def frames(filmed):
    return list(filmed(CLIP))


def errors_px(locations, indices):
    truths = [CLIP.project(POINT, CLIP.times[index]) for index in indices]
    return np.array([np.linalg.norm(drawn_at(POINT, one) - at) for one, at in zip(locations, truths, strict=True)])


@pytest.mark.parametrize("rate", [1, 30])
def test_each_picture_is_right_at_once_when_the_camera_jumps(frames, rate):
    order = np.random.default_rng(0).permutation(len(frames))[:12]
    run = run_tracker([(10**9 * count // rate, frames[index][1]) for count, index in enumerate(order)], true_lens(CLIP))
    for locations in (run.live, run.offline):
        assert errors_px(locations, order).max() < 3


def test_a_marker_of_the_last_picture_is_followed_however_many_frames_were_dropped():
    gate = MarkerGate()
    gate.accept({0, 1}, 0)
    assert gate.is_followed(1, 10**9)
    gate.accept({0}, 10**9)
    assert [gate.is_followed(marker, 2 * 10**9) for marker in (0, 1, 2)] == [True, False, False]


def test_content_fades_out_at_a_cut_to_another_scene(frames):
    elsewhere = np.dstack([clutter(7)[:360, :640]] * 3)
    run = run_tracker(frames[:8] + [(t_ns, elsewhere) for t_ns, _ in frames[8:19]], true_lens(CLIP))
    assert run.live[8].basis == "fading"
    assert all(isinstance(one, NotLocated) for one in [*run.live[16:], *run.offline[8:]])


def test_a_lens_that_is_being_solved_changes_in_few_steps(frames):
    run = run_tracker(frames[:30], None)
    assert len({one.lens for one in run.live}) <= 6
    assert run.live[-1].lens.fx == pytest.approx(true_lens(CLIP).fx, rel=0.02)


def test_an_anchor_that_returns_far_from_where_the_features_have_it_takes_over_without_a_jump(filmed):
    anchor = laid_anchor(shift=lambda t: (0, 0, 0) if t < 0.2 else None if t < 0.8 else (0.25, 0, 0))
    clip = replace(trials.orbit(seconds=1.8, size=(640, 360)), panels=[*room(), *anchor])
    run = run_tracker(filmed(clip), true_lens(clip))
    truths = [clip.project((0.25, 0.4, 0), t) for t in clip.times]
    live, offline = (
        np.array([np.linalg.norm(drawn_at(POINT, one) - at) for one, at in zip(locations, truths, strict=True)])
        for locations in (run.live, run.offline)
    )
    assert live[23] > 50
    assert np.abs(np.diff(live)).max() < 15
    assert max(live[-1], offline[33:].max()) < 2
