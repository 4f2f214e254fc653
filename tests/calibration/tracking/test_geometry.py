"""The projection and its Jacobian against OpenCV, and the planar ambiguity of one marker."""

import cv2
import numpy as np
import pytest

from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.markers.detection import Correspondences
from nreal_observer.calibration.markers.pnp import possible_poses
from nreal_observer.calibration.tracking.frontend.planar_ambiguity import PlanarAmbiguity
from nreal_observer.calibration.tracking.map.projection import Intrinsics, project_points
from support.footage import BARREL, Camera, view_from
from support.trials import ONE_MARKER, THREE_METRES

POINTS = np.random.default_rng(0).uniform(-0.6, 0.6, (20, 3))


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("pinhole", BARREL),
        ("pinhole", (0.3, -0.1, 0.001, 0.001, 0.02, 0.5, -0.05, 0.01)),
        ("pinhole", (*BARREL, 0, 0, 0, 0.001, 0, -0.001, 0)),
        ("fisheye", (0.05, -0.02, 0.01, 0.003)),
    ],
)
def test_pixels_and_their_jacobian_agree_with_opencv(model, distortion):
    camera, (rvec, tvec) = Camera(distortion=distortion, fisheye=model == "fisheye"), view_from((0.5, 0.9, 1.5))
    view = CameraPose(cv2.Rodrigues(rvec)[0], np.array([0.5, 0.9, 1.5]))
    intrinsics = Intrinsics(Lens(1280, 720, 930, 925, 652, 349, model, distortion))
    image = project_points(intrinsics, view.axes, POINTS - view.centre, np.ones(20), np.zeros(6))
    assert image.pixels == pytest.approx(camera.project(POINTS, (rvec, tvec)), abs=1e-6)
    step = 1e-5 * np.array([1, -2, 3, 2, 1, -3])
    moved = view.moved(step)
    shift = camera.project(POINTS, (cv2.Rodrigues(moved.axes)[0], -moved.axes @ moved.centre)) - image.pixels
    assert image.pose_jacobian @ step == pytest.approx(shift, abs=0.01 * np.abs(shift).max())


def test_the_wrong_tilt_of_a_lone_marker_is_rejected_and_the_right_one_never_is():
    corners, lens, random = ONE_MARKER.corners[0], Lens(1280, 720, 930, 925, 652, 349), np.random.default_rng(0)
    exact = Camera().project(corners, view_from(THREE_METRES))
    options = [pose for _, pose in possible_poses([Correspondences(corners, exact)], lens)]
    right, wrong = options[0], options[-1]
    assert right.position == pytest.approx(THREE_METRES, abs=1e-3)
    noisy = [Correspondences(corners, exact + random.normal(0, 0.6, (4, 2))) for _ in range(100)]
    assert sum(possible_poses([one], lens)[0][1].position[2] < 0 for one in noisy) > 3  # single frames do flip
    following_right, following_wrong = PlanarAmbiguity(), PlanarAmbiguity()
    assert not any(following_right.update(one, lens, 0.6, right) for one in noisy)
    turned = next(filter(None, (following_wrong.update(one, lens, 0.6, wrong) for one in noisy[:25])))
    assert turned.position == pytest.approx(THREE_METRES, abs=0.5)
