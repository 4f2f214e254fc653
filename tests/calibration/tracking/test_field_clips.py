"""Cameras and anchors as people really use them. The last cameras are those that the clips were generated with."""

import math

import pytest
from scipy.spatial.transform import Rotation

from nreal_observer.calibration.lens_files.reader import read_lens
from nreal_observer.calibration.markers.pnp import Located
from support.room import frames_in
from support.trials import run_tracker


def track(shared, name, lens="lens.yaml"):
    field = shared / "data/field"
    return run_tracker(frames_in(field / name), lens and read_lens(str(field / lens)))


def test_a_mirrored_camera_is_tracked_and_named(shared):
    run = track(shared, "mirrored-webcam.mp4")
    assert all(one.is_mirrored and one.markers >= 4 and one.error_px < 0.6 for one in [*run.live, *run.offline])
    assert ["mirrors its picture" in note for note in run.notes] == [True]


def test_a_level_camera_before_a_wall_is_level_in_the_anchor_frame(shared):
    run = track(shared, "wall-anchor.mp4")
    for one in [*run.live, *run.offline]:
        assert Rotation.from_quat(one.anchor_from_camera.rotation).apply((0, 1, 0))[1] > 0.95
        assert one.anchor_from_camera.position[2] > 1


@pytest.mark.parametrize("lens", ["lens.yaml", None])
def test_an_anchor_on_a_tv_gets_no_content_offline_and_leaves_the_lens_alone(shared, lens):
    run, true_lens = track(shared, "anchor-on-tv.mp4", lens), read_lens(str(shared / "data/field/lens.yaml"))
    assert not any(isinstance(one, Located) for one in run.offline[:25])
    for last in (run.live[-1], run.offline[-1]):
        assert math.dist(last.anchor_from_camera.position, (0.169, 0.9, 1.05)) < (0.01 if lens else 0.05)
    assert all(one.fx == pytest.approx(true_lens.fx, rel=0.03) for one in run.lenses if one)
    assert [note for note in run.notes if "No lens is known" not in note] == [
        "The anchor that was followed so far is a picture of it, as on a screen. The real one is followed now."
    ]


def test_a_picture_that_fits_no_lens_is_named_and_gives_no_pose(shared):
    run = track(shared, "superview.mp4", None)
    assert all("SuperView" in one.reason for one in [*run.offline, run.live[-1]])
    assert not any("Marker" in note for note in run.notes)
