"""Measures how wide a picture's step edges are, which is the sum of the lens's softness and the motion blur."""

from typing import NamedTuple

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats, Image

CELLS_ACROSS = 48  # the strongest edge in each cell is tried
HALF_PROFILE, STEP = 20, 0.5  # unit pixels
ALONG = (-3.0, -1.5, 0.0, 1.5, 3.0)  # unit pixels; these profiles are averaged, against noise
MIN_CONTRAST = 35  # levels
FOOT = 0.12  # an edge ends where its slope has fallen to this share of the steepest
MAX_RIPPLE = 0.2  # of the contrast, on either side of the edge and along it
RISE_IN_SIGMAS = 1.683  # a Gaussian edge rises from 20% to 80% in this many


class Edges(NamedTuple):
    """Isolated, straight step edges."""

    pixels: Floats
    normals: Floats
    contrasts: Floats  # levels
    sigmas_px: Floats  # of the Gaussian that rises as steeply. The profile's own resampling is in it


def find_edges(gray: Image) -> Edges:
    unit = max(max(gray.shape) / 1280, 1.0)
    pixels, normals = _candidates(gray)
    if not len(pixels):
        return Edges(pixels, normals, np.zeros(0), np.zeros(0))
    offsets = np.arange(-HALF_PROFILE * unit, HALF_PROFILE * unit + STEP / 2, STEP)
    tangents = normals[:, ::-1] * (1, -1)
    lines = pixels[:, None] + unit * np.array(ALONG)[:, None] * tangents[:, None]
    places = (lines[:, :, None] + offsets[:, None] * normals[:, None, None]).astype(np.float32)
    x, y = places.reshape(-1, len(offsets), 2).transpose(2, 0, 1)
    samples = cv2.remap(gray.astype(np.float32), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    rises, contrasts, is_step = _rises(np.asarray(samples, np.float64).reshape(len(pixels), len(ALONG), -1))
    return Edges(pixels[is_step], normals[is_step], contrasts[is_step], rises[is_step] * STEP / RISE_IN_SIGMAS)


def _candidates(gray: Image) -> tuple[Floats, Floats]:
    """Returns the pixel of each cell where the gradient is strongest and has one direction, and that direction."""
    shrink = max(max(gray.shape) // 1280, 1)
    small = cv2.resize(gray, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    smooth = cv2.GaussianBlur(small.astype(np.float32), (0, 0), 1.2)
    dx, dy = cv2.Sobel(smooth, -1, 1, 0, scale=1 / 8), cv2.Sobel(smooth, -1, 0, 1, scale=1 / 8)
    xx, xy, yy = (cv2.blur(a * b, (7, 7)) for a, b in ((dx, dx), (dx, dy), (dy, dy)))
    coherence = cv2.magnitude(xx - yy, 2 * xy) / (xx + yy + 1e-3)
    strength = cv2.magnitude(dx, dy) * (coherence > 0.9)
    cell = max(max(small.shape) // CELLS_ACROSS, 8)
    rows, columns = (max(side // cell - 2, 0) for side in small.shape)  # the outermost cells may hold a frame's border
    inner = strength[cell : (rows + 1) * cell, cell : (columns + 1) * cell]
    cells = inner.reshape(rows, cell, columns, cell).transpose(0, 2, 1, 3).reshape(-1, cell * cell)
    kept = np.flatnonzero(cells.max(axis=1) > 1.5)
    (row, column), (down, across) = np.divmod(kept, max(columns, 1)), np.divmod(cells[kept].argmax(axis=1), cell)
    x, y = (column + 1) * cell + across, (row + 1) * cell + down
    angles = np.arctan2(2 * xy[y, x], (xx - yy)[y, x]) / 2
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    uphill = np.sign(normals[:, 0] * dx[y, x] + normals[:, 1] * dy[y, x])
    return (np.column_stack([x, y]) + 0.5) * shrink - 0.5, normals * uphill[:, None]


def _rises(samples: Floats) -> tuple[Floats, Floats, Flags]:
    """Returns the samples in which each edge rises from 20% to 80%, its contrast, and whether it is a clean step."""
    profiles = samples.mean(axis=1)
    (count, length), slopes = profiles.shape, np.gradient(profiles, axis=1)
    index, rows, middle = np.arange(length), np.arange(count), length // 2
    peaks = middle - 3 + slopes[:, middle - 3 : middle + 4].argmax(axis=1)
    is_level = slopes < FOOT * slopes[rows, peaks][:, None]
    starts = np.where(is_level & (index < peaks[:, None]), index, 0).max(axis=1)
    ends = np.where(is_level & (index > peaks[:, None]), index, length - 1).min(axis=1)
    # Each side's level is read just beyond the edge. A thin line or a texture has no level there.
    plateau = np.maximum((ends - starts) // 3, 4)[:, None]
    before, after = starts[:, None] - index, index - ends[:, None]
    sides = [(beyond >= 0) & (beyond <= plateau) for beyond in (before, after)]
    low, high = ((profiles * side).sum(axis=1) / side.sum(axis=1) for side in sides)
    contrast = np.maximum(high - low, 1e-3)
    shares = (profiles - low[:, None]) / contrast[:, None]
    ripple = np.maximum(np.abs(shares * sides[0]), np.abs((shares - 1) * sides[1])).max(axis=1)
    bend = np.ptp(samples[rows, :, peaks], axis=1) / contrast
    # The time that a rising profile spends between two levels, with each step's part counted exactly.
    first, second = shares[:, :-1], shares[:, 1:]
    parts = (second.clip(0.2, 0.8) - first.clip(0.2, 0.8)) / np.maximum(second - first, 1e-6)
    rises = (parts.clip(0, 1) * ((before[:, :-1] <= 0) & (after[:, :-1] < 0))).sum(axis=1)
    is_whole = (starts > 3) & (ends < length - 4) & (rises > 0)
    return rises, contrast, is_whole & (contrast > MIN_CONTRAST) & (ripple < MAX_RIPPLE) & (bend < 1.5 * MAX_RIPPLE)
