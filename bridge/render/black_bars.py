"""Finds the black bars that a capture card or an editor puts around a picture of another shape.

FFmpeg's cropdetect is not in PyAV's wheels, and it takes any dark edge for a bar. Here, bars must be flat black, of
the same width on opposite sides, and end at a straight, sharp edge. A dark room or a fade does not look like that.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.render.layer import Rectangle

BRIGHTEST_BLACK = 26  # a card that mistakes the range gives 16, and an analogue one adds noise
NOISE = 3  # levels
LINES = 48  # that are sampled across each bar
MIN_EDGE_SHARE = 0.25  # of those lines must show the edge; in the others the picture may be black too
MIN_BAR = 4  # pixels


class BarFinder:
    """Follows one camera's pictures. Bars that were found hold for as long as they stay black, as through a fade."""

    def __init__(self) -> None:
        self._size = (0, 0)
        self._columns: tuple[int, int] | None = None
        self._rows: tuple[int, int] | None = None

    @property
    def area(self) -> Rectangle | None:
        """The part of the last picture that lies between bars. None if it has no bars."""
        if not (self._columns or self._rows):
            return None
        (left, right), (top, bottom) = self._columns or (0, self._size[0]), self._rows or (0, self._size[1])
        return Rectangle(left, top, right, bottom)

    def update(self, rgb: NDArray[np.uint8]) -> None:
        if (size := (rgb.shape[1], rgb.shape[0])) != self._size:
            self._size, self._columns, self._rows = size, None, None
        self._columns = _between_bars(rgb[slice(*self._rows or (None,))], self._columns)
        self._rows = _between_bars(rgb[:, slice(*self._columns or (None,))].swapaxes(0, 1), self._rows)


def _between_bars(rgb: NDArray[np.uint8], known: tuple[int, int] | None) -> tuple[int, int] | None:
    """The first column of the picture, and the one after its last."""
    height, width, _ = rgb.shape
    lines = rgb[:: max(height // LINES, 1)]
    if width < 16 * MIN_BAR or lines[:, :: width - 1].mean() > BRIGHTEST_BLACK:
        return None  # an ordinary picture costs no more than this
    gray = cv2.cvtColor(np.ascontiguousarray(lines), cv2.COLOR_RGB2GRAY).astype(np.float32)
    half, reach = width // 2, max(width // 240, 3)  # scaling and compression spread an edge over the reach
    sides = (gray[:, :half], gray[:, ::-1][:, :half])
    known_bars = (known[0], width - known[1]) if known else None
    if known_bars and not all(
        _is_black(side[:, : max(bar - reach, 1)]) for side, bar in zip(sides, known_bars, strict=True)
    ):
        known = None
    left, right = (_bar_width(side, reach) for side in sides)
    if not (left and right) or abs(left - right) > max(width // 100, 4):
        return known
    # Known bars stay as they are unless the new ones are clearly others, so that the content's edge does not flicker.
    return known if known and abs(left - known[0]) <= reach else (left, width - right)


def _bar_width(side: NDArray[np.float32], reach: int) -> int:
    """Of the bar that starts at the first column, or 0 if there is none."""
    black = float(np.median(side[:, :MIN_BAR]))
    is_lit = side > black + 2 * NOISE
    first = int(np.argmax(is_lit.mean(axis=0) >= MIN_EDGE_SHARE))
    if first < MIN_BAR or first + 4 * reach >= side.shape[1]:
        return 0
    # Compression leaves ripples in the bar, so the edge is the steepest rise near there.
    rises = np.diff(side[:, first - 1 : first + 3 * reach].mean(axis=0))
    edge = first + int(np.argmax(rises >= rises.max() / 2))
    outside, inside = side[:, max(edge - reach, 0)] - black, side[:, edge + reach - 1] - black
    is_sharp = np.mean((inside > 2 * NOISE) & (outside < inside / 4)) >= MIN_EDGE_SHARE
    return edge if is_sharp and _is_black(side[:, : max(edge - reach, 1)]) else 0


def _is_black(region: NDArray[np.float32]) -> bool:
    """A little may be lit, such as a time code or a subtitle."""
    black = float(np.median(region))
    return black <= BRIGHTEST_BLACK and float(np.mean(np.abs(region - black) <= 2 * NOISE)) >= 0.9
