"""Morphological anti-aliasing (MLAA): finds each edge's staircase, and shades it as the straight line would.

It touches only the pixels along edges, so in software it costs a small part of what MSAA does.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.base.arrays import Floats, Image

CONTRAST, STRONG_CONTRAST = 28, 80
MAX_EDGE_SHARE = 0.03  # of the pixels; more edges than this are a busy texture, which is smooth already
EVEN_BYTES, ROUNDING = np.uint32(0x00FF00FF), np.uint32(0x00800080)


def smooth_edges(rgba: Image) -> None:
    """Anti-aliases premultiplied pixels in place."""
    height, width, _ = rgba.shape
    if min(height, width) < 4:
        return
    grey, alpha = cv2.cvtColor(rgba, cv2.COLOR_RGBA2GRAY), cv2.extractChannel(rgba, 3)
    tones = np.asarray(cv2.addWeighted(grey, 0.6, alpha, 0.4, 0, grey), np.uint8)
    pixels = rgba.reshape(-1, 4).view(np.uint32).ravel()
    _blend(pixels, *_blend_weights(tones), step=width)
    at, upper, lower = _blend_weights(np.asarray(cv2.transpose(tones), np.uint8))
    _blend(pixels, at % height * width + at // height, upper, lower, step=1)


def _blend_weights(tones: Image) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Finds the horizontal edges.

    Returns the flat index of each pixel that has an edge below it, how much that pixel takes of the one below, and how
    much the one below takes of it.
    """
    width, flat = tones.shape[1], tones.ravel()
    differences = np.asarray(cv2.absdiff(tones[:-1], tones[1:]))
    differences[:, 0] = differences[:, -1] = 0
    for contrast in (CONTRAST, STRONG_CONTRAST):
        at = np.flatnonzero(differences > contrast)
        if len(at) < 1000 + MAX_EDGE_SHARE * differences.size:
            break
    breaks = np.ones(len(at) + 1, bool)
    breaks[1:-1] = at[1:] - at[:-1] != 1
    bounds = np.flatnonzero(breaks)
    starts, lengths = bounds[:-1], bounds[1:] - bounds[:-1]
    length, along = np.repeat(lengths, lengths), np.arange(len(at)) - np.repeat(starts, lengths)
    upper, lower = np.zeros((2, len(at)))
    for before, from_end in ((at[starts] - 1, along), (at[starts] + lengths - 1, length - 1 - along)):
        rows = before + width * np.arange(-1, 3)[:, None]
        crossed = np.abs(flat.take(rows, mode="clip").astype(np.int16) - flat.take(rows + 1, mode="clip")) > contrast
        # A stair step is one pixel high. At the end of a long run, a higher step is a true corner.
        is_long = lengths > 2
        up = crossed[1] & ~crossed[2] & ~(crossed[0] & is_long)
        down = crossed[2] & ~crossed[1] & ~(crossed[3] & is_long)
        # The line falls from half a pixel at this end to nothing at the run's middle.
        near, far = np.minimum(from_end, length / 2), np.minimum(from_end + 1, length / 2)
        area = (far - near) * (1 - (far + near) / length) / 2
        upper += area * np.repeat(up, lengths)
        lower += area * np.repeat(down, lengths)
    return at, upper, lower


def _blend(pixels: NDArray[np.uint32], at: NDArray[np.intp], upper: Floats, lower: Floats, step: int) -> None:
    first, second = pixels[at], pixels[at + step]
    for where, own, other, weights in ((at, first, second, upper), (at + step, second, first, lower)):
        changed = np.flatnonzero(weights > 0)
        own, other, weight = own[changed], other[changed], (256 * weights[changed] + 0.5).astype(np.uint32)
        # Two channels are blended at a time, each in one half of a 32-bit word.
        even = (own & EVEN_BYTES) * (256 - weight) + (other & EVEN_BYTES) * weight + ROUNDING
        odd = (own >> 8 & EVEN_BYTES) * (256 - weight) + (other >> 8 & EVEN_BYTES) * weight + ROUNDING
        pixels[where[changed]] = (even >> 8 & EVEN_BYTES) | (odd & ~EVEN_BYTES)
