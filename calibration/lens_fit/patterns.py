"""Finds the corners of a chessboard, a ChArUco board or a marker board, for calibrating a lens."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.geometry.axes import from_opencv_board
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.markers.board import Board, CharucoBoard, Chessboard, MarkerBoard, possible_prints
from nreal_observer.calibration.markers.detection import aruco_detector
from nreal_observer.calibration.markers.edges import refine_corners

MIN_CHARUCO_CORNERS = 8
MIN_MARKER_PX = 12.0  # the corners of a smaller one say more about blur than about the lens
SEARCH_SIDE = 1024  # the search for a chessboard is slow in a large, busy picture
LAYOUT_SHARE = 0.25  # of a square. In the wrong layout, markers are a whole square out


@dataclass(frozen=True)
class Corners:
    """The corners of a board that one picture shows."""

    ids: NDArray[np.intp]  # rows of the pattern's `points`
    pixels: Floats
    edges: Floats  # both ends of some edges between ink and paper, which show how sharp the picture is


class ChessboardPattern:
    """Finds a chessboard's inner corners. All of them must be in view."""

    def __init__(self, board: Chessboard) -> None:
        self._shape = (board.columns, board.rows)
        size = ((board.columns - 1) * board.square, (board.rows - 1) * board.square)
        grid = np.ndindex(board.rows, board.columns)
        self.points = np.array([from_opencv_board(x * board.square, y * board.square, *size) for y, x in grid])

    def find(self, gray: Image, thorough: bool) -> Corners | None:
        scale = min(1.0, SEARCH_SIDE / max(gray.shape))
        small = cv2.resize(gray, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_FAST_CHECK
        found, rough = cv2.findChessboardCorners(small, self._shape, flags=flags)
        if not found and thorough:
            found, rough = cv2.findChessboardCornersSB(small, self._shape)
        if not found:
            return None
        grid = (np.reshape(rough, (*self._shape[::-1], 2)).astype(np.float64) + 0.5) / scale - 0.5
        (across_x, across_y), (down_x, down_y) = grid[0, -1] - grid[0, 0], grid[-1, 0] - grid[0, 0]
        if across_x * down_y < across_y * down_x:  # as if seen from behind, which would turn a curl inside out
            grid = grid[:, ::-1]
        pairs = ((grid[:, :-1], grid[:, 1:]), (grid[:-1], grid[1:]))
        edges = np.concatenate([np.stack(pair, axis=2).reshape(-1, 2, 2) for pair in pairs])
        pixels = _subpixel(gray, grid.reshape(-1, 2), 0.3 * _lengths(edges).min())
        return Corners(np.arange(len(pixels)), pixels, edges)


class CharucoPattern:
    """Finds a ChArUco board's chess corners, in whichever layout fits its markers."""

    def __init__(self, board: CharucoBoard) -> None:
        self._markers = aruco_detector(board.dictionary)
        self._square, self._gap = board.square, (board.square - board.marker) / 2 / board.marker
        self._layouts = []
        for layout in possible_prints(board):
            assert isinstance(layout, CharucoBoard)
            drawn = cv2.aruco.CharucoBoard((board.columns, board.rows), board.square, board.marker, board.dictionary)
            drawn.setLegacyPattern(layout.legacy)
            places = np.array(drawn.getObjPoints(), np.float64)[..., :2]
            self._layouts.append((places, cv2.aruco.CharucoDetector(drawn)))
        size = (board.columns * board.square, board.rows * board.square)
        corners = np.reshape(drawn.getChessboardCorners(), (-1, 3)).tolist()
        self.points = np.array([from_opencv_board(x, y, *size) for x, y, _ in corners])

    def find(self, gray: Image, thorough: bool) -> Corners | None:
        ids, quads = _find_markers(self._markers, gray, np.arange(len(self._layouts[0][0])))
        if len(ids) < 4:
            return None
        errors = [_layout_error(places[ids], quads) for places, _ in self._layouts]
        if min(errors) > LAYOUT_SHARE * self._square:
            return None
        pixels, found, _, _ = self._layouts[int(np.argmin(errors))][1].detectBoard(
            gray, markerCorners=list(quads[:, None].astype(np.float32)), markerIds=ids[:, None].astype(np.int32)
        )
        if found is None or len(found) < MIN_CHARUCO_CORNERS:
            return None
        edges = _sides(quads)
        # Refine the corners again, in a window that stays clear of the markers.
        sharp = _subpixel(gray, np.reshape(pixels, (-1, 2)), self._gap * float(np.percentile(_lengths(edges), 25)))
        return Corners(np.ravel(found).astype(np.intp), sharp, edges)


class MarkerPattern:
    """Finds the corners of a marker board's markers."""

    def __init__(self, board: MarkerBoard) -> None:
        self._markers = aruco_detector(board.dictionary)
        self._cells = board.dictionary.markerSize + 2
        self._ids = np.array(sorted(board.corners))
        self.points = np.concatenate([board.corners[marker] for marker in sorted(board.corners)])

    def find(self, gray: Image, thorough: bool) -> Corners | None:
        ids, quads = _find_markers(self._markers, gray, self._ids)
        is_large = _lengths(_sides(quads)).reshape(-1, 4).min(axis=1) >= MIN_MARKER_PX
        ids, quads = ids[is_large], quads[is_large]
        if len(ids) < min(2, len(self._ids)):
            return None
        rows = (4 * np.searchsorted(self._ids, ids)[:, None] + np.arange(4)).ravel()
        return self.refined(Corners(rows, quads.reshape(-1, 2), _sides(quads)), gray, Lens.typical(*gray.shape[::-1]))

    def refined(self, corners: Corners, gray: Image, lens: Lens) -> Corners:
        """Fits the markers' edges again with this lens, which says how the edges curve."""
        quads = refine_corners(gray, corners.pixels.reshape(-1, 4, 2), self._cells, lens)
        return replace(corners, pixels=quads.reshape(-1, 2))


Pattern = ChessboardPattern | CharucoPattern | MarkerPattern


def pattern_of(board: Board) -> Pattern:
    if isinstance(board, Chessboard):
        return ChessboardPattern(board)
    return CharucoPattern(board) if isinstance(board, CharucoBoard) else MarkerPattern(board)


def _find_markers(
    detector: cv2.aruco.ArucoDetector, gray: Image, wanted: NDArray[np.intp]
) -> tuple[NDArray[np.intp], Floats]:
    """Returns the wanted markers' ids and corners. An id that is seen twice is left out, as either may be a copy."""
    quads, found, _ = detector.detectMarkers(gray)
    ids, first, counts = np.unique(np.ravel([] if found is None else found), return_index=True, return_counts=True)
    used = (counts == 1) & np.isin(ids, wanted)
    return ids[used].astype(np.intp), np.array(quads, np.float64).reshape(-1, 4, 2)[first[used]]


def _layout_error(places: Floats, quads: Floats) -> float:
    """Returns the median distance of the markers' corners from their places on the board, in metres."""
    board_from_picture, _ = cv2.findHomography(quads.reshape(-1, 2), places.reshape(-1, 2))
    if board_from_picture is None:
        return np.inf
    seen = cv2.perspectiveTransform(quads.reshape(-1, 1, 2), board_from_picture).reshape(places.shape)
    return float(np.median(np.linalg.norm(seen - places, axis=-1)))


def _subpixel(gray: Image, pixels: NDArray[np.floating], reach: float) -> Floats:
    half = int(np.clip(reach, 2, 15))
    inside = np.clip(pixels, 0, np.array(gray.shape[::-1]) - 1).astype(np.float32).reshape(-1, 1, 2)
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 0.005)
    return np.asarray(cv2.cornerSubPix(gray, inside, (half, half), (-1, -1), stop), np.float64).reshape(-1, 2)


def _sides(quads: Floats) -> Floats:
    return np.stack([quads, np.roll(quads, -1, axis=1)], axis=2).reshape(-1, 2, 2)


def _lengths(edges: Floats) -> Floats:
    return np.asarray(np.linalg.norm(edges[:, 1] - edges[:, 0], axis=1))
