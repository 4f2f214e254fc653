"""The small working picture in which mattes are found, and its camera."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.geometry.axes import OPENCV_FROM_CAMERA
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, angle_between, from_degrees
from nreal_observer.calibration.markers.pnp import Located

WORK_PIXELS = 480 * 270
SAME_VIEW_PX = 1.0  # two poses whose pictures differ by no more than this count as one
BACKGROUND_METRES = 3.0  # how far away the background is taken to be
USUAL_CAMERA = Pose((0, 1.5, 0), from_degrees(x=-10))


def work_size(width: int, height: int) -> tuple[int, int]:
    """Returns the size of the working picture, for a camera picture of this size."""
    scale = math.sqrt(WORK_PIXELS / (width * height))
    return max(round(width * scale), 1), max(round(height * scale), 1)


def shrink(rgb: Image) -> Image:
    """Returns the working picture. Its last step halves a large picture, which OpenCV averages several times faster."""
    width, height = work_size(rgb.shape[1], rgb.shape[0])
    if rgb.shape[1] >= 4 * width:
        rgb = u8(cv2.resize(rgb, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR))
    return u8(cv2.resize(rgb, (width, height), interpolation=cv2.INTER_LINEAR))


def u8(image: object) -> Image:
    """Gives an OpenCV result its type, which OpenCV's stubs do not say."""
    return np.asarray(image, dtype=np.uint8)


@dataclass(frozen=True)
class MatteView:
    """A located camera at the working size."""

    lens: Lens
    anchor_from_camera: Pose

    @staticmethod
    def of(lens: Lens, anchor_from_camera: Pose) -> "MatteView":
        return MatteView(lens.resized(*work_size(lens.width, lens.height)), anchor_from_camera)

    @staticmethod
    def for_picture(rgb: Image, located: Located | None) -> "MatteView":
        """A camera that is not located is taken to have a usual lens, and to look a little down from eye height."""
        height, width, _ = rgb.shape
        if located is None:
            return MatteView.of(Lens.typical(width, height), USUAL_CAMERA)
        return MatteView.of(located.lens.resized(width, height), located.anchor_from_camera)

    @cached_property
    def _anchor_from_opencv(self) -> Floats:
        return np.array((self.anchor_from_camera @ OPENCV_FROM_CAMERA).rows())[:3, :3]

    def blank(self) -> Image:
        """Returns an empty mask."""
        return np.zeros((self.lens.height, self.lens.width), np.uint8)

    def to_camera(self, points: Floats) -> Floats:
        """Transforms points from the anchor frame to OpenCV's camera frame."""
        return (points - self.anchor_from_camera.position) @ self._anchor_from_opencv

    def project(self, points: Floats) -> Floats:
        """Returns the pixels of points in the anchor frame."""
        return self.pixels_of(self.to_camera(points))

    def pixels_of(self, points: Floats) -> Floats:
        """Projects from the camera's frame. Outside the picture, where a lens's polynomial folds back, it is linear."""
        lens = self.lens
        rays = points[..., :2] / np.maximum(points[..., 2:], 0.05)
        corner = math.hypot(lens.width / lens.fx, lens.height / lens.fy) / 2
        beyond = np.linalg.norm(rays, axis=-1, keepdims=True) / (math.inf if lens.model == "fisheye" else 1.1 * corner)
        beyond = np.maximum(beyond, 1)
        return np.asarray((lens.project(rays / beyond) - (lens.cx, lens.cy)) * beyond + (lens.cx, lens.cy))

    def directions(self, pixels: Floats) -> Floats:
        """Returns each pixel's ray in the anchor frame, or NaN where the lens has no ray."""
        rays: Floats = np.column_stack([self.lens.unproject(pixels), np.ones(len(pixels))])
        return rays @ self._anchor_from_opencv.T

    def is_same_view(self, anchor_from_camera: Pose) -> bool:
        """Tells whether a camera at another pose would see the background in the same place."""
        angle = angle_between(self.anchor_from_camera.rotation, anchor_from_camera.rotation)
        distance = math.dist(self.anchor_from_camera.position, anchor_from_camera.position)
        return self.lens.fx * (angle + distance / BACKGROUND_METRES) <= SAME_VIEW_PX
