"""A camera's pose as arrays, for fitting. A step or a twist is a rotation vector, then a shift, in the anchor frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from nreal_observer.calibration.axes import OPENCV_FROM_CAMERA
from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.pose import Pose, from_rotation_vector

_NEXT, _AFTER = np.array([1, 2, 0]), np.array([2, 0, 1])


def cross(a: Floats, b: Floats) -> Floats:
    """`np.cross` spends several times as long on checking its arguments."""
    return a.take(_NEXT, -1) * b.take(_AFTER, -1) - a.take(_AFTER, -1) * b.take(_NEXT, -1)


def inverse(matrix: Floats) -> Floats:
    """For a small matrix, in a fraction of NumPy's time. Zero if it has none."""
    return np.asarray(cv2.invert(matrix)[1], dtype=np.float64)


def turn(vector: Floats) -> Floats:
    return np.asarray(cv2.Rodrigues(vector)[0], dtype=np.float64)


def rotation_vector(matrix: Floats) -> Floats:
    sines = (matrix - matrix.T)[_AFTER, _NEXT] / 2
    if sines @ sines < 1e-8 and matrix.trace() > 0:  # OpenCV rounds so small a turn to nothing
        return np.asarray(sines)
    return np.asarray(cv2.Rodrigues(matrix)[0], dtype=np.float64).ravel()


@dataclass(frozen=True, slots=True)
class View:
    axes: Floats  # rows: the picture's right, its down, and the line of sight
    centre: Floats

    @staticmethod
    def of(anchor_from_camera: Pose) -> "View":
        matrix = np.array((anchor_from_camera @ OPENCV_FROM_CAMERA).rows())
        return View(matrix[:3, :3].T.copy(), matrix[:3, 3].copy())

    @staticmethod
    def at(place: Floats) -> "View":
        return View(turn(place[:3].copy()), place[3:].copy())

    @property
    def place(self) -> Floats:
        """In six numbers, for keeping."""
        return np.concatenate([rotation_vector(self.axes), self.centre])

    @property
    def pose(self) -> Pose:
        opencv_axes = from_rotation_vector(rotation_vector(self.axes.T).tolist())
        return Pose(tuple(self.centre.tolist()), opencv_axes) @ OPENCV_FROM_CAMERA

    def moved(self, step: Floats) -> "View":
        return View(self.axes @ turn(-step[:3]), self.centre + step[3:6])

    def step_from(self, other: "View") -> Floats:
        return np.concatenate([rotation_vector(self.axes.T @ other.axes), self.centre - other.centre])

    def carried(self, before: "View", after: "View") -> "View":
        """Moved rigidly along with another view."""
        rotation = turn(after.step_from(before)[:3])  # made afresh, or rounding would compound from view to view
        return View(self.axes @ rotation.T, after.centre + rotation @ (self.centre - before.centre))
