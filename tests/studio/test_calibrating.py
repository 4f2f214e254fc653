"""The live calibrations, and what is remembered of them, without the service."""

import pytest

from nreal_observer.bridge import feed
from nreal_observer.bridge.nudges import Nudge
from nreal_observer.bridge.orders import SetAlignment, SetNudges
from nreal_observer.bridge.reports import CameraStatus, MeasuredAlignment, StudioStatus
from nreal_observer.bridge.settings import Settings
from nreal_observer.bridge.studio.calibrating import DelayCalibration, LensCalibration
from nreal_observer.bridge.studio.camera_profile import CameraProfile
from nreal_observer.bridge.studio.stage import Stage
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.library import Library
from nreal_observer.calibration.history import Sample
from nreal_observer.calibration.lens import Lens, LensReading
from nreal_observer.calibration.pose import Pose
from nreal_observer.calibration.tracking.tracker import NotLocated
from nreal_observer.devices.cameras.camera import Picture
from support.footage import small_camera
from support.lens_photos import charuco, photos, stances
from support.service import wait_until
from support.shaking import Shoot, pose_of

VIEW, SIZE = "Back Camera (phone 0a) ×1", (640, 360)
CLOCK_BEHIND_NS = 55 * 10**9


class Tracker:
    learned_lens = reading = None

    def use_lens(self, reading):
        self.reading, self.learned_lens = reading, None


@pytest.fixture
def new_run(monkeypatch, tmp_path):
    monkeypatch.setenv("NREAL_OBSERVER_HOME", str(tmp_path))

    def new_run(view=VIEW, size=SIZE, given=None, delay_ns=None):
        tracker, said = Tracker(), []
        profile = CameraProfile(tracker, given, delay_ns, said.append, said.append)
        profile.recall_delay(view)
        profile.before_tracking(view, size)
        return profile, tracker, said

    return new_run


def settled(calibration):
    return wait_until(lambda: (status := calibration.status()).state != "solving" and status)


@pytest.mark.parametrize(("delay", "is_aligned"), [(0.12, True), (-0.12, False)])
def test_the_delay_is_measured_used_and_remembered_and_the_alignment_checked(new_run, delay, is_aligned):
    shoot, stage, (profile, _, _) = Shoot(delay=delay, seconds=12), Stage(), new_run()
    biased = pose_of(shoot.WORLD_TURN, shoot.WORLD_ORIGIN + (0.03, 0, 0))  # noqa: RUF005
    for entry in (
        feed.SenderJoined(0, 1, "glasses", 10**8),
        feed.ClockFitted(0, 1, CLOCK_BEHIND_NS),
        feed.WorldAligned(0, 4, biased if is_aligned else None),
        feed.ObjectAdded(0, 1, 9, "Head"),
    ):
        stage.apply(entry)
    calibration, heads = DelayCalibration(profile, stage, None), sorted(shoot.heads(), key=lambda head: head[0])
    for rgb, t_ns, located in shoot.pictures():
        while heads and heads[0][0] < t_ns + 20 * 10**6:
            sampled_ns, pose = heads.pop(0)
            stage.apply(feed.Sampled(t_ns, 1, sampled_ns - CLOCK_BEHIND_NS, [feed.Move(9, Sample(pose, 4))]))
        calibration.add(Picture(rgb, t_ns), located)
        if calibration.status().state != "collecting":
            break
    assert ("is off by" if is_aligned else "now aligned") in settled(calibration).text
    measured = calibration.alignment
    assert (measured.headset, measured.world) == ("glasses", 4)
    assert measured.error_cm == (pytest.approx(3, abs=0.6) if is_aligned else None)
    assert shoot.miss_cm(measured.anchor_from_world) < 1
    assert profile.delay_ns / 1e9 == pytest.approx(delay, abs=0.005)
    assert new_run("Back Camera (phone 0a) ×2")[0].delay_ns == profile.delay_ns
    assert new_run(delay_ns=0)[0].delay_ns == new_run("Front Camera (phone 0a)")[0].delay_ns == 0


def test_a_calibrated_lens_is_used_and_comes_back_for_that_view_alone(new_run):
    profile, tracker, _ = new_run()
    calibration, camera = LensCalibration(profile), small_camera()
    for second, rgb in enumerate(photos(camera, charuco(), stances(camera, 24))):
        calibration.add(Picture(rgb, second * 10**9), NotLocated(""))
        if calibration.status().state != "collecting":
            break
    assert settled(calibration).state == "done"
    assert (profile.lens_origin, tracker.reading.fx) == ("calibrated", pytest.approx(500, rel=0.01))
    assert new_run(size=(720, 1280))[1].reading.fx == pytest.approx(1000, rel=0.01)
    assert new_run("Back Camera (phone 0a) ×2")[1].reading is new_run(size=(640, 480))[1].reading is None


def test_a_change_of_zoom_is_warned_of_and_each_zoom_keeps_its_own_lens(new_run):
    given = LensReading.of(Lens.centred(*SIZE, 500), "lens.yml")
    profile, tracker, said = new_run(given=given)
    profile.before_tracking("Back Camera (phone 0a) ×2", SIZE)
    assert (tracker.reading, profile.is_lens_known) == (None, False)
    assert "changed its lens or zoom" in said[0]
    tracker.learned_lens = Lens.centred(*SIZE, 990)
    profile.after_tracking(0)
    profile.before_tracking(VIEW, SIZE)
    assert tracker.reading is given
    assert new_run("Back Camera (phone 0a) ×2")[1].reading.fx == 990


def test_a_damaged_file_of_delays_is_named_and_kept(new_run, tmp_path):
    (tmp_path / "delays.json").write_text("{ precious")
    profile, _, said = new_run()
    profile.set_delay(10**8, 1.0)
    assert "delays.json cannot be used" in said[0]
    assert (tmp_path / "delays.json").read_text() == "{ precious"


def test_a_measured_alignment_is_used_unasked_only_by_a_headset_that_had_none(tmp_path):
    settings = Settings("0", nudges={"glasses": Nudge(x=1)})
    control, sent, pose = Control(settings, Library(tmp_path), tmp_path / "nudges.json"), [], Pose((1, 2, 3))
    control.order = sent.append
    for error_cm, expected in ((3.0, []), (None, [SetNudges({}), SetAlignment(4, pose)])):
        camera = CameraStatus(alignment=MeasuredAlignment("glasses", 4, pose, error_cm))
        for _ in range(2):
            control.take(StudioStatus((camera,)))
        assert sent == expected
