"""The default anchor as a true-scale PDF, one marker to a sheet."""

from pathlib import Path

import numpy as np
from reportlab.lib.pagesizes import A4, LETTER
from reportlab.lib.units import cm
from reportlab.pdfgen.canvas import Canvas

from nreal_observer.calibration.board import DEFAULT_MARKER_CENTRES, DEFAULT_MARKER_SIZE, default_anchor, marker_cells
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.user_files import read_bytes

TITLE = "nreal-observer anchor"
PAPERS = {"a4": A4, "letter": LETTER}
METRE = 100 * cm
SIDE = DEFAULT_MARKER_SIZE * METRE
QUIET = 1.5 * cm  # left blank round the marker, so that its edge is found


def holds_sheets(path: Path) -> bool:
    """Whether the file is one that `write_sheets` made, so that nothing is lost by replacing it."""
    try:
        return f"/Title ({TITLE})".encode() in read_bytes(path)
    except UserError:
        return False


def write_sheets(path: Path, paper: str) -> None:
    width, height = PAPERS[paper]
    canvas = Canvas(str(path), pagesize=(width, height))
    canvas.setTitle(TITLE)
    canvas.setViewerPreference("PrintScaling", "None")
    dictionary = default_anchor().dictionary
    for marker in DEFAULT_MARKER_CENTRES:
        canvas.translate(width / 2, height / 2)  # so the marker's centre is the sheet's
        _draw_marker(canvas, marker_cells(dictionary, marker))
        _draw_centre_lines(canvas)
        _draw_heading(canvas, marker)
        _draw_ruler(canvas)
        _draw_plan(canvas, marker)
        canvas.showPage()
    canvas.save()


def _draw_marker(canvas: Canvas, cells: np.ndarray) -> None:
    cell = SIDE / len(cells)
    ink = canvas.beginPath()  # one path, as separate squares print with hairlines between them
    for row, column in np.argwhere(cells):
        ink.rect(-SIDE / 2 + column * cell, SIDE / 2 - (row + 1) * cell, cell, cell)
    canvas.drawPath(ink, stroke=0, fill=1)


def _draw_centre_lines(canvas: Canvas) -> None:
    canvas.setLineWidth(0.6)
    start, end = SIDE / 2 + QUIET, SIDE / 2 + QUIET + 0.5 * cm
    for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1)):
        canvas.line(x * start, y * start, x * end, y * end)


def _draw_heading(canvas: Canvas, marker: int) -> None:
    x, _, z = DEFAULT_MARKER_CENTRES[marker]
    canvas.setFont("Helvetica-Bold", 16)
    place = f"{'far' if z < 0 else 'near'} {'left' if x < 0 else 'right'}"
    canvas.drawCentredString(0, SIDE / 2 + 3.9 * cm, f"Marker {marker}: {place}")
    canvas.setFont("Helvetica", 10)
    canvas.drawCentredString(0, SIDE / 2 + 3.2 * cm, "Lay all four sheets flat, with this edge away from you.")
    canvas.drawCentredString(
        0,
        SIDE / 2 + 2.7 * cm,
        f"Measure between the centre lines: {abs(x) * 200:.0f} cm left to right, {abs(z) * 200:.0f} cm near to far.",
    )


def _draw_ruler(canvas: Canvas) -> None:
    left, base = -SIDE / 2, -SIDE / 2 - 3.4 * cm
    canvas.line(left, base, left + 10 * cm, base)
    canvas.setFont("Helvetica", 7)
    for mark in range(11):
        canvas.line(left + mark * cm, base, left + mark * cm, base + 0.3 * cm)
        canvas.drawCentredString(left + mark * cm, base + 0.4 * cm, str(mark))
    canvas.setFont("Helvetica", 9)
    canvas.drawString(
        left, base - 0.55 * cm, "This ruler must measure 10 cm. If not, print again at 100% (actual size)."
    )


def _draw_plan(canvas: Canvas, marker: int) -> None:
    """The whole anchor from above, with this sheet's place filled in."""
    scale, centre_x, centre_y = 3.4 * cm, SIDE / 2 - 1.5 * cm, -SIDE / 2 - 3.3 * cm
    side = DEFAULT_MARKER_SIZE * scale
    canvas.setFont("Helvetica", 9)
    for other, (x, _, z) in DEFAULT_MARKER_CENTRES.items():
        across, up = centre_x + x * scale, centre_y - z * scale
        canvas.setFillGray(0.75 if other == marker else 1)
        canvas.rect(across - side / 2, up - side / 2, side, side, fill=1)
        canvas.setFillGray(0)
        canvas.drawCentredString(across, up - 3, str(other))
    canvas.drawCentredString(centre_x, centre_y - 3, "+")
