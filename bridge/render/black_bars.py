"""Finds the black bars that a capture card or an editor puts around a picture of another shape.

FFmpeg's cropdetect is not in PyAV's wheels, and it takes any dark edge for a bar. Here, bars must be flat black, of
the same width on opposite sides, and end at a straight, sharp edge. A dark room or a fade does not look like that.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.render.layer import Rectangle

BRIGHTEST_BLACK = 26  # a card that mistakes the range gives 16, and an analogue one adds noise
NOISE = 6  # levels
LINES = 48  # that are sampled across each bar
MIN_EDGE_SHARE = 0.25  # of those lines must show the edge; in the others the picture may be black too
MIN_BLACK_SHARE = 0.9
MIN_BAR = 4  # pixels


class _Bars(NamedTuple):
    """The widths of two opposite bars, and their level."""

    before: int = 0
    after: int = 0
    black: float = 0


NO_BARS = _Bars()


class BarFinder:
    """Follows one camera's pictures. Bars that were found hold for as long as they stay black, as through a fade."""

    def __init__(self) -> None:
        self._size = (0, 0)
        self._sides = self._ends = NO_BARS

    @property
    def area(self) -> Rectangle | None:
        """The part of the last picture that lies between bars. None if it has no bars."""
        sides, ends, (width, height) = self._sides, self._ends, self._size
        if sides == ends == NO_BARS:
            return None
        return Rectangle(sides.before, ends.before, width - sides.after, height - ends.after)

    def update(self, rgb: NDArray[np.uint8]) -> None:
        height, width, _ = rgb.shape
        if (width, height) != self._size:
            self._size, self._sides, self._ends = (width, height), NO_BARS, NO_BARS
        self._sides = _side_bars(rgb[self._ends.before : height - self._ends.after], self._sides)
        self._ends = _side_bars(rgb[:, self._sides.before : width - self._sides.after].swapaxes(0, 1), self._ends)


def _side_bars(rgb: NDArray[np.uint8], known: _Bars) -> _Bars:
    height, width, _ = rgb.shape
    lines = rgb[:: max(height // LINES, 1)]
    if width < 16 * MIN_BAR or lines[:, :: width - 1].mean() > BRIGHTEST_BLACK:
        return NO_BARS  # an ordinary picture costs no more than this
    gray = np.asarray(cv2.cvtColor(np.ascontiguousarray(lines), cv2.COLOR_RGB2GRAY), np.float32)
    left, right = gray[:, : width // 2], gray[:, ::-1][:, : width // 2]
    reach = max(width // 240, 3)  # scaling and compression spread an edge over this many pixels

    def are_black(bars: _Bars) -> bool:
        """A little of them may be lit, as by a time code or a subtitle."""
        regions = (left[:, : max(bars.before - reach, 1)], right[:, : max(bars.after - reach, 1)])
        return all(np.mean(region <= bars.black + NOISE) >= MIN_BLACK_SHARE for region in regions)

    black = float(np.median([left[:, :MIN_BAR], right[:, :MIN_BAR]]))
    found = _Bars(_edge(left - black, reach), _edge(right - black, reach), black)
    known = known if known != NO_BARS and are_black(known) else NO_BARS
    if known != NO_BARS and abs(found.before - known.before) <= reach:
        return known  # so that the content's edge does not flicker
    is_pair = found.before and found.after and abs(found.before - found.after) <= max(width // 100, 4)
    return found if is_pair and black <= BRIGHTEST_BLACK and are_black(found) else known


def _edge(levels: NDArray[np.floating], reach: int) -> int:
    """The column at which the levels rise sharply from 0, or 0 if they do not."""
    first = int(np.argmax(np.mean(levels > NOISE, axis=0) >= MIN_EDGE_SHARE))
    if first < MIN_BAR or first + 4 * reach >= levels.shape[1]:
        return 0
    # Compression leaves ripples in the bar, so the edge is the first steep rise near there.
    rises = np.diff(levels[:, first - 1 : first + 3 * reach].mean(axis=0))
    edge = first + int(np.argmax(rises >= rises.max() / 2))
    outside, inside = levels[:, max(edge - reach, 0)], levels[:, edge + reach - 1]
    return edge if np.mean((inside > NOISE) & (outside < inside / 4)) >= MIN_EDGE_SHARE else 0
