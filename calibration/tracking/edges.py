"""Sub-pixel marker corners, from lines fitted along the four edges.

Blur rounds a corner off, so a corner finder places it inside the marker. It leaves an edge where it was.
Arrays here are indexed by marker, side, place along the side and step across it, in that order.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.lens import Floats, Lens
from nreal_observer.calibration.tracking.view import cross

ALONG = np.linspace(0.15, 0.85, 12)  # where each edge is probed, clear of the corners
ACROSS = np.linspace(-1, 1, 13)
MIN_CONTRAST = 12.0  # grey levels
NEXT, PREVIOUS = np.array([1, 2, 3, 0]), np.array([3, 0, 1, 2])


def refine_corners(gray: NDArray[np.uint8], corners: Floats, cells: int, lens: Lens) -> Floats:
    """Improves the clockwise corners of dark markers `cells` wide. One with an unclear edge is left as it was."""
    return fit_edges(gray, corners, cells, lens)[0]


def fit_edges(
    gray: NDArray[np.uint8], corners: Floats, cells: int, lens: Lens, passes: int = 2
) -> tuple[Floats, Floats]:
    """Also each marker's raggedness: by how many pixels its worst edge is not straight, or NaN if unclear."""
    raggedness = np.zeros(0)
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN marks what could not be fitted
        # The second pass is centred on the edge, which removes the first one's pull toward its start.
        for _ in range(passes if len(corners) else 0):
            corners, raggedness = _fit_once(gray, corners, cells, lens)
    return corners, raggedness


def _fit_once(gray: NDArray[np.uint8], corners: Floats, cells: int, lens: Lens) -> tuple[Floats, Floats]:
    sides = corners[:, NEXT] - corners
    outward = sides[..., ::-1] * (1, -1) / np.linalg.norm(sides, axis=-1, keepdims=True)
    width = 2 * np.abs(np.sum((corners.mean(axis=1, keepdims=True) - corners) * outward, axis=-1))
    reach = np.clip(0.6 * width / cells, 1.2, 5.0)  # stay within the black border
    step = (outward * reach[..., None])[:, :, None]

    # Edges are straight among rays, and curved in a distorted picture.
    rays = lens.unproject(corners)
    starts = lens.project(rays[:, :, None] + ALONG[:, None] * (rays[:, NEXT] - rays)[:, :, None])
    levels = _sample(gray, starts[..., None, :] + ACROSS[:, None] * step[..., None, :])
    rises = np.maximum(levels[..., 1:] - levels[..., :-1], 0)
    contrast = rises.sum(axis=-1)
    offsets = rises @ ((ACROSS[1:] + ACROSS[:-1]) / 2) / np.maximum(contrast, 1e-6)
    crossings = lens.unproject(starts + offsets[..., None] * step)
    clear = (contrast > MIN_CONTRAST) & ~np.isnan(crossings[..., 0])

    lines = _lines_through(np.where(clear[..., None], crossings, 0), clear)
    meetings = cross(lines[:, PREVIOUS], lines)
    refined = lens.project(meetings[..., :2] / meetings[..., 2:])
    is_sound = clear.sum(axis=-1).min(axis=1) >= len(ALONG) // 2
    is_sound &= np.linalg.norm(refined - corners, axis=-1).max(axis=1) < 3 * reach.max(axis=1)
    misses = np.where(clear, np.einsum("mspi,msi->msp", crossings, lines[..., :2]) + lines[..., 2:], 0)
    raggedness = lens.fx * np.sqrt(((misses**2).sum(axis=-1) / clear.sum(axis=-1)).max(axis=1))
    return np.where(is_sound[:, None, None], refined, corners), np.where(is_sound, raggedness, np.nan)


def _sample(gray: NDArray[np.uint8], probes: Floats) -> Floats:
    places = cv2.patchNaNs(probes.reshape(-1, len(ALONG) * len(ACROSS), 2).astype(np.float32))
    levels = cv2.remap(gray, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(levels, dtype=np.float64).reshape(probes.shape[:-1])


def _lines_through(points: Floats, used: NDArray[np.bool_]) -> Floats:
    """`(a, b, c)` of each side's best line `ax + by + c = 0`."""
    counts = used.sum(axis=-1)
    centres = points.sum(axis=-2) / counts[..., None]  # the others are zero
    arms = (points - centres[..., None, :]) * used[..., None]
    moments = arms.swapaxes(-1, -2) @ arms
    angles = 0.5 * np.arctan2(2 * moments[..., 0, 1], moments[..., 0, 0] - moments[..., 1, 1])
    lines = np.empty((*angles.shape, 3))
    lines[..., 0], lines[..., 1] = -np.sin(angles), np.cos(angles)
    lines[..., 2] = -lines[..., 0] * centres[..., 0] - lines[..., 1] * centres[..., 1]
    return lines
