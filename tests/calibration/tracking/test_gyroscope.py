"""A phone's gyroscope gives the camera's delay and a prior for its turns, and nonsense from it changes nothing."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nreal_observer.bridge.studio.camera_profile import CameraProfile
from nreal_observer.calibration.markers.board import default_anchor
from nreal_observer.calibration.tracking.online.tracker import Tracker
from support.gyroscope import browser_samples, with_samples
from support.room import SyntheticClip, laid_anchor, path, room
from support.trials import errors_px, true_lens

PLACE = (0.2, 1.2, 1.7)
AIMS = {
    0: (0, 0.3),
    0.5: (0.5, 0.4),
    0.8: (-0.3, 0.1),
    1.4: (0.4, 0.5),
    1.7: (-0.4, 0.3),
    2.2: (0, 0.3),
    2.5: (0.7, 0.3),
}
CLIP = SyntheticClip(
    [*room(), *laid_anchor()], path(*((t, PLACE, (x, y, 0)) for t, (x, y) in AIMS.items())), 2.5, (480, 272)
)
TIMES = np.arange(-0.1, 2.7, 0.01)
SAMPLES = browser_samples(TIMES, Rotation.from_matrix([CLIP.path(t)[0].T @ np.diag([1, -1, -1]) for t in TIMES]))


@pytest.fixture(scope="module")
def frames(filmed):
    return list(filmed(CLIP))


def track(frames, samples, given_delay_ns=None, is_recording=False):
    tracker, locations = Tracker(default_anchor(), true_lens(CLIP), print), []
    profile = CameraProfile(tracker, true_lens(CLIP), given_delay_ns, print, print, lambda write: write())
    for t_ns, rgb, sensors in with_samples(frames, samples, 0.08):
        profile.recall_delay("Back (phone 1a)")
        profile.before_tracking("Back (phone 1a)", CLIP.size)
        locations.append(tracker.track(rgb, t_ns, sensors))
        profile.after_tracking(t_ns, is_recording=is_recording)
    return profile, locations


def test_the_delay_is_found_and_content_follows_a_turn_that_the_picture_does_not_show(frames):
    blind = [*frames[:-7], *((t_ns, np.full_like(rgb, 128)) for t_ns, rgb in frames[-7:])]
    profile, locations = track(blind, SAMPLES)
    assert profile.delay_ns / 1e6 == pytest.approx(80, abs=10)
    assert errors_px(CLIP, locations)[-7:].max() < errors_px(CLIP, track(blind, [])[1])[-7:].max() / 3

    profile.recall_delay("Back (phone 2b)")
    profile.before_tracking("Back (phone 2b)", CLIP.size)
    profile.after_tracking(3 * 10**9)
    assert profile.delay_ns == 0


def test_a_given_delay_is_kept_and_so_is_that_of_a_running_recording(frames):
    profile, _ = track(frames[:55], SAMPLES, is_recording=True)
    assert (profile.delay_ns, profile.waiting_delay_ns / 1e6) == (0, pytest.approx(80, abs=10))
    assert track(frames[:55], SAMPLES, given_delay_ns=30_000_000)[0].delay_ns == 30_000_000


def test_nonsense_changes_nothing(frames):
    _, plain = track(frames[:55], [])
    for spoil in (lambda x, y, z: (y, z, x), lambda x, y, z: (-x, -y, -z), lambda x, y, z: (3 * x, 3 * y, 3 * z)):
        samples = [one._replace(angular_velocity=spoil(*one.angular_velocity)) for one in SAMPLES]
        profile, locations = track(frames[:55], samples)
        assert (profile.delay_ns, locations) == (0, plain)
