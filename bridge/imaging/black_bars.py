"""Finds the black bars that a capture card or an editor puts around a picture of another shape.

FFmpeg's cropdetect is not in PyAV's wheels, and it takes any dark edge for a bar. Here, bars must be flat black, of
the same width on opposite sides, and end at a straight, sharp edge. A dark room or a fade does not look like that.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.calibration.base.arrays import Image

BRIGHTEST_BLACK = 26  # a capture card with the wrong range gives 16, and an analogue one adds noise
NOISE = 6  # levels
SAMPLED_LINES = 48  # across each bar
MIN_EDGE_SHARE = 0.25  # of those lines must show the edge; in the others, the picture may be black too
MIN_BLACK_SHARE = 0.9
MIN_BAR = 4  # pixels


class _Bars(NamedTuple):
    """The widths of two opposite bars, and their grey level."""

    before: int = 0
    after: int = 0
    black: float = 0


NO_BARS = _Bars()


class BarFinder:
    """Finds the bars in one camera's pictures. Known bars are kept while they stay black, as through a fade."""

    def __init__(self) -> None:
        self._size = (0, 0)
        self._pillarbox = self._letterbox = NO_BARS

    @property
    def area(self) -> Rectangle | None:
        """The part of the last picture that lies between the bars, or None if it has no bars."""
        pillarbox, letterbox, (width, height) = self._pillarbox, self._letterbox, self._size
        if pillarbox == letterbox == NO_BARS:
            return None
        return Rectangle(pillarbox.before, letterbox.before, width - pillarbox.after, height - letterbox.after)

    def update(self, rgb: Image) -> None:
        height, width, _ = rgb.shape
        if (width, height) != self._size:
            self._size, self._pillarbox, self._letterbox = (width, height), NO_BARS, NO_BARS
        self._pillarbox = _find_side_bars(rgb[self._letterbox.before : height - self._letterbox.after], self._pillarbox)
        between = rgb[:, self._pillarbox.before : width - self._pillarbox.after]
        self._letterbox = _find_side_bars(between.swapaxes(0, 1), self._letterbox)


def _find_side_bars(rgb: Image, known: _Bars) -> _Bars:
    """Returns the left and right bars. `known` holds those of the previous picture."""
    height, width, _ = rgb.shape
    lines = rgb[:: max(height // SAMPLED_LINES, 1)]
    if width < 16 * MIN_BAR or lines[:, :: width - 1].mean() > BRIGHTEST_BLACK:
        return NO_BARS  # an ordinary picture costs no more than this
    gray = np.asarray(cv2.cvtColor(np.ascontiguousarray(lines), cv2.COLOR_RGB2GRAY), np.float32)
    left, right = gray[:, : width // 2], gray[:, ::-1][:, : width // 2]
    edge_width = max(width // 240, 3)  # scaling and compression spread an edge over this many pixels

    def are_black(bars: _Bars) -> bool:
        """Tells whether both bars are black. A small part may be lit, as by a time code or a subtitle."""
        regions = (left[:, : max(bars.before - edge_width, 1)], right[:, : max(bars.after - edge_width, 1)])
        return all(np.mean(region <= bars.black + NOISE) >= MIN_BLACK_SHARE for region in regions)

    black = float(np.median([left[:, :MIN_BAR], right[:, :MIN_BAR]]))
    found = _Bars(_find_edge(left - black, edge_width), _find_edge(right - black, edge_width), black)
    known = known if known != NO_BARS and are_black(known) else NO_BARS
    if known != NO_BARS and abs(found.before - known.before) <= edge_width:
        return known  # so that the content's edge does not flicker
    is_pair = found.before and found.after and abs(found.before - found.after) <= max(width // 100, 4)
    return found if is_pair and black <= BRIGHTEST_BLACK and are_black(found) else known


def _find_edge(levels: NDArray[np.floating], edge_width: int) -> int:
    """Returns the column at which the levels rise sharply from 0, or 0 if they do not."""
    first = int(np.argmax(np.mean(levels > NOISE, axis=0) >= MIN_EDGE_SHARE))
    if first < MIN_BAR or first + 4 * edge_width >= levels.shape[1]:
        return 0
    # Compression leaves ripples in the bar, so the edge is the first steep rise near there.
    rises = np.diff(levels[:, first - 1 : first + 3 * edge_width].mean(axis=0))
    edge = first + int(np.argmax(rises >= rises.max() / 2))
    outside, inside = levels[:, max(edge - edge_width, 0)], levels[:, edge + edge_width - 1]
    return edge if np.mean((inside > NOISE) & (outside < inside / 4)) >= MIN_EDGE_SHARE else 0
