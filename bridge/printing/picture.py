"""Draws the picture that the glasses track: confetti on flowing bands, under an outline of the glasses.

Apps have it in their image databases and people have it on paper, so it must never change. That is why it uses
only `Random.random`, whose sequence is the same in every Python, and decides nothing from pixels.

Image trackers want corners of strong contrast in grey, of many sizes, everywhere, and never twice the same. All the
shapes are dark on light, as from some distance a light shape on dark is mistaken for a marker.
"""

import math
from functools import cache
from random import Random

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.markers.board import (
    BORDER_MARKER_CENTRES,
    BORDER_MARKER_SIZE,
    PICTURE_SIZE,
    default_anchor,
    marker_cells,
)

Color = tuple[int, int, int]

PX_PER_CM = 80
WIDTH, HEIGHT = (100 * side for side in PICTURE_SIZE)  # lengths here are in cm from the centre, right and down
CORNER = 4.3  # left white for a marker and its margin
NAVY, WHITE = (20, 33, 66), (255, 255, 255)
DARK: list[Color] = [NAVY, (10, 92, 104), (158, 36, 62), (62, 40, 110)]
CREAM, GOLD, MINT, PEACH, LILAC = (255, 249, 235), (255, 208, 96), (168, 228, 214), (255, 186, 164), (214, 204, 248)
BANDS = [CREAM, MINT, GOLD, CREAM, LILAC, PEACH, CREAM, MINT, CREAM, GOLD, PEACH]
CHIPS = ((2.1, 25), (1.3, 120), (0.8, 500), (0.5, 1800), (0.3, 5000), (0.19, 4000))  # radius, and tries at finding room
# Seen from above, with the eyes at the origin: an arm, the front, the other arm.
GLASSES = np.array([(-7.1, 7.6), (-7.4, -1.9), (-6.4, -3.0), (0, -3.3), (6.4, -3.0), (7.4, -1.9), (7.1, 7.6)])
ARROW = np.array([(0, -6.4), (1.3, -4.9), (0.5, -4.9), (0.5, -4.1), (-0.5, -4.1), (-0.5, -4.9), (-1.3, -4.9)])


@cache
def anchor_picture() -> Image:
    """Returns the picture in RGB, with white corners. Its centre is the origin, and its top edge is toward -Z."""
    picture = _bands()
    _scatter_chips(picture)
    _draw_glasses(picture)
    corner = round(CORNER * PX_PER_CM)
    for rows in (slice(corner), slice(-corner, None)):
        picture[rows, :corner] = picture[rows, -corner:] = WHITE
    picture.flags.writeable = False
    return picture


def printed_picture(margin: float = 0.015) -> tuple[Image, tuple[float, float]]:
    """Returns the picture as it is printed, with its markers and a white margin, and the size of that in metres."""
    pad, side = round(100 * margin * PX_PER_CM), round(100 * BORDER_MARKER_SIZE * PX_PER_CM)
    sheet = np.pad(anchor_picture(), ((pad, pad), (pad, pad), (0, 0)), constant_values=255)
    dictionary = default_anchor().dictionary
    for marker, (x, _, z) in BORDER_MARKER_CENTRES.items():
        cells = marker_cells(dictionary, marker)
        ink = np.kron(cells, np.ones((side // len(cells),) * 2, bool))
        left, top = np.rint((100 * np.array([x, z]) + (WIDTH / 2, HEIGHT / 2)) * PX_PER_CM - side / 2 + pad).astype(int)
        sheet[top : top + side, left : left + side][ink] = 0
    return sheet, (sheet.shape[1] / PX_PER_CM / 100, sheet.shape[0] / PX_PER_CM / 100)


def _bands() -> Image:
    size = (round(WIDTH * PX_PER_CM), round(HEIGHT * PX_PER_CM))
    x, y = np.meshgrid(*(((np.arange(side // 8) + 0.5) * 8 - side / 2) / PX_PER_CM for side in size))
    flow = 0.62 * x + 0.78 * y + 1.7 * np.sin(0.31 * x - 0.22 * y + 0.8) + 0.6 * np.sin(0.57 * x - 0.49 * y + 2.9)
    bands = cv2.resize((flow / 2.7 + len(BANDS) / 2).astype(np.float32), size).clip(0, len(BANDS) - 1).astype(np.uint8)
    return np.asarray(cv2.blur(np.array(BANDS, np.uint8)[bands], (3, 3)), np.uint8)


def _scatter_chips(picture: Image) -> None:
    random = Random(7)
    taken = np.empty((0, 3))
    for largest, tries in CHIPS:
        for _ in range(tries):
            radius = largest * (0.8 + 0.2 * random.random())
            x, y = (random.random() - 0.5) * WIDTH, (random.random() - 0.5) * HEIGHT
            if (np.hypot(taken[:, 0] - x, taken[:, 1] - y) > 0.86 * (taken[:, 2] + radius) + 0.04).all():
                taken = np.vstack([taken, (x, y, radius)])
                color = DARK[int(random.random() ** 1.5 * len(DARK))]
                cv2.fillPoly(picture, [_in_pixels(radius * _chip(random) + (x, y))], color, cv2.LINE_AA, shift=4)


def _chip(random: Random) -> Floats:
    """Returns the corners of an uneven triangle, star or arrowhead, within the unit circle."""
    reaches = ([1, 1, 1], [1, 0.42] * 4, [1, 1, 1], [1, 0.5] * 5, [1, 1, 0.1, 1], [1, 0.35] * 3)
    reach = np.array(reaches[int(random.random() * len(reaches))], np.float64)
    jitter = np.array([(random.random(), random.random()) for _ in reach])
    angles = math.tau * (random.random() + (np.arange(len(reach)) + 0.45 * jitter[:, 0]) / len(reach))
    reach *= 1 - 0.2 * jitter[:, 1]
    return np.column_stack([reach * np.cos(angles), reach * np.sin(angles)])


def _draw_glasses(picture: Image) -> None:
    glasses, arrow = [_in_pixels(GLASSES)], [_in_pixels(ARROW)]
    lenses = [_in_pixels(np.array([(1.4, -2.45), (5.7, -2.25)]) * (side, 1)) for side in (-1, 1)]
    for color, extra in ((WHITE, 0.5), (NAVY, 0.0)):
        for lines, is_closed, thickness in ((glasses, False, 0.4), (lenses, False, 1.3), (arrow, True, 0.05)):
            cv2.polylines(picture, lines, is_closed, color, round((thickness + extra) * PX_PER_CM), cv2.LINE_AA, 4)
    cv2.fillPoly(picture, arrow, NAVY, cv2.LINE_AA, shift=4)


def _in_pixels(points: Floats) -> NDArray[np.int32]:
    """Converts centimetres to sixteenths of a pixel, as OpenCV's drawing takes them with a shift of 4."""
    return np.asarray(np.rint(16 * ((points + np.array([WIDTH, HEIGHT]) / 2) * PX_PER_CM - 0.5)), np.int32)
