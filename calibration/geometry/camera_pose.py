"""A camera's pose as NumPy arrays, in the form that the tracker's solvers use.

A step is six numbers in the anchor frame: a rotation vector, then a translation. A twist is a step per second.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.axes import OPENCV_FROM_CAMERA
from nreal_observer.calibration.geometry.pose import Pose, from_rotation_vector

_NEXT, _AFTER = np.array([1, 2, 0]), np.array([2, 0, 1])


def cross(a: Floats, b: Floats) -> Floats:
    """Returns the cross product along the last axis. `np.cross` takes several times as long, to check its arguments."""
    return a.take(_NEXT, -1) * b.take(_AFTER, -1) - a.take(_AFTER, -1) * b.take(_NEXT, -1)


def inverse(matrix: Floats) -> Floats:
    """Inverts a small matrix, in a fraction of NumPy's time. Returns zeros if the matrix is singular."""
    return np.asarray(cv2.invert(matrix)[1], dtype=np.float64)


def rotation_matrix(vector: Floats) -> Floats:
    return np.asarray(cv2.Rodrigues(vector)[0], dtype=np.float64)


def rotation_vector(matrix: Floats) -> Floats:
    sines = (matrix - matrix.T)[_AFTER, _NEXT] / 2
    if sines @ sines < 1e-8 and matrix.trace() > 0:  # OpenCV rounds so small a rotation to zero
        return np.asarray(sines)
    return np.asarray(cv2.Rodrigues(matrix)[0], dtype=np.float64).ravel()


@dataclass(frozen=True, slots=True)
class CameraPose:
    """A camera's rotation and position in the anchor frame, with OpenCV's camera axes."""

    axes: Floats  # the rotation matrix. Its rows are the picture's right, its down, and the optical axis
    centre: Floats

    @staticmethod
    def of(anchor_from_camera: Pose) -> "CameraPose":
        matrix = np.array((anchor_from_camera @ OPENCV_FROM_CAMERA).rows())
        return CameraPose(matrix[:3, :3].T.copy(), matrix[:3, 3].copy())

    @staticmethod
    def from_vector(vector: Floats) -> "CameraPose":
        return CameraPose(rotation_matrix(vector[:3].copy()), vector[3:].copy())

    @property
    def vector(self) -> Floats:
        """The pose as six numbers, for storing: the rotation vector, then the centre."""
        return np.concatenate([rotation_vector(self.axes), self.centre])

    @property
    def anchor_from_camera(self) -> Pose:
        opencv_axes = from_rotation_vector(rotation_vector(self.axes.T).tolist())
        return Pose(tuple(self.centre.tolist()), opencv_axes) @ OPENCV_FROM_CAMERA

    def moved(self, step: Floats) -> "CameraPose":
        return CameraPose(self.axes @ rotation_matrix(-step[:3]), self.centre + step[3:6])

    def step_from(self, other: "CameraPose") -> Floats:
        """Returns the step for which `other.moved(step)` is this pose."""
        return np.concatenate([rotation_vector(self.axes.T @ other.axes), self.centre - other.centre])

    def moved_with(self, before: "CameraPose", after: "CameraPose") -> "CameraPose":
        """Applies to this pose the rigid motion that takes `before` to `after`."""
        # Going through a rotation vector keeps the matrix orthonormal, so rounding errors do not build up.
        rotation = rotation_matrix(after.step_from(before)[:3])
        return CameraPose(self.axes @ rotation.T, after.centre + rotation @ (self.centre - before.centre))
