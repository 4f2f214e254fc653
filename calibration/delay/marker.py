"""Finds the marker on the glasses."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.base.units import MILLISECOND
from nreal_observer.calibration.geometry.axes import OPENCV_FROM_CAMERA
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.markers.board import DEFAULT_DICTIONARY, WEARER_MARKER, WEARER_MARKER_SIZE
from nreal_observer.calibration.markers.edges import refine_corners

CORNERS = np.array([(-1, 1, 0), (1, 1, 0), (1, -1, 0), (-1, -1, 0)]) * (WEARER_MARKER_SIZE / 2)
MEMORY_NS = 300 * MILLISECOND
SEARCH_NS = 100 * MILLISECOND  # between searches of the whole picture
SEARCH_PX, WINDOW_PX = 1280, 224  # longer sides; anything larger is shrunk for the search
WINDOW_SIDES = 2.5  # the window's reach from the marker's last centre, in marker sides


@dataclass(frozen=True)
class MarkerSighting:
    """The wearer's marker in one frame, with the camera's pose."""

    t_ns: int
    rays: Floats  # to its corners, in OpenCV's camera frame
    anchor_from_opencv: Pose
    focal: float
    side_px: float


class WearerMarkerFinder:
    """Searches round the marker's last place, and now and then in the whole picture."""

    def __init__(self) -> None:
        dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, DEFAULT_DICTIONARY))
        self._cells = dictionary.markerSize + 2
        parameters = cv2.aruco.DetectorParameters()
        parameters.perspectiveRemovePixelPerCell = 6
        parameters.perspectiveRemoveIgnoredMarginPerCell = 0.25  # a quick shake smears the cells into each other
        self._detector = cv2.aruco.ArucoDetector(dictionary, parameters)
        self._last: tuple[int, Floats] | None = None
        self._searched_ns: int | None = None

    def find(self, rgb: Image, t_ns: int, lens: Lens, anchor_from_camera: Pose) -> MarkerSighting | None:
        corners = None
        if self._last and abs(t_ns - self._last[0]) < MEMORY_NS:
            centre, reach = self._last[1].mean(axis=0), WINDOW_SIDES * _side(self._last[1])
            corners = self._corners(rgb, lens, centre - reach, centre + reach, WINDOW_PX)
        if corners is None and (self._searched_ns is None or abs(t_ns - self._searched_ns) >= SEARCH_NS):
            self._searched_ns = t_ns
            corners = self._corners(rgb, lens, np.zeros(2), np.array(rgb.shape[1::-1], float), SEARCH_PX)
        if corners is None or np.isnan(rays := lens.unproject(corners)).any():
            return None
        self._last = (t_ns, corners)
        return MarkerSighting(t_ns, rays, anchor_from_camera @ OPENCV_FROM_CAMERA, lens.fx, _side(corners))

    def _corners(self, rgb: Image, lens: Lens, low: Floats, high: Floats, most_px: int) -> Floats | None:
        (left, top), (right, bottom) = np.clip([low, high], 0, rgb.shape[1::-1]).astype(int).tolist()
        if min(right - left, bottom - top) < 16:
            return None
        gray = np.asarray(cv2.cvtColor(rgb[top:bottom, left:right], cv2.COLOR_RGB2GRAY), dtype=np.uint8)
        scale = min(most_px / max(gray.shape), 1.0)
        quads, ids, _ = self._detector.detectMarkers(cv2.resize(gray, None, fx=scale, fy=scale))
        found = [quad for quad, marker in zip(quads, np.ravel(ids), strict=False) if marker == WEARER_MARKER]
        if not found:
            return None
        # Spare copies may lie about. The one that is worn is the nearest, so it is the largest.
        rough = max(((np.reshape(quad, (4, 2)).astype(float) + 0.5) / scale - 0.5 for quad in found), key=_side)
        cropped = replace(lens, cx=lens.cx - left, cy=lens.cy - top)
        return np.asarray(refine_corners(gray, rough[None], self._cells, cropped)[0] + (left, top))


def _side(corners: Floats) -> float:
    return float(np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1).max())


def marker_poses(sighting: MarkerSighting) -> Floats:
    """Returns both PnP solutions for `anchor_from_marker` as 3 by 4 matrices, the likelier first."""
    _, rvecs, tvecs, _ = cv2.solvePnPGeneric(CORNERS, sighting.rays, np.eye(3), np.zeros(4), flags=cv2.SOLVEPNP_IPPE)
    poses = np.full((2, 4, 4), np.nan)
    for pose, rvec, tvec in zip(poses, rvecs, tvecs, strict=False):
        pose[:] = np.vstack([np.column_stack([cv2.Rodrigues(rvec)[0], tvec]), (0, 0, 0, 1)])
    return np.asarray(np.array(sighting.anchor_from_opencv.rows()[:3]) @ poses)
