"""The small picture in which outlines are found, and where its pixels look."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.axes import OPENCV_FROM_CAMERA
from nreal_observer.calibration.lens import Floats, Lens
from nreal_observer.calibration.pose import Pose, angle_between

Pixels = NDArray[np.uint8]  # a picture, or a mask in which 255 is yes

WORK_PIXELS = 480 * 270
SAME_VIEW_PX = 1.0
ROOM_METRES = 3.0  # how far away the background is taken to be


def work_size(width: int, height: int) -> tuple[int, int]:
    scale = math.sqrt(WORK_PIXELS / (width * height))
    return max(round(width * scale), 1), max(round(height * scale), 1)


def shrink(rgb: Pixels) -> Pixels:
    """By halves, which OpenCV averages several times faster than any other ratio."""
    width, height = work_size(rgb.shape[1], rgb.shape[0])
    if rgb.shape[1] >= 4 * width:
        rgb = u8(cv2.resize(rgb, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR))
    return u8(cv2.resize(rgb, (width, height), interpolation=cv2.INTER_LINEAR))


def u8(image: object) -> Pixels:
    """OpenCV's stubs do not say which type of array comes back."""
    return np.asarray(image, dtype=np.uint8)


@dataclass(frozen=True)
class View:
    lens: Lens  # for the small picture
    anchor_from_camera: Pose

    @staticmethod
    def of(lens: Lens, anchor_from_camera: Pose) -> "View":
        return View(lens.resized(*work_size(lens.width, lens.height)), anchor_from_camera)

    @cached_property
    def _anchor_from_opencv(self) -> Floats:
        return np.array((self.anchor_from_camera @ OPENCV_FROM_CAMERA).rows())[:3, :3]

    def blank(self) -> Pixels:
        return np.zeros((self.lens.height, self.lens.width), np.uint8)

    def seen(self, points: Floats) -> Floats:
        """Points of the anchor frame in OpenCV's camera frame."""
        return (points - self.anchor_from_camera.position) @ self._anchor_from_opencv

    def directions(self, pixels: Floats) -> Floats:
        """In the anchor frame; NaN where the lens has no ray."""
        rays: Floats = np.column_stack([self.lens.unproject(pixels), np.ones(len(pixels))])
        return rays @ self._anchor_from_opencv.T

    def is_from(self, anchor_from_camera: Pose) -> bool:
        turn = angle_between(self.anchor_from_camera.rotation, anchor_from_camera.rotation)
        step = math.dist(self.anchor_from_camera.position, anchor_from_camera.position)
        return self.lens.fx * (turn + step / ROOM_METRES) <= SAME_VIEW_PX
