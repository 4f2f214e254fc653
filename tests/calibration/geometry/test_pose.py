"""Poses against SciPy, and conversions of axes against values worked out by hand."""

import math

import cv2
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

from nreal_observer.calibration.geometry import pose as maths
from nreal_observer.calibration.geometry.axes import OBJECT_FROM_GLTF, camera_from_opencv, from_unity
from nreal_observer.calibration.geometry.pose import Pose

points = st.tuples(*[st.floats(-100, 100)] * 3)
rotations = st.tuples(*[st.floats(-1, 1)] * 4).filter(lambda q: math.hypot(*q) > 0.1).map(maths.normalised)
poses = st.builds(Pose, points, rotations)
fractions = st.floats(0, 1)


def near(expected):
    return pytest.approx(np.asarray(expected), abs=1e-7)


def assert_same_rotation(quaternion, expected):
    assert math.hypot(*quaternion) == near(1)
    assert Rotation.from_quat(quaternion).as_matrix() == near(expected.as_matrix())


@given(rotations, rotations, points)
def test_products_and_rotated_points_match_scipy(a, b, point):
    assert_same_rotation(maths.multiply(a, b), Rotation.from_quat(a) * Rotation.from_quat(b))
    assert maths.rotate(a, point) == near(Rotation.from_quat(a).apply(point))
    assert maths.angle_between(a, b) == near((Rotation.from_quat(a).inv() * Rotation.from_quat(b)).magnitude())


@given(points)
def test_rotation_vectors_and_degrees_match_scipy(numbers):
    assert_same_rotation(maths.from_rotation_vector(numbers), Rotation.from_rotvec(numbers))
    assert_same_rotation(maths.from_degrees(*numbers), Rotation.from_euler("xyz", numbers, degrees=True))


@given(rotations, rotations, fractions)
def test_slerp_matches_scipy_whichever_sign_the_quaternion_has(a, b, fraction):
    assume(abs(np.dot(a, b)) > 1e-6)  # half a turn has no shorter way
    expected = Slerp([0, 1], Rotation.from_quat([a, b]))(fraction)
    assert_same_rotation(maths.slerp(a, b, fraction), expected)
    assert_same_rotation(maths.slerp(a, tuple(-part for part in b), fraction), expected)


@given(poses, poses, points)
def test_poses_obey_the_laws_of_transforms(a, b, point):
    assert (a @ b).apply(point) == near(a.apply(b.apply(point)))
    assert a.inverse().apply(a.apply(point)) == near(point)
    assert np.array((a @ b).rows()) == near(np.array(a.rows()) @ np.array(b.rows()))
    assert (np.array(a.rows()) @ (*point, 1))[:3] == near(Rotation.from_quat(a.rotation).apply(point) + a.position)


@given(points, points)
def test_looking_at_points_minus_z_at_the_target_and_stays_level(position, target):
    pose = maths.looking_at(position, target)
    assert pose.apply((0, 0, -math.dist(position, target))) == near(target)
    assert maths.rotate(pose.rotation, (1, 0, 0))[1] == near(0)


@pytest.mark.parametrize(
    "numbers",
    [(0,) * 7, (math.nan, 0, 0, 0, 0, 0, 1), (0, 0, 0, 0, math.nan, 0, 1), (0, math.inf, 0, 0, 0, 0, 1), (1e30,) * 7],
)
def test_invalid_numbers_give_no_pose(numbers):
    assert maths.checked_pose(numbers) is None


def test_a_quaternion_of_the_wrong_length_is_normalised():
    assert maths.checked_pose((1, 2, 3, 0, 3, 0, 4)) == Pose((1, 2, 3), (0, 0.6, 0, 0.8))


def test_the_worked_example_of_a_headset_alignment():
    anchor_from_world = Pose((0.5, 0, 1), maths.from_degrees(y=90))
    assert (anchor_from_world @ from_unity(Pose((0, 0.2, 1)))).position == near((-0.5, 0.2, 1))


@pytest.mark.parametrize(
    ("unity_axis", "direction", "expected"),
    [
        ((0, 1, 0), (0, 0, -1), (1, 0, 0)),  # Unity's yaw of 90 turns forward to the right
        ((1, 0, 0), (0, 0, -1), (0, -1, 0)),  # its pitch of 90 looks down
        ((0, 0, 1), (1, 0, 0), (0, 1, 0)),  # its roll of 90 lifts the right side
    ],
)
def test_unity_rotations_keep_their_meaning(unity_axis, direction, expected):
    half = math.sqrt(0.5)
    assert from_unity(Pose(rotation=(*(half * part for part in unity_axis), half))).apply(direction) == near(expected)


def test_a_gltf_models_front_is_the_objects_forward():
    assert OBJECT_FROM_GLTF.apply((1, 2, 3)) == near((-1, 2, -3))


def test_a_camera_from_opencv_sees_what_opencv_projects():
    rvec, tvec = (0.4, -0.7, 0.2), (0.1, -0.2, 1.5)
    up_and_right = camera_from_opencv(rvec, tvec).apply((0.2, 0.1, -2))
    pixel, _ = cv2.projectPoints(np.array([up_and_right]), rvec, tvec, np.diag([100.0, 100, 1]), None)
    assert pixel.ravel() == near((10, -5))
