"""Where the printed markers are in one picture, whether or not the camera is located."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats
from nreal_observer.calibration.geometry.axes import OPENCV_FROM_CAMERA
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, rotate
from nreal_observer.calibration.markers.pnp import Located, Location

UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)  # in the order of a marker's corners
MOVED_SHARE, MOVED_ANGLE = 0.1, 0.006  # of a marker's size; and in radians, as a pose is not exact


@dataclass(frozen=True)
class MarkerView:
    """The markers that are known to be round a camera. They may be hidden, or out of its picture."""

    lens: Lens
    in_camera: Mapping[int, Floats]  # each marker's corners, in OpenCV's camera frame
    layout: Mapping[int, Floats]  # the corners of the anchor's own markers, in the board's frame


@dataclass(frozen=True)
class MarkerLayout:
    """A tracker's map of the markers, from which a view is made for each frame."""

    corners: Mapping[int, Floats]  # in the board's frame
    of_anchor: frozenset[int]
    anchor_from_board: Pose
    lens: Lens  # for frames that are not located

    def view(self, location: Location, seen: Mapping[int, Floats], size: tuple[int, int]) -> MarkerView:
        """`seen` has the corners in the camera's frame that this frame gave. They win over the map's."""
        layout = {marker: self.corners[marker] for marker in self.of_anchor if marker in self.corners}
        if not isinstance(location, Located):
            return MarkerView(self.lens.resized(*size), seen, layout)
        mapped = in_camera_frame(self.corners, self.anchor_from_board.inverse() @ location.anchor_from_camera)
        for marker, quad in seen.items():
            if marker in layout and is_in_place(mapped[marker], quad[:, :2] / quad[:, 2:]):
                continue
            mapped[marker] = quad
            layout.pop(marker, None)  # it has been moved
        return MarkerView(location.lens, mapped, layout)


def is_in_place(in_camera: Floats, rays: Floats) -> Flags:
    """Returns for each marker whether its corners in the camera's frame lie on the rays on which it is seen."""
    expected = in_camera[..., :2] / np.maximum(in_camera[..., 2:], 1e-9)
    size = np.ptp(rays, axis=-2).max(axis=-1)
    return np.asarray(np.abs(expected - rays).max(axis=(-2, -1)) < np.maximum(MOVED_SHARE * size, MOVED_ANGLE))


def in_camera_frame(corners: Mapping[int, Floats], frame_from_camera: Pose) -> dict[int, Floats]:
    """Converts markers' corners into OpenCV's camera frame."""
    pose = OPENCV_FROM_CAMERA @ frame_from_camera.inverse()
    axes = np.array([rotate(pose.rotation, axis) for axis in ((1, 0, 0), (0, 1, 0), (0, 0, 1))])
    return {marker: quad @ axes + pose.position for marker, quad in corners.items()}


def parallelogram(pixels: Floats, lens: Lens, side: float) -> Floats | None:
    """Returns corners in OpenCV's camera frame that project exactly to a marker's pixels, for an assumed size."""
    rays = lens.unproject(pixels).astype(np.float32)
    if not (np.isfinite(rays).all() and cv2.isContourConvex(rays)):
        return None
    homography = cv2.getPerspectiveTransform(UNIT_SQUARE, rays)
    corners = np.column_stack([UNIT_SQUARE, np.ones(4)]) @ homography.T
    return np.asarray(corners * side / np.linalg.norm(homography[:, :2], axis=0).mean())
