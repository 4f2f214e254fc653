"""Pictures that do not follow on from each other."""

from dataclasses import replace

import numpy as np
import pytest

from nreal_observer.calibration.tracking.jury import Jury
from nreal_observer.calibration.tracking.tracker import NotLocated
from support import trials
from support.room import Shoot, clutter, laid_anchor, path, room
from support.trials import Run, drawn_at, true_lens

SHOOT = Shoot(
    [*room(), *laid_anchor()],
    path((0, (-0.8, 1.2, 1.4), (0, 0.3, 0)), (1.5, (0.6, 1.2, 1.5), (0, 0.3, 0))),
    1.5,
    size=(640, 360),
    readout=0,
)
POINT = [(0, 0.4, 0)]


@pytest.fixture(scope="module")
def frames(filmed):
    return list(filmed(SHOOT))


def errors_px(locations, indices):
    truths = [SHOOT.project(POINT, SHOOT.times[index]) for index in indices]
    return np.array([np.linalg.norm(drawn_at(POINT, one) - at) for one, at in zip(locations, truths, strict=True)])


@pytest.mark.parametrize("rate", [1, 30])
def test_each_picture_is_right_at_once_when_the_camera_jumps(frames, rate):
    order = np.random.default_rng(0).permutation(len(frames))[:12]
    run = Run()([(10**9 * count // rate, frames[index][1]) for count, index in enumerate(order)], true_lens(SHOOT))
    for locations in (run.live, run.hindsight):
        assert errors_px(locations, order).max() < 3


def test_a_marker_of_the_last_picture_is_followed_however_many_frames_were_dropped():
    jury = Jury()
    jury.admit({0, 1}, 0)
    assert jury.is_followed(1, 10**9)
    jury.admit({0}, 10**9)
    assert [jury.is_followed(marker, 2 * 10**9) for marker in (0, 1, 2)] == [True, False, False]


def test_content_goes_at_a_cut_to_another_scene(frames):
    elsewhere = np.dstack([clutter(7)[:360, :640]] * 3)
    run = Run()(frames[:8] + [(t_ns, elsewhere) for t_ns, _ in frames[8:19]], true_lens(SHOOT))
    assert run.live[8].basis == "fading"
    assert all(isinstance(one, NotLocated) for one in [*run.live[16:], *run.hindsight[8:]])


def test_a_lens_that_is_being_solved_changes_in_few_steps(frames):
    run = Run()(frames[:30], None)
    assert len({one.lens for one in run.live}) <= 6
    assert run.live[-1].lens.fx == pytest.approx(true_lens(SHOOT).fx, rel=0.02)


def test_an_anchor_that_returns_far_from_where_the_features_have_it_takes_over_without_a_jump(filmed):
    anchor = laid_anchor(shift=lambda t: (0, 0, 0) if t < 0.2 else None if t < 0.8 else (0.25, 0, 0))
    shoot = replace(trials.orbit(seconds=1.8, size=(640, 360)), panels=[*room(), *anchor])
    run = Run()(filmed(shoot), true_lens(shoot))
    truths = [shoot.project((0.25, 0.4, 0), t) for t in shoot.times]
    live, later = (
        np.array([np.linalg.norm(drawn_at(POINT, one) - at) for one, at in zip(locations, truths, strict=True)])
        for locations in (run.live, run.hindsight)
    )
    assert live[23] > 50
    assert np.abs(np.diff(live)).max() < 15
    assert max(live[-1], later[33:].max()) < 2
