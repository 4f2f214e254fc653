"""Sub-pixel marker corners, from lines fitted along the four edges.

Blur rounds a corner off, so a corner finder places it inside the marker. It leaves an edge where it was.
Arrays here are indexed by marker, side, place along the side and step across it, in that order.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.lens import Floats, Lens

ALONG = np.linspace(0.15, 0.85, 12)  # where each edge is probed, clear of the corners
ACROSS = np.linspace(-1, 1, 13)
MIN_CONTRAST = 12.0  # grey levels


def refine_corners(gray: NDArray[np.uint8], corners: Floats, cells: int, lens: Lens) -> Floats:
    """Improves the clockwise corners of dark markers `cells` wide. One with an unclear edge is left as it was."""
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN marks what could not be fitted
        # The second pass is centred on the edge, which removes the first one's pull toward its start.
        for _ in range(2 if len(corners) else 0):
            corners = _fit_once(gray, corners, cells, lens)
    return corners


def _fit_once(gray: NDArray[np.uint8], corners: Floats, cells: int, lens: Lens) -> Floats:
    sides = np.roll(corners, -1, axis=1) - corners
    outward = sides[..., ::-1] * (1, -1) / np.linalg.norm(sides, axis=-1, keepdims=True)
    width = 2 * np.abs(np.sum((corners.mean(axis=1, keepdims=True) - corners) * outward, axis=-1))
    reach = np.clip(0.6 * width / cells, 1.2, 5.0)  # stay within the black border
    step = (outward * reach[..., None])[:, :, None]

    # Edges are straight among rays, and curved in a distorted picture.
    rays = lens.unproject(corners)
    starts = lens.project(rays[:, :, None] + ALONG[:, None] * (np.roll(rays, -1, axis=1) - rays)[:, :, None])
    rises = np.diff(_sample(gray, starts[..., None, :] + ACROSS[:, None] * step[..., None, :])).clip(min=0)
    contrast = rises.sum(axis=-1)
    offsets = rises @ ((ACROSS[1:] + ACROSS[:-1]) / 2) / np.maximum(contrast, 1e-6)
    crossings = lens.unproject(starts + offsets[..., None] * step)
    clear = (contrast > MIN_CONTRAST) & ~np.isnan(crossings[..., 0])

    lines = _lines_through(np.nan_to_num(crossings), clear)
    meetings = np.cross(np.roll(lines, 1, axis=1), lines)
    refined = lens.project(meetings[..., :2] / meetings[..., 2:])
    is_sound = clear.sum(axis=-1).min(axis=1) >= len(ALONG) // 2
    is_sound &= np.linalg.norm(refined - corners, axis=-1).max(axis=1) < 3 * reach.max(axis=1)
    return np.where(is_sound[:, None, None], refined, corners)


def _sample(gray: NDArray[np.uint8], probes: Floats) -> Floats:
    x, y = np.nan_to_num(probes).reshape(-1, len(ALONG) * len(ACROSS), 2).transpose(2, 0, 1).astype("f4", order="C")
    levels = cv2.remap(gray, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(levels, dtype=np.float64).reshape(probes.shape[:-1])


def _lines_through(points: Floats, used: NDArray[np.bool_]) -> Floats:
    """`(a, b, c)` of each side's best line `ax + by + c = 0`."""
    weights = used[..., None]
    centres = (points * weights).sum(axis=-2) / weights.sum(axis=-2)
    x, y = np.moveaxis((points - centres[..., None, :]) * weights, -1, 0)
    angles = 0.5 * np.arctan2(2 * (x * y).sum(axis=-1), (x * x - y * y).sum(axis=-1))
    normals = np.stack([-np.sin(angles), np.cos(angles)], axis=-1)
    return np.concatenate([normals, -(normals * centres).sum(axis=-1, keepdims=True)], axis=-1)
