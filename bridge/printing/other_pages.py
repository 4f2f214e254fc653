"""The sheets that are not part of the anchor."""

import cv2
import numpy as np

from nreal_observer.bridge.printing.page import Page
from nreal_observer.calibration.board import (
    DEFAULT_MARKER_SIZE,
    WEARER_MARKER,
    WEARER_MARKER_SIZE,
    lens_sheet,
    marker_cells,
)

WEARER_MARGIN = 1.0


def charuco_sheet(page: Page) -> None:
    board = lens_sheet()
    square, side = 100 * board.square, 100 * board.marker
    left, top = -board.columns * square / 2, board.rows * square / 2 + 0.5
    page.fill(
        (left + column * square, top - (row + 1) * square, square, square)
        for row, column in np.ndindex(board.rows, board.columns)
        if (row + column) % 2 == 0
    )
    drawn = cv2.aruco.CharucoBoard((board.columns, board.rows), square, side, board.dictionary)
    for marker, (x, y, _) in enumerate(np.mean(drawn.getObjPoints(), axis=1).tolist()):
        page.cells(left + x, top - y, side, marker_cells(board.dictionary, marker))
    page.text(0, 12.4, "Lens sheet: tape it to something flat and stiff, and show it to the camera at many tilts.", 11)
    page.ruler(left, -11.8)
    description = [
        f"ChArUco, {board.columns} x {board.rows} squares, DICT_5X5_100",
        f"squares {10 * square:g} mm, markers {10 * side:g} mm",
    ]
    page.lines(left + 11.6, -11.6, description, 8, left=True)


def wearer_sheet(page: Page) -> None:
    side = 100 * WEARER_MARKER_SIZE
    page.text(0, 12, f"Marker {WEARER_MARKER}: for the glasses", 16, bold=True)
    advice = [
        "The camera's delay is measured from this marker, while the wearer shakes and nods their head.",
        "Cut along the dashes, keeping the white margin, and stick it to card.",
        "Fix it firmly above the glasses' frame, facing forward, clear of their cameras.",
    ]
    page.lines(0, 11.25, advice)
    page.marker(0, 0, side, WEARER_MARKER)
    cut = side + 2 * WEARER_MARGIN
    page.outline((-cut / 2, -cut / 2, cut, cut), dashed=True)
    page.ruler(-8, -11.3)


def spare_sheet(page: Page, marker: int) -> None:
    page.marker(0, 0, 100 * DEFAULT_MARKER_SIZE, marker)
    page.text(0, 12, f"Spare marker {marker}", 16, bold=True)
    advice = [
        "Fix it flat anywhere that the camera will look: a wall, the floor, a table. It needs no measuring.",
        "Its place is learnt when the camera sees it together with the anchor. Use only one copy.",
    ]
    page.lines(0, 11.25, advice)
    page.ruler(-8, -11.3)
