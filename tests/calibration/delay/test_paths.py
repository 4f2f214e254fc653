"""Finding the time offset between two cameras on one rig."""

import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.delay.paths import offset_between_paths
from nreal_observer.calibration.geometry.pose import Pose, from_degrees
from support.shaking import read_tum, rig_paths

OFFSET_NS = -187_654_000_000


def wandering(seed=0, turn=0.1, step=0.1):
    knots = np.arange(0, 200, 0.8)
    curve = CubicSpline(knots, np.random.default_rng(seed).normal(0, [turn] * 3 + [step] * 3, (len(knots), 6)))
    return lambda t: (Rotation.from_rotvec(curve(t)[:, :3]), curve(t)[:, 3:] + (0, 1.4, 2))


def swaying(t):
    return Rotation.from_rotvec(np.outer(np.sin(3 * t), (0, 0.2, 0))), np.outer(np.sin(3 * t), (0.2, 0, 0))


def orbiting(t):
    rotation = Rotation.from_rotvec(np.outer(t, (0, 0.2, 0)))
    return rotation, rotation.apply((0, 1.4, 2))


@pytest.mark.parametrize("motion", [wandering(), wandering(turn=0), wandering(step=0)], ids=["free", "slider", "pan"])
def test_a_short_clip_is_placed_in_a_long_one_despite_gaps_and_outliers(motion):
    a, b = rig_paths(motion, np.arange(0, 150, 1 / 30), np.arange(131.007, 146, 1 / 24), OFFSET_NS)
    del a[4100:4160], b[40:70]
    b[::50] = [(t_ns, pose @ Pose((0.5, 0, 0), from_degrees(x=40))) for t_ns, pose in b[::50]]
    offset_ns, confidence = offset_between_paths(a, b)
    assert offset_ns == pytest.approx(OFFSET_NS, abs=5e6)
    assert confidence > 0.7
    assert offset_between_paths(b, a)[0] == pytest.approx(-OFFSET_NS, abs=5e6)


@pytest.mark.parametrize("trace", ["fr1_xyz.tum", "questpro_user104_72hz.tum"])
def test_clips_of_real_motion_that_partly_overlap_are_matched(shared, trace):
    _, motion = read_tum(shared / "data/motion" / trace)
    a, b = rig_paths(motion, np.arange(0, 18, 1 / 30), np.arange(11.01, 29, 1 / 60), OFFSET_NS)
    assert offset_between_paths(a, b)[0] == pytest.approx(OFFSET_NS, abs=5e6)


@pytest.mark.parametrize(
    ("motion", "noise", "complaint"),
    [
        (wandering(turn=0, step=0), 0, "too little"),
        (wandering(turn=0, step=0), 0.005, "no clear match"),
        (swaying, 0.002, "no clear match"),
        (orbiting, 0.002, "no clear match"),
    ],
)
def test_motion_that_fits_many_offsets_is_refused(motion, noise, complaint):
    with pytest.raises(UserError, match=complaint):
        offset_between_paths(*rig_paths(motion, np.arange(0, 30, 1 / 30), np.arange(9, 20, 1 / 30), 0, noise))


@pytest.mark.parametrize("seconds", [3, 12])
def test_clips_of_different_moments_are_refused(seconds):
    for seed in range(2):
        times = np.arange(0, 60, 1 / 30), np.arange(100, 100 + seconds, 1 / 30)
        with pytest.raises(UserError, match="no clear match"):
            offset_between_paths(*rig_paths(wandering(seed), *times, 0))


@pytest.mark.parametrize("count", [0, 1, 2, 40])
def test_a_clip_that_is_hardly_located_is_refused(count):
    a, b = rig_paths(wandering(), np.arange(0, 9, 1 / 30), np.arange(0, 9, 1 / 30), 0)
    with pytest.raises(UserError, match="too briefly"):
        offset_between_paths(a, b[:count])
