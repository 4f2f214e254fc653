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
        self._cells = anchor.dictionary.markerSize + 2
        parameters = cv2.aruco.DetectorParameters()
        parameters.minMarkerPerimeterRate = 0.02
        parameters.perspectiveRemovePixelPerCell = 6
        self._markers = cv2.aruco.ArucoDetector(anchor.dictionary, parameters)
        self._charuco: _CharucoCorners | None = None
        if isinstance(anchor, CharucoBoard):
            self._charuco = _CharucoCorners(anchor)
            self._corners = self._charuco.marker_corners
        else:
            self._corners = anchor.corners

    @property
    def outline(self) -> Floats:
        """Every marker corner of the anchor."""
        return np.concatenate(list(self._corners.values()))

    def detect(self, gray: Image, lens: Lens, window: Window | None = None) -> Detection:
        left, top, right, bottom = window or (0, 0, gray.shape[1], gray.shape[0])
        quads, found, _ = self._markers.detectMarkers(gray[top:bottom, left:right])
        ids = [] if found is None else [int(marker) for marker in np.ravel(found)]
        rough = np.array(quads, dtype=np.float64).reshape(-1, 4, 2) + np.array([left, top])
        refined = refine_corners(gray, rough, self._cells, lens)
        known = [(marker, pixels) for marker, pixels in zip(ids, refined, strict=True) if marker in self._corners]
        return Detection(
            markers=[Sighting(self._corners[marker], pixels) for marker, pixels in known],
            chess_corners=self._charuco.find(gray, known) if self._charuco and known else None,
            foreign_ids=sorted(set(ids) - set(self._corners)),
        )


class _CharucoCorners:
    def __init__(self, anchor: CharucoBoard) -> None:
        board = cv2.aruco.CharucoBoard((anchor.columns, anchor.rows), anchor.square, anchor.marker, anchor.dictionary)
        board.setLegacyPattern(anchor.legacy)
        self._size = (anchor.columns * anchor.square, anchor.rows * anchor.square)
        self._points = self._in_anchor_frame(board.getChessboardCorners())
        self.marker_corners = dict(enumerate(map(self._in_anchor_frame, board.getObjPoints())))
        self._detector = cv2.aruco.CharucoDetector(board)

    def _in_anchor_frame(self, points: object) -> Floats:
        rows = np.asarray(points, dtype=np.float64).reshape(-1, 3)
        return np.array([from_opencv_board(x, y, *self._size) for x, y, _ in rows])

    def find(self, gray: Image, markers: list[tuple[int, Floats]]) -> Sighting | None:
        quads = [pixels.astype(np.float32).reshape(1, 4, 2) for _, pixels in markers]
        ids = np.array([[marker] for marker, _ in markers], dtype=np.int32)
        pixels, found, _, _ = self._detector.detectBoard(gray, markerCorners=quads, markerIds=ids)
        if found is None or len(found) < MIN_CHARUCO_CORNERS:
            return None
        return Sighting(self._points[np.ravel(found)], np.asarray(pixels, dtype=np.float64).reshape(-1, 2))
