"""Refines a marker's corners to sub-pixel accuracy, by fitting a line to each of its four edges.

Blur rounds a corner off, so a corner finder places it inside the marker. It moves an edge far less, and
`edge_bias.py` measures by how much.
Arrays here are indexed by marker, side, place along the side and step across it, in that order.
"""

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats, Image
from nreal_observer.calibration.geometry.camera_pose import cross
from nreal_observer.calibration.geometry.lens import Lens

ALONG = np.linspace(0.15, 0.85, 12)  # where each edge is probed, clear of the corners
ACROSS = np.linspace(-1, 1, 13)
BETWEEN = (ACROSS[1:] + ACROSS[:-1]) / 2
MAX_REACH_PX = 5.0
MIN_CONTRAST = 12.0  # grey levels
NEXT, PREVIOUS = np.array([1, 2, 3, 0]), np.array([3, 0, 1, 2])


def refine_corners(gray: Image, corners: Floats, cells: int, lens: Lens) -> Floats:
    """Refines the clockwise corners of dark markers that are `cells` wide. A marker with an unclear edge is kept."""
    return fit_edges(gray, corners, cells, lens)[0]


def fit_edges(gray: Image, corners: Floats, cells: int, lens: Lens, passes: int = 2) -> tuple[Floats, Floats, Floats]:
    """Returns the corners, the RMS pixels by which each marker's worst edge is not straight, and each probe's contrast.

    A marker with an unclear edge keeps its corners, and its RMS is NaN.
    """
    edge_rms = np.zeros(0)
    contrast: Floats = np.zeros((0, 4, len(ALONG)))
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN marks what could not be fitted
        # The second pass is centred on the edge, which removes the first pass's bias toward its start.
        for _ in range(passes if len(corners) else 0):
            corners, edge_rms, contrast = _fit_once(gray, corners, cells, lens)
    return corners, edge_rms, contrast


def side_geometry(corners: Floats, cells: int) -> tuple[Floats, Floats]:
    """Returns each side's outward normal, and the width in pixels of a cell across that side."""
    sides = corners[:, NEXT] - corners
    outward = sides[..., ::-1] * (1, -1) / np.hypot(sides[..., :1], sides[..., 1:])
    width = 2 * np.abs(((corners.sum(axis=1, keepdims=True) / 4 - corners) * outward).sum(axis=-1))
    return outward, width / cells


def reach_for(cell_px: Floats) -> Floats:
    """Returns how many pixels a probe extends to each side of an edge. It stays within the cells beside the edge."""
    return np.minimum(np.maximum(0.6 * cell_px, 1.2), MAX_REACH_PX)


def probe_edges(gray: Image, starts: Floats, steps: Floats) -> tuple[Floats, Floats]:
    """Probes from `starts - steps` to `starts + steps`. Returns where the level rises, from -1 to 1, and how much."""
    places = starts[..., None, :] + ACROSS[:, None] * steps[..., None, :]
    flat = cv2.patchNaNs(places.astype(np.float32).reshape(len(starts), -1, 2))
    sampled = cv2.remap(gray, flat, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    levels = np.asarray(sampled, dtype=np.float64).reshape(*starts.shape[:-1], -1)
    rises = np.maximum(levels[..., 1:] - levels[..., :-1], 0)
    contrast = rises.sum(axis=-1)
    return rises @ BETWEEN / np.maximum(contrast, 1e-6), contrast


def _fit_once(gray: Image, corners: Floats, cells: int, lens: Lens) -> tuple[Floats, Floats, Floats]:
    outward, cell_px = side_geometry(corners, cells)
    reach = reach_for(cell_px)
    step = (outward * reach[..., None])[:, :, None]

    # An edge is straight after undistortion, and curved in the picture.
    rays = lens.unproject(corners)
    starts = lens.project(rays[:, :, None] + ALONG[:, None] * (rays[:, NEXT] - rays)[:, :, None])
    offsets, contrast = probe_edges(gray, starts, step)
    crossings = lens.unproject(starts + offsets[..., None] * step)
    clear = (contrast > MIN_CONTRAST) & ~np.isnan(crossings[..., 0])

    lines = _lines_through(np.where(clear[..., None], crossings, 0), clear)
    intersections = cross(lines[:, PREVIOUS], lines)
    refined = lens.project(intersections[..., :2] / intersections[..., 2:])
    is_valid = clear.sum(axis=-1).min(axis=1) >= len(ALONG) // 2
    is_valid &= np.linalg.norm(refined - corners, axis=-1).max(axis=1) < 3 * reach.max(axis=1)
    residuals = np.where(clear, np.einsum("mspi,msi->msp", crossings, lines[..., :2]) + lines[..., 2:], 0)
    edge_rms = lens.fx * np.sqrt(((residuals**2).sum(axis=-1) / clear.sum(axis=-1)).max(axis=1))
    return np.where(is_valid[:, None, None], refined, corners), np.where(is_valid, edge_rms, np.nan), contrast


def _lines_through(points: Floats, used: Flags) -> Floats:
    """Returns `(a, b, c)` of each side's best line `ax + by + c = 0`."""
    counts = used.sum(axis=-1)
    centres = points.sum(axis=-2) / counts[..., None]  # unused points are zero
    centred = (points - centres[..., None, :]) * used[..., None]
    moments = centred.swapaxes(-1, -2) @ centred
    angles = 0.5 * np.arctan2(2 * moments[..., 0, 1], moments[..., 0, 0] - moments[..., 1, 1])
    lines = np.empty((*angles.shape, 3))
    lines[..., 0], lines[..., 1] = -np.sin(angles), np.cos(angles)
    lines[..., 2] = -lines[..., 0] * centres[..., 0] - lines[..., 1] * centres[..., 1]
    return lines
