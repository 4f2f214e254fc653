"""Estimates how far from its true place the content is drawn, by propagating the pose's covariance."""

import math

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.camera_pose import CameraPose, cross
from nreal_observer.calibration.tracking.map.projection import (
    CENTRE_X,
    CENTRE_Y,
    FOCAL,
    INTRINSIC_TERMS,
    K1,
    Intrinsics,
)

CONTENT = np.array([0.0, 1.0, 0.0])  # 1 m above the anchor
MIN_DISTANCE = 0.3  # metres
UNMODELLED_PX = 0.3


def _test_point(pose: CameraPose, content: Floats) -> Floats:
    """Returns `content` or, if that is out of view, a point as far away on the optical axis."""
    directions = content - pose.centre
    distance = math.hypot(*directions)
    if distance > MIN_DISTANCE and directions @ pose.axes[2] > 0.75 * distance:
        return content
    return np.asarray(pose.centre + max(min(distance, float(np.linalg.norm(pose.centre))), MIN_DISTANCE) * pose.axes[2])


def expected_error(
    intrinsics: Intrinsics, pose: CameraPose, covariance: Floats, content: Floats = CONTENT
) -> tuple[float, float]:
    """Returns the RMS error of the test point in pixels, and in centimetres across the line of sight.

    `covariance` is that of the pose, or that of the intrinsics followed by the pose.
    """
    lens = intrinsics.lens
    directions = _test_point(pose, content) - pose.centre
    right, down, depth = (pose.axes @ directions).tolist()
    x, y = right / depth, down / depth
    point_jacobian = np.array([[1, 0, -x], [0, 1, -y]]) @ pose.axes * (lens.fx / depth)  # ignores distortion
    jacobian = np.zeros((2, INTRINSIC_TERMS + 6))
    jacobian[:, FOCAL] = x * lens.fx, y * lens.fx
    jacobian[:, -6:-3], jacobian[:, -3:] = cross(point_jacobian, directions), -point_jacobian
    jacobian[:, K1] = jacobian[:, FOCAL] * (x * x + y * y)
    jacobian[0, CENTRE_X] = jacobian[1, CENTRE_Y] = 1
    jacobian = jacobian[:, -len(covariance) :]
    pixels = math.sqrt(abs((jacobian @ covariance * jacobian).sum()) + (UNMODELLED_PX * intrinsics.unit_px) ** 2)
    return pixels, 100 * pixels * depth / lens.fx
