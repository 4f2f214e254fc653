"""Says what is printed where, and groups it into flat areas that are painted out together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from nreal_observer.bridge.printing.picture import anchor_picture
from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.markers.board import (
    BORDER_MARKER_CENTRES,
    PICTURE_SIZE,
    Anchor,
    CharucoBoard,
    marker_cells,
    possible_prints,
    scale_of,
)
from nreal_observer.calibration.markers.detection import CharucoCorners
from nreal_observer.calibration.markers.marker_view import UNIT_SQUARE

CELL_PX = 12
SAME_NORMAL = 0.98
# These are in sides of a marker:
SAME_PLANE, SAME_SHEET = 0.3, 4.5
LEAST_MARGIN, PAPER_REACH = 0.15, 1.8  # how far the paper may reach beyond the printed figures
SURROUNDINGS = 0.25  # the share by which the canvas is larger again, for the surface that is copied
CANVAS_PX, MARKER_PX = 640, 72  # the most for the canvas, and for a marker on it
PICTURE, CHESSBOARD = -1, -2  # the numbers of the figures that are not markers


@dataclass(frozen=True)
class Figure:
    """One printed rectangle: a marker, the anchor's picture, or a whole ChArUco board."""

    corners: Floats  # as a marker's, in the board's frame
    ink: Image  # RGB, in which 255 is bare paper


def marker_figure(dictionary: cv2.aruco.Dictionary, marker: int, corners: Floats) -> Figure:
    cells = np.where(marker_cells(dictionary, marker), 0, 255).astype(np.uint8)
    return Figure(corners, np.kron(cells[..., None], np.ones((CELL_PX, CELL_PX, 3), np.uint8)).astype(np.uint8))


@cache
def small_picture() -> Image:
    """Returns the anchor's picture. The first call takes some tenths of a second."""
    return np.asarray(cv2.resize(anchor_picture(), None, fx=0.1, fy=0.1, interpolation=cv2.INTER_AREA), np.uint8)


class PrintedArea:
    """Markers that lie near each other in one plane, and a canvas on that plane with room for their paper."""

    def __init__(self, anchor: Anchor, corners: Mapping[int, Floats]) -> None:
        self.first_layout = dict(corners)
        self.markers = sorted(corners)
        self._anchor = anchor
        quads = np.array([corners[marker] for marker in self.markers])
        sides = np.linalg.norm(quads[:, 1] - quads[:, 0], axis=1)
        largest = quads[sides.argmax()]
        right, normal = (largest[1] - largest[0]) / sides.max(), _normal(largest)
        axes = np.array([right, np.cross(normal, right)])
        flat = quads.reshape(-1, 3) @ axes.T
        margin = PAPER_REACH * sides.max()
        margin += SURROUNDINGS * (np.ptp(flat, axis=0).max() + 2 * margin) / 2
        extent = np.ptp(flat, axis=0) + 2 * margin
        scale = min(CANVAS_PX / extent.max(), MARKER_PX / sides.max())
        self._axes, self._shift = axes * scale, (margin - flat.min(axis=0)) * scale
        self.size = (round(extent[0] * scale), round(extent[1] * scale))
        self.marker_px = float(sides.max() * scale)  # the side of the largest marker
        on_canvas = self.on_canvas(quads)
        wider = on_canvas + LEAST_MARGIN * 2 * (on_canvas - on_canvas.mean(axis=1, keepdims=True))
        self.least_outline = np.asarray(cv2.convexHull(wider.reshape(-1, 2).astype(np.float32)), np.float64)[:, 0]

    def on_canvas(self, points: Floats) -> Floats:
        return np.asarray(points @ self._axes.T + self._shift)

    def figures(self, layout: Mapping[int, Floats]) -> dict[int, Figure]:
        """Returns the figures that may be printed in this area, in the order in which they cover each other."""
        anchor, figures = self._anchor, {}
        if isinstance(anchor, CharucoBoard) and len(self.markers) > 1:
            return {CHESSBOARD: _charuco_figure(anchor, layout)}
        if (scale := scale_of(anchor)) and BORDER_MARKER_CENTRES.keys() & self.markers:
            figures[PICTURE] = Figure(_centred(*np.multiply(PICTURE_SIZE, scale)), small_picture())
        return figures | {marker: marker_figure(anchor.dictionary, marker, layout[marker]) for marker in self.markers}

    def draw(self, figures: Iterable[Figure]) -> Image:
        """Returns the canvas as white paper with these figures on it."""
        canvas = np.full((*self.size[::-1], 3), 255, np.uint8)
        for figure in figures:
            corners = self.on_canvas(figure.corners).astype(np.float32)
            size = np.maximum(np.linalg.norm(corners[[1, 3]] - corners[0], axis=1).round().astype(int), 2)
            ink = cv2.resize(figure.ink, size.tolist(), interpolation=cv2.INTER_AREA)
            warp = cv2.getAffineTransform((UNIT_SQUARE[:3] * size - 0.5).astype(np.float32), corners[:3])
            cv2.warpAffine(ink, warp, self.size, canvas, borderMode=cv2.BORDER_TRANSPARENT)
        return canvas

    def mask_of(self, figures: Iterable[Figure]) -> Image:
        mask = np.zeros(self.size[::-1], np.uint8)
        for figure in figures:
            cv2.fillConvexPoly(mask, self.on_canvas(figure.corners).round().astype(np.int32), 255)
        return mask


def flat_groups(layout: Mapping[int, Floats]) -> list[list[int]]:
    """Returns the markers in groups that lie near each other in one plane."""
    groups: list[list[int]] = []
    for marker, quad in layout.items():
        joined = [group for group in groups if any(_lie_together(quad, layout[other]) for other in group)]
        groups = [*(group for group in groups if group not in joined), [marker, *(m for one in joined for m in one)]]
    return groups


def _lie_together(first: Floats, second: Floats) -> bool:
    side = max(float(np.linalg.norm(quad[1] - quad[0])) for quad in (first, second))
    apart, normal = first.mean(axis=0) - second.mean(axis=0), _normal(first)
    is_coplanar = normal @ _normal(second) > SAME_NORMAL and abs(apart @ normal) < SAME_PLANE * side
    return bool(is_coplanar and np.linalg.norm(apart) < SAME_SHEET * side)


def _normal(quad: Floats) -> Floats:
    """Returns the unit normal that points into the paper."""
    normal = np.cross(quad[1] - quad[0], quad[3] - quad[0])
    return np.asarray(normal / np.linalg.norm(normal))


def _centred(width: float, depth: float) -> Floats:
    return np.asarray(np.insert((UNIT_SQUARE - 0.5) * (width, depth), 1, 0, axis=1), np.float64)


def _charuco_figure(described: CharucoBoard, layout: Mapping[int, Floats]) -> Figure:
    prints = [one for one in possible_prints(described) if isinstance(one, CharucoBoard)]
    board = min(prints, key=lambda one: float(np.abs(CharucoCorners(one).marker_corners[0] - layout[0]).max()))
    drawn = cv2.aruco.CharucoBoard((board.columns, board.rows), board.square, board.marker, board.dictionary)
    drawn.setLegacyPattern(board.legacy)
    ink = cv2.cvtColor(drawn.generateImage((board.columns * 96, board.rows * 96)), cv2.COLOR_GRAY2RGB)
    return Figure(_centred(board.columns * board.square, board.rows * board.square), np.asarray(ink, np.uint8))
