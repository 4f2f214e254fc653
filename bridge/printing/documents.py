"""Builds the files that `board` writes: the PDF, the picture for Unity, and a note of the picture's size."""

import io
from collections.abc import Callable
from functools import cache, partial

from PIL import Image
from reportlab import rl_config
from reportlab.pdfgen.canvas import Canvas

from nreal_observer.bridge.printing import sheets
from nreal_observer.bridge.printing.page import Page, Size
from nreal_observer.bridge.printing.picture import PX_PER_CM, anchor_picture
from nreal_observer.calibration.markers.board import DEFAULT_MARKER_CENTRES, PICTURE_SIZE, SPARE_MARKERS

TITLE = "nreal-observer anchor"
PAPERS: dict[str, Size] = {"a4": (21.0, 29.7), "letter": (21.59, 27.94)}
POSTERS: dict[str, Size] = {"a4": (84.1, 59.4), "letter": (91.44, 60.96)}  # A1, and 36 x 24 inches

PageDrawing = tuple[Size, Callable[[Page], None]]


def sheets_pdf(paper: str, spares: int, printer_scale: float = 1.0) -> bytes:
    portrait = PAPERS[paper]
    landscape = (portrait[1], portrait[0])
    drawings: list[PageDrawing] = [
        *((portrait, partial(sheets.marker_sheet, paper=portrait, marker=each)) for each in DEFAULT_MARKER_CENTRES),
        (landscape, partial(sheets.picture_sheet, jpeg=picture_jpeg())),
        *((landscape, partial(sheets.guide_sheet, paper=portrait, side=side)) for side in (-1, 1)),
        (portrait, sheets.charuco_sheet),
        (portrait, sheets.wearer_sheet),
        *((portrait, partial(sheets.spare_sheet, marker=marker)) for marker in SPARE_MARKERS[:spares]),
    ]
    return _pdf(drawings, printer_scale)


def poster_pdf(paper: str, printer_scale: float = 1.0) -> bytes:
    return _pdf([(POSTERS[paper], partial(sheets.poster, jpeg=picture_jpeg()))], printer_scale)


@cache
def picture_jpeg() -> bytes:
    file, dpi = io.BytesIO(), round(2.54 * PX_PER_CM)
    picture = Image.fromarray(anchor_picture())
    picture.save(file, "JPEG", quality=92, subsampling=0, dpi=(dpi, dpi), comment=f"{TITLE} picture")
    return file.getvalue()


def picture_note() -> bytes:
    return (
        f"# The {TITLE} picture, for NRSDK's image tracking. In Unity, select the JPEG, choose\n"
        "# Assets > Create > NRSDK > TrackingImageDatabase, and enter this width. Lengths are in metres.\n"
        f"format_version = 1\nwidth = {PICTURE_SIZE[0]}\nheight = {PICTURE_SIZE[1]}\n"
    ).encode()


def _pdf(drawings: list[PageDrawing], printer_scale: float) -> bytes:
    rl_config.useA85 = 0  # encoding the picture as ASCII85 is slow, and of no use in a file
    file = io.BytesIO()
    canvas = Canvas(file, invariant=True)
    canvas.setTitle(TITLE)
    canvas.setViewerPreference("PrintScaling", "None")
    for size, draw in drawings:
        draw(Page(canvas, size, printer_scale))
        canvas.showPage()
    canvas.save()
    return file.getvalue()
