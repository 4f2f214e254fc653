"""Footage of the default anchor from known camera poses, made with OpenCV alone."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

CENTRES = {0: (-0.3, -0.2), 1: (0.3, -0.2), 2: (0.3, 0.2), 3: (-0.3, 0.2)}
PX_PER_METRE = 1000
BARREL = (-0.28, 0.09, 0.001, -0.0015, -0.01)


def floor_picture(markers=None):
    """The floor from above, 2 m square, with the anchor's origin in the middle and -Z at the top."""
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    floor = np.full((2000, 2000), 150, np.uint8)
    for marker, (x, z) in CENTRES.items() if markers is None else markers:
        column, row = round(1000 + x * PX_PER_METRE), round(1000 + z * PX_PER_METRE)
        floor[row - 110 : row + 110, column - 105 : column + 105] = 235
        ink = cv2.resize(
            cv2.aruco.generateImageMarker(dictionary, marker, 960), (160, 160), interpolation=cv2.INTER_AREA
        )
        floor[row - 80 : row + 80, column - 80 : column + 80] = 20 + ink * (215 / 255)
    return floor


def view_from(position, target=(0, 0.1, 0)):
    """OpenCV's rvec and tvec for a level camera."""
    forward = np.subtract(target, position) / np.linalg.norm(np.subtract(target, position))
    right = np.cross(forward, (0, 1, 0))
    right /= np.linalg.norm(right)
    rotation = np.array([right, np.cross(forward, right), forward])
    return cv2.Rodrigues(rotation)[0], -rotation @ np.array(position, float)


def walk(frames):
    return [view_from((1.3 * np.sin(a), 0.95 + 0.1 * a, 1.3 * np.cos(a))) for a in np.linspace(-0.3, 0.5, frames)]


@dataclass
class Camera:
    """A simulated camera that renders the floor through a known lens."""

    size: tuple = (1280, 720)
    matrix: np.ndarray = field(default_factory=lambda: np.array([[930.0, 0, 652], [0, 925, 349], [0, 0, 1]]))
    distortion: tuple = (0, 0, 0, 0, 0)
    fisheye: bool = False

    def project(self, points, view):
        project = cv2.fisheye.projectPoints if self.fisheye else cv2.projectPoints
        points = np.array(points, float).reshape(-1, 1, 3)
        return project(points, view[0], view[1], self.matrix, np.array(self.distortion, float))[0].reshape(-1, 2)

    @cached_property
    def _rays(self):
        """Four rays for each pixel, so that edges are anti-aliased."""
        x, y = np.meshgrid(*((np.arange(2 * side) + 0.5) / 2 - 0.5 for side in self.size))
        pixels = np.dstack([x, y]).reshape(-1, 1, 2)
        distortion = np.array(self.distortion, float)
        if self.fisheye:
            rays = cv2.fisheye.undistortPoints(pixels, self.matrix, distortion)
        else:
            undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
            rays = undistort(pixels, self.matrix, distortion, R=None, P=None, criteria=(cv2.TERM_CRITERIA_COUNT, 25, 0))
        return rays.reshape(*x.shape, 2).astype(np.float32)

    def shoot(self, view, floor):
        """A grey BGR picture of the floor."""
        rotation, translation = cv2.Rodrigues(view[0])[0], view[1]
        metres_from_floor = np.array([[1, 0, -999.5], [0, 1, -999.5], [0, 0, PX_PER_METRE]])
        floor_from_ray = np.linalg.inv(
            np.column_stack([rotation[:, 0], rotation[:, 2], translation]) @ metres_from_floor
        )
        fine = cv2.remap(
            floor, cv2.perspectiveTransform(self._rays, floor_from_ray), None, cv2.INTER_LINEAR, borderValue=110
        )
        return cv2.cvtColor(cv2.resize(fine, self.size, interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2BGR)

    def film(self, path, views, floor=None):
        floor = floor_picture() if floor is None else floor
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, self.size)
        for view in views:
            writer.write(self.shoot(view, floor))
        writer.release()
        return path

    def write_lens(self, path):
        storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
        storage.write("image_width", self.size[0])
        storage.write("image_height", self.size[1])
        storage.write("fisheye_model", int(self.fisheye))
        storage.write("camera_matrix", self.matrix)
        storage.write("distortion_coefficients", np.array([self.distortion], float))
        storage.release()
        return path


def small_camera():
    return Camera((640, 360), np.array([[500.0, 0, 319.5], [0, 500, 179.5], [0, 0, 1]]))
