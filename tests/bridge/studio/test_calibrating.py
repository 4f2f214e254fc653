"""The live calibrations, and what is remembered of them, without the service."""

import os
from pathlib import Path
from unittest.mock import Mock

import pytest

from nreal_observer.bridge.studio import calibrating
from nreal_observer.bridge.studio.calibrating import DelayCalibration, LensCalibration
from nreal_observer.bridge.studio.camera_profile import CameraProfile
from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.lens import Lens, LensReading
from nreal_observer.calibration.markers.pnp import NotLocated
from nreal_observer.calibration.trajectory.history import Sample
from nreal_observer.devices.media.frames import CameraFrame
from support.footage import small_camera
from support.lens_photos import charuco, photos, stances
from support.service import wait_until
from support.shaking import Shoot, pose_of

VIEW, SIZE = "Back Camera (phone 0a) ×1", (640, 360)
CLOCK_BEHIND_NS = 55 * 10**9


class FakeTracker:
    learned_lens = reading = gyroscope_fit = None
    rejections = ()

    def use_lens(self, reading):
        self.reading, self.learned_lens = reading, None


def new_run(view=VIEW, size=SIZE, given=None, delay_ns=None):
    """Starts a camera's profile as a new run of the service would. Returns it, its tracker and its notices."""
    tracker, notices = FakeTracker(), []
    profile = CameraProfile(tracker, given, delay_ns, notices.append, notices.append, lambda write: write())
    profile.recall_delay(view)
    profile.before_tracking(view, size)
    return profile, tracker, notices


def final_status(calibration):
    return wait_until(lambda: (status := calibration.status()).state != "solving" and status)


@pytest.mark.parametrize(("delay", "is_aligned"), [(0.12, True), (-0.12, False)])
def test_the_delay_is_measured_used_and_remembered_and_the_alignment_checked(delay, is_aligned):
    shoot, world, (profile, _, _) = Shoot(delay=delay, seconds=12), WorldState(), new_run()
    biased = pose_of(shoot.WORLD_TURN, shoot.WORLD_ORIGIN + (0.03, 0, 0))  # noqa: RUF005
    for entry in (
        feed.SenderJoined(0, 1, "glasses", 10**8),
        feed.ClockFitted(0, 1, CLOCK_BEHIND_NS),
        feed.WorldAligned(0, 4, biased if is_aligned else None),
        feed.ObjectAdded(0, 1, 9, "Head"),
    ):
        world.apply(entry)
    calibration, heads = DelayCalibration(profile, world, None), sorted(shoot.heads(), key=lambda head: head[0])
    for rgb, t_ns, located in shoot.pictures():
        while heads and heads[0][0] < t_ns + 20 * 10**6:
            sampled_ns, pose = heads.pop(0)
            world.apply(feed.Sampled(t_ns, 1, sampled_ns - CLOCK_BEHIND_NS, [feed.Move(9, Sample(pose, 4))]))
        calibration.add(CameraFrame(rgb, t_ns), located)
        if calibration.status().state != "collecting":
            break
    assert ("is off by" if is_aligned else "now aligned") in final_status(calibration).text
    measured = calibration.alignment
    assert (measured.headset, measured.world) == ("glasses", 4)
    assert measured.error_cm == (pytest.approx(3, abs=0.6) if is_aligned else None)
    assert shoot.miss_cm(measured.anchor_from_world) < 1
    assert profile.delay_ns / 1e9 == pytest.approx(delay, abs=0.005)
    assert new_run("Back Camera (phone 0a) ×2")[0].delay_ns == profile.delay_ns
    assert new_run(delay_ns=0)[0].delay_ns == new_run("Front Camera (phone 0a)")[0].delay_ns == 0


def test_a_calibrated_lens_is_used_and_comes_back_for_that_view_alone():
    profile, tracker, _ = new_run()
    calibration, camera = LensCalibration(profile), small_camera()
    for second, rgb in enumerate(photos(camera, charuco(), stances(camera, 24))):
        calibration.add(CameraFrame(rgb, second * 10**9), NotLocated(""))
        if calibration.status().state != "collecting":
            break
    assert final_status(calibration).state == "done"
    assert (profile.lens_origin, tracker.reading.fx) == ("calibrated", pytest.approx(500, rel=0.01))
    assert new_run(size=(720, 1280))[1].reading.fx == pytest.approx(1000, rel=0.01)
    assert new_run("Back Camera (phone 0a) ×2")[1].reading is new_run(size=(640, 480))[1].reading is None


@pytest.mark.parametrize("error", [ZeroDivisionError(), UserError("The sheet was too far away.")])
def test_a_solver_that_fails_blames_a_fault_of_ours_on_us_and_logs_it(monkeypatch, caplog, error):
    session = Mock(**{"progress.return_value": Mock(coverage=[], views=0, is_enough=True), "fit.side_effect": error})
    monkeypatch.setattr(calibrating, "LensSession", lambda: session)
    status = final_status(LensCalibration(new_run()[0]))
    assert status.state == "failed"
    if isinstance(error, UserError):
        assert status.text == "The sheet was too far away."
    else:
        assert "a fault in nreal-observer (ZeroDivisionError)" in status.text
        assert "Traceback" in caplog.text


def test_a_change_of_zoom_is_warned_of_and_each_zoom_keeps_its_own_lens():
    given = LensReading.of(Lens.centred(*SIZE, 500), "lens.yml")
    profile, tracker, notices = new_run(given=given)
    profile.before_tracking("Back Camera (phone 0a) ×2", SIZE)
    assert (tracker.reading, profile.is_lens_known) == (None, False)
    assert "changed its lens or zoom" in notices[0]
    tracker.learned_lens = Lens.centred(*SIZE, 990)
    profile.after_tracking(0)
    profile.before_tracking(VIEW, SIZE)
    assert tracker.reading is given
    assert new_run("Back Camera (phone 0a) ×2")[1].reading.fx == 990


def test_a_damaged_file_of_delays_is_named_and_kept():
    path = Path(os.environ["NREAL_OBSERVER_HOME"], "delays.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{ precious")
    profile, _, notices = new_run()
    profile.set_delay(10**8, 1.0)
    assert "delays.json cannot be used" in notices[0]
    assert path.read_text() == "{ precious"
