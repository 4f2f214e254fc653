"""Finds the anchor's pattern in a picture."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.axes import from_opencv_board
from nreal_observer.calibration.board import Anchor, CharucoBoard
from nreal_observer.calibration.lens import Floats, Lens
from nreal_observer.calibration.tracking.edges import refine_corners

Image = NDArray[np.uint8]
Window = tuple[int, int, int, int]  # left, top, right, bottom

MIN_CHARUCO_CORNERS = 6
SHORTEST_OUTLINE_PX = 40
GLANCES = (13, 23, 7)  # sizes of the thresholding window


@dataclass(frozen=True)
class Sighting:
    """Points of the anchor that stand or fall together: one marker's corners, or a ChArUco board's."""

    points: Floats  # in the anchor frame
    pixels: Floats


@dataclass(frozen=True)
class Detection:
    markers: list[Sighting]
    chess_corners: Sighting | None
    foreign_ids: list[int]  # in the dictionary but not on the board


class Detector:
    def __init__(self, anchor: Anchor) -> None:
        self.dictionary = anchor.dictionary
        self.cells = anchor.dictionary.markerSize + 2
        self._parameters = cv2.aruco.DetectorParameters()
        self._parameters.perspectiveRemovePixelPerCell = 6
        self._markers = cv2.aruco.ArucoDetector(anchor.dictionary, self._parameters)
        self.charuco: CharucoCorners | None = None
        if isinstance(anchor, CharucoBoard):
            self.charuco = CharucoCorners(anchor)
            self.corners = self.charuco.marker_corners
        else:
            self.corners = anchor.corners

    @property
    def outline(self) -> Floats:
        """Every marker corner of the anchor."""
        return np.concatenate(list(self.corners.values()))

    def detect(self, gray: Image, lens: Lens, window: Window | None = None) -> Detection:
        ids, rough = self.find(gray, window)
        refined = refine_corners(gray, rough, self.cells, lens)
        known = [(marker, pixels) for marker, pixels in zip(ids, refined, strict=True) if marker in self.corners]
        chess = self.charuco.find(gray, known) if self.charuco and known else None
        return Detection(
            markers=[Sighting(self.corners[marker], pixels) for marker, pixels in known],
            chess_corners=Sighting(self.charuco.points[chess[0]], chess[1]) if self.charuco and chess else None,
            foreign_ids=sorted(set(ids) - set(self.corners)),
        )

    def find(
        self, gray: Image, window: Window | None = None, shrink: int = 1, glance: int | None = None
    ) -> tuple[list[int], Floats]:
        """The ids and rough corners of all markers. A `glance` tries just one threshold, chosen by its number."""
        left, top, right, bottom = window or (0, 0, gray.shape[1], gray.shape[0])
        part = gray[top:bottom, left:right]
        if min(part.shape) < 8 * shrink:
            return [], np.zeros((0, 4, 2))
        part = shrunk(part, shrink)
        settings = self._parameters
        sizes = (3, 23) if glance is None else (GLANCES[glance % len(GLANCES)],) * 2
        settings.adaptiveThreshWinSizeMin, settings.adaptiveThreshWinSizeMax = sizes
        shortest = 0.02 * max(gray.shape) / shrink if glance is None else 0
        settings.minMarkerPerimeterRate = max(shortest, 0 if window is None else SHORTEST_OUTLINE_PX) / max(part.shape)
        self._markers.setDetectorParameters(settings)
        quads, found, _ = self._markers.detectMarkers(part)
        ids = [] if found is None else [int(marker) for marker in np.ravel(found)]
        return ids, (np.array(quads, dtype=np.float64).reshape(-1, 4, 2) + 0.5) * shrink - 0.5 + (left, top)


def shrunk(gray: Image, factor: int) -> Image:
    if factor == 1:
        return gray
    height, width = gray.shape[0] // factor, gray.shape[1] // factor
    whole = gray[: height * factor, : width * factor]
    if factor % 2:  # OpenCV averages quickly only by twos
        return np.ascontiguousarray(cv2.blur(whole, (factor, factor))[factor // 2 :: factor, factor // 2 :: factor])
    return shrunk(np.asarray(cv2.resize(whole, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)), factor // 2)


class CharucoCorners:
    def __init__(self, anchor: CharucoBoard) -> None:
        board = cv2.aruco.CharucoBoard((anchor.columns, anchor.rows), anchor.square, anchor.marker, anchor.dictionary)
        board.setLegacyPattern(anchor.legacy)
        self._size = (anchor.columns * anchor.square, anchor.rows * anchor.square)
        self.points = self._in_anchor_frame(board.getChessboardCorners())
        self.marker_corners = dict(enumerate(map(self._in_anchor_frame, board.getObjPoints())))
        self._detector = cv2.aruco.CharucoDetector(board)

    def _in_anchor_frame(self, points: object) -> Floats:
        rows = np.asarray(points, dtype=np.float64).reshape(-1, 3)
        return np.array([from_opencv_board(x, y, *self._size) for x, y, _ in rows])

    def find(self, gray: Image, markers: list[tuple[int, Floats]]) -> tuple[NDArray[np.int64], Floats] | None:
        quads = [pixels.astype(np.float32).reshape(1, 4, 2) for _, pixels in markers]
        ids = np.array([[marker] for marker, _ in markers], dtype=np.int32)
        pixels, found, _, _ = self._detector.detectBoard(gray, markerCorners=quads, markerIds=ids)
        if found is None or len(found) < MIN_CHARUCO_CORNERS:
            return None
        return np.ravel(found).astype(np.int64), np.asarray(pixels, dtype=np.float64).reshape(-1, 2)
