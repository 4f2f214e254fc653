"""Draws each sheet to print. Lengths are in centimetres.

The anchor is one poster, or seven sheets: four markers, the picture, and two guides that the others are laid on.
"""

import cv2
import numpy as np

from nreal_observer.bridge.printing.page import Box, Page, Size
from nreal_observer.calibration.markers.board import (
    BORDER_MARKER_CENTRES,
    BORDER_MARKER_SIZE,
    DEFAULT_MARKER_CENTRES,
    DEFAULT_MARKER_SIZE,
    PICTURE_SIZE,
    WEARER_MARKER,
    WEARER_MARKER_SIZE,
    lens_sheet,
    marker_cells,
)

MARKER_SIDE = 100 * DEFAULT_MARKER_SIZE
PICTURE = (100 * PICTURE_SIZE[0], 100 * PICTURE_SIZE[1])
MARKER_PLACES = {marker: (100 * x, -100 * z) for marker, (x, _, z) in DEFAULT_MARKER_CENTRES.items()}
# How far a drawing may reach from a sheet's centre. It fits A4 and Letter, with room to correct a printer that shrinks.
SHORT_REACH, LONG_REACH = 9.6, 12.8
GUIDE_X = 25.0  # from this centre, a guide reaches under the picture's sheet and under two markers' sheets
COVERED_GRAY = 0.85  # a grey too light to show through the sheet on top
WEARER_MARGIN = 1.0
GLASSES_ADVICE = "Start a stock app with the glasses lying open on their outline, facing the arrow."


def marker_sheet(page: Page, paper: Size, marker: int) -> None:
    page.marker(0, 0, MARKER_SIDE, marker)
    for right, up in ((1, 0), (-1, 0), (0, 1), (0, -1)):
        page.line(right * 9.4, up * 9.4, right * 9.8, up * 9.8)
    x, y = MARKER_PLACES[marker]
    side = "left" if x < 0 else "right"
    page.text(0, 12, f"Marker {marker}: {'far' if y > 0 else 'near'} {side}", 16, bold=True)
    advice = [
        f"With this edge away from you, lay it on the grey corner of the {side} guide, and tape it flat.",
        f"Or measure between the centre lines: {2 * abs(x):.0f} cm across, {2 * abs(y):.0f} cm near to far.",
    ]
    page.lines(0, 11.25, advice)
    page.ruler(-8, -11.3)
    _draw_plan(page, paper, (6, -11.3), 0.037, MARKER_PLACES[marker])


def picture_sheet(page: Page, jpeg: bytes) -> None:
    _draw_picture(page, jpeg)
    page.text(0, 9.15, f"This edge away from you. {GLASSES_ADVICE}", 9)
    page.ruler(-5, -9.55, caption=False)
    page.text(5.3, -9.55, "cm", 6, left=True)


def guide_sheet(page: Page, paper: Size, side: int) -> None:
    """Draws the left guide (`side` -1) or the right one (1). Each grey area ends where the sheet on top of it does."""
    short, long = paper
    markers = {marker: (x - side * GUIDE_X, y) for marker, (x, y) in MARKER_PLACES.items() if x * side > 0}
    for marker, (x, y) in markers.items():
        up = 1 if y > 0 else -1
        corner_x, corner_y = x - side * short / 2, y - up * long / 2
        page.fill([_box_between(corner_x, corner_y, side * LONG_REACH, up * SHORT_REACH)], COVERED_GRAY)
        page.line(corner_x, corner_y, side * LONG_REACH, corner_y, 1)
        page.line(corner_x, corner_y, corner_x, up * SHORT_REACH, 1)
        page.text(x - side * 1.5, up * 7.8, f"Cover this with marker {marker}, up to the black lines", 13, bold=True)
    edge = side * (long / 2 - GUIDE_X)
    page.fill([_box_between(edge, -SHORT_REACH, -side * LONG_REACH, SHORT_REACH)], COVERED_GRAY)
    page.line(edge, -SHORT_REACH, edge, SHORT_REACH, 1)
    for y in (-6, 0, 6):
        page.text(edge - side * 0.85, y, "Picture", 10, bold=True)
    left, name = -9.5 + side, "Left" if side < 0 else "Right"
    page.text(left, 3.6, f"{name} guide, for {short:g} x {long:g} cm paper", 16, bold=True, left=True)
    steps = [
        "1. Lay the two guides on a flat, level surface, with this text upright.",
        "2. Lay the picture's sheet over the grey strip of each, up to the black",
        "    line, with the sheets' far and near edges flush. Tape them together.",
        "3. Lay each marker's sheet, upright, over its grey corner.",
        "4. Tape everything flat. No grey should show.",
    ]
    page.lines(left, 2.6, steps, 11, left=True)
    page.ruler(left, -2.6)
    _draw_plan(page, paper, (left + 15.9, 0), 0.07, (side * GUIDE_X, 0))


def poster(page: Page, jpeg: bytes) -> None:
    _draw_picture(page, jpeg)
    for marker, (x, y) in MARKER_PLACES.items():
        page.marker(x, y, MARKER_SIDE, marker)
    page.text(0, 22, "nreal-observer anchor", 40, bold=True)
    page.lines(0, 19.5, ["Lay it flat and level, with this edge away from you.", GLASSES_ADVICE], 20)
    page.ruler(-5, -20)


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
    page.marker(0, 0, MARKER_SIDE, marker)
    page.text(0, 12, f"Spare marker {marker}", 16, bold=True)
    advice = [
        "Fix it flat anywhere that the camera will look: a wall, the floor, a table. It needs no measuring.",
        "Its place is learnt when the camera sees it together with the anchor. Use only one copy.",
    ]
    page.lines(0, 11.25, advice)
    page.ruler(-8, -11.3)


def _draw_picture(page: Page, jpeg: bytes) -> None:
    page.picture(jpeg, PICTURE)
    for marker, (x, _, z) in BORDER_MARKER_CENTRES.items():
        page.marker(100 * x, -100 * z, 100 * BORDER_MARKER_SIZE, marker)


def _box_between(x1: float, y1: float, x2: float, y2: float) -> Box:
    return min(x1, x2), min(y1, y2), abs(x2 - x1), abs(y2 - y1)


def _draw_plan(page: Page, paper: Size, centre: Size, scale: float, shaded: Size) -> None:
    """Draws a small plan of all seven sheets, and shades the one whose centre is at `shaded`."""
    landscape = (paper[1], paper[0])
    sheets = [((side * GUIDE_X, 0.0), landscape, "") for side in (-1, 1)]
    sheets += [
        ((0.0, 0.0), landscape, "picture"),
        *((place, paper, str(marker)) for marker, place in MARKER_PLACES.items()),
    ]
    for place, (width, height), label in sheets:
        x, y = centre[0] + scale * place[0], centre[1] + scale * place[1]
        box = (x - scale * width / 2, y - scale * height / 2, scale * width, scale * height)
        page.fill([box], 0.7 if place == shaded else 1.0)
        page.outline(box)
        page.text(x, y - 2 * scale, label, 170 * scale)
