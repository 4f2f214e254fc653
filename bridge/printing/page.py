"""Drawing on a PDF page, at true size."""

import io
from collections.abc import Iterable

import numpy as np
from reportlab.lib.units import cm
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from nreal_observer.calibration.markers.board import default_anchor, marker_cells
from nreal_observer.calibration.markers.ruler import RULER_CM

Size = tuple[float, float]
Box = tuple[float, float, float, float]  # left, bottom, width, height

BANK_CARD_CM = 8.56  # ISO/IEC 7810, ID-1
POINT = 1 / cm


class Page:
    """A page to draw on in centimetres, from its centre, with Y up.

    `printer_scale` is the factor by which the printer changes every length. The page is scaled to undo it.
    """

    def __init__(self, canvas: Canvas, size: Size, printer_scale: float) -> None:
        self._canvas = canvas
        self._printer_scale = printer_scale
        canvas.setPageSize((size[0] * cm, size[1] * cm))
        canvas.translate(size[0] * cm / 2, size[1] * cm / 2)
        canvas.scale(cm / printer_scale, cm / printer_scale)

    def text(self, x: float, y: float, text: str, points: float = 10, bold: bool = False, left: bool = False) -> None:
        self._canvas.setFont("Helvetica-Bold" if bold else "Helvetica", points * POINT)
        (self._canvas.drawString if left else self._canvas.drawCentredString)(x, y, text)

    def lines(self, x: float, top: float, lines: Iterable[str], points: float = 10, left: bool = False) -> None:
        for index, line in enumerate(lines):
            self.text(x, top - 1.4 * points * POINT * index, line, points, left=left)

    def line(self, x1: float, y1: float, x2: float, y2: float, points: float = 0.6) -> None:
        self._canvas.setLineWidth(points * POINT)
        self._canvas.line(x1, y1, x2, y2)

    def fill(self, boxes: Iterable[Box], gray: float = 0.0) -> None:
        ink = self._canvas.beginPath()  # one path, as separate squares print with hairlines between them
        for box in boxes:
            ink.rect(*box)
        self._canvas.setFillGray(gray)
        self._canvas.drawPath(ink, stroke=0, fill=1, fillMode=1)
        self._canvas.setFillGray(0)

    def outline(self, box: Box, dashed: bool = False) -> None:
        self._canvas.setLineWidth(0.5 * POINT)
        self._canvas.setDash([0.1, 0.15] if dashed else [])
        self._canvas.rect(*box)
        self._canvas.setDash([])

    def cells(self, x: float, y: float, side: float, ink: np.ndarray) -> None:
        """Draws a square grid of cells about a centre. A cell is black where `ink` is true."""
        cell = side / len(ink)
        self.fill(
            (x - side / 2 + column * cell, y + side / 2 - (row + 1) * cell, cell, cell)
            for row, column in np.argwhere(ink).tolist()
        )

    def marker(self, x: float, y: float, side: float, marker: int) -> None:
        self.cells(x, y, side, marker_cells(default_anchor().dictionary, marker))

    def picture(self, jpeg: bytes, size: Size) -> None:
        self._canvas.drawImage(ImageReader(io.BytesIO(jpeg)), -size[0] / 2, -size[1] / 2, *size)

    def ruler(self, left: float, base: float, caption: bool = True) -> None:
        """Draws a 10 cm ruler, with which the user checks the print's scale."""
        self.line(left, base, left + RULER_CM, base)
        for mark in range(10 * RULER_CM + 1):
            tall = 0.26 if mark % 10 == 0 else 0.17 if mark % 5 == 0 else 0.1
            self.line(left + mark / 10, base, left + mark / 10, base + tall, 0.6 if mark % 10 == 0 else 0.3)
        for mark in range(RULER_CM + 1):
            self.text(left + mark, base + 0.32, str(mark), 6)
        if caption:
            self.line(left + BANK_CARD_CM, base, left + BANK_CARD_CM, base - 0.2)
            self.text(left + BANK_CARD_CM - 2.75, base - 0.27, "a bank card reaches to here", 6, left=True)
            self.lines(left, base - 0.65, self._ruler_advice(), 8, left=True)

    def _ruler_advice(self) -> list[str]:
        if self._printer_scale != 1:
            measured = f"{RULER_CM * self._printer_scale:.4g} cm"
            return [f"Corrected for a printer that made this ruler {measured}. It must now be {RULER_CM} cm."]
        return [
            f"This must be {RULER_CM} cm. If not, print at 100% (actual size), or give the",
            "length that you measure, as in: nreal-observer serve --measured 9.7",
        ]
