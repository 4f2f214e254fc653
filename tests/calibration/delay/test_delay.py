"""Measuring a camera's delay and the alignment from a generated head shake."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.delay import session as session_module
from nreal_observer.calibration.delay.session import DelaySession
from nreal_observer.calibration.geometry.pose import Pose
from support.shaking import Shoot, generated, pose_of, recorded


@pytest.fixture(scope="module")
def shaken():
    shoot = Shoot(seconds=10)
    return shoot, shoot.session()


def test_a_late_camera_and_the_alignment_are_measured(shaken):
    shoot, session = shaken
    assert session.progress().is_enough
    fit = session.solve(None)
    assert fit.delay_ns / 1e6 == pytest.approx(120, abs=min(5, 3 * fit.delay_uncertainty_ms))
    assert shoot.miss_cm(fit.anchor_from_world) < min(1, 3 * fit.uncertainty_cm)
    assert (Rotation.from_quat(fit.anchor_from_world.rotation) * shoot.WORLD_TURN.inv()).magnitude() < np.radians(0.5)
    assert fit.alignment_error is None


@pytest.mark.parametrize("bias", [(0.03, 0, 0), (0, -0.03, 0), (0, 0, 0.03)])
def test_a_bias_is_reported_and_leaves_the_delay_alone(shaken, bias):
    shoot, session = shaken
    right = session.solve(shoot.anchor_from_world)
    wrong = session.solve(pose_of(shoot.WORLD_TURN, shoot.WORLD_ORIGIN + bias))
    assert not right.alignment_error.is_significant
    assert wrong.alignment_error.is_significant
    assert wrong.alignment_error.cm == pytest.approx(3, abs=0.5)
    assert wrong.alignment_error.px == pytest.approx(0.03 * 930 / np.linalg.norm(shoot.CAMERA), rel=0.2)
    assert wrong.delay_ns == right.delay_ns


def test_an_alignment_that_is_turned_about_the_head_is_reported(shaken):
    shoot, session = shaken
    turn, head = Rotation.from_euler("y", 3, degrees=True), shoot.head(np.arange(0, 10, 0.1))[1].mean(axis=0)
    turned = pose_of(turn * shoot.WORLD_TURN, head + turn.apply(shoot.WORLD_ORIGIN - head))
    error = session.solve(turned).alignment_error
    assert (error.degrees, error.is_significant) == (pytest.approx(3, abs=0.3), True)
    assert error.cm < 1


def test_an_apps_tilted_world_keeps_its_tilt_in_the_measured_alignment():
    shoot = Shoot(seconds=5)
    shoot.WORLD_TURN *= Rotation.from_euler("xz", [25, -10], degrees=True)
    fit = shoot.session().solve(pose_of(shoot.WORLD_TURN, shoot.WORLD_ORIGIN + np.array([0.03, 0, 0])))
    assert (Rotation.from_quat(fit.anchor_from_world.rotation) * shoot.WORLD_TURN.inv()).magnitude() < np.radians(1)
    assert shoot.miss_cm(fit.anchor_from_world) < 1
    assert fit.alignment_error.cm == pytest.approx(3, abs=1)


@pytest.mark.parametrize(
    "shoot",
    [
        Shoot(generated(seed=1), delay=-0.12, distance=2.2, seconds=4.5),  # small enough for its tilt to flip
        Shoot(generated(seed=2), delay=0.6, head_hz=30, printed=0.048, seconds=4.5),
        Shoot(generated(lean=0, seed=7), delay=0, seconds=4.5),
        Shoot(generated(seed=5), camera_jitter=0.005, seconds=4.5),
    ],
    ids=["early and far", "very late and misprinted", "no leaning", "trembling camera"],
)
def test_hard_recordings_give_the_delay_and_no_false_bias(shoot):
    fit = shoot.session().solve(shoot.anchor_from_world)
    assert fit.delay_ns / 1e9 == pytest.approx(shoot.delay, abs=0.005)
    assert shoot.miss_cm(fit.anchor_from_world) < 3 * fit.uncertainty_cm
    assert not fit.alignment_error.is_significant


def test_real_head_motion_with_a_gap_in_its_poses_gives_the_delay(shared):
    motion = recorded(shared / "data/motion/human_head_optitrack_120hz.tum", 40, 8)
    shoot = Shoot(motion, delay=-0.12, distance=0.9)
    heads = shoot.heads()
    fit = shoot.session(heads[:200] + heads[260:]).solve(None)
    assert fit.delay_ns / 1e6 == pytest.approx(-120, abs=5)
    assert shoot.miss_cm(fit.anchor_from_world) < 1


def test_shaking_alone_gives_the_delay_but_no_alignment():
    shoot = Shoot(generated(nod=0), seconds=5)
    session = shoot.session()
    assert "nod" in session.progress().hint
    assert 0.3 < session.progress().share <= 0.5
    fit = session.solve(shoot.anchor_from_world)
    assert fit.delay_ns / 1e6 == pytest.approx(120, abs=5)
    assert fit.anchor_from_world is fit.alignment_error is None


@pytest.mark.parametrize(
    ("shoot", "heads", "complaint"),
    [
        (Shoot(generated(nod=0, lean=0, wander=0), seconds=3), None, "regular"),
        (Shoot(generated(0, 0, 0), seconds=2), None, "too little"),
        (Shoot(seconds=4), Shoot(generated(seed=3), seconds=4), "did not move with"),
        (Shoot(seconds=2), Shoot(seconds=0.1), "too few head poses"),
        (Shoot(seconds=0.5), None, "hardly seen"),
    ],
)
def test_motion_that_cannot_determine_the_delay_is_refused(shoot, heads, complaint):
    session = shoot.session(heads and heads.heads())
    assert not session.progress().is_enough
    with pytest.raises(UserError, match=complaint):
        session.solve(None)


def test_hints_name_what_is_missing():
    session = DelaySession()
    rgb, t_ns, located = next(Shoot(distance=2.0).pictures())
    session.add_picture(rgb, t_ns, None)
    assert "anchor" in session.progress().hint
    session.add_picture(np.zeros_like(rgb), t_ns, located)
    assert "marker" in session.progress().hint
    session.add_picture(rgb, t_ns + 10**9, located)
    assert "no head pose" in session.progress().hint
    session.add_head(t_ns + 10**9, Pose())
    assert "closer" in session.progress().hint
    assert session.progress().share == 0


def test_a_long_session_keeps_only_its_end(monkeypatch):
    monkeypatch.setattr(session_module, "MAX_SIGHTINGS", 90)
    monkeypatch.setattr(session_module, "MAX_HEADS", 220)
    fit = Shoot(seconds=5).session().solve(None)
    assert 80 < fit.pictures <= 90
    assert fit.delay_ns / 1e6 == pytest.approx(120, abs=5)
