"""Sub-pixel marker corners, from lines fitted along the four edges.

Blur rounds a corner off, so a corner finder places it inside the marker. It leaves an edge where it was.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.lens import Floats, Lens

ALONG = np.linspace(0.15, 0.85, 12)  # where each edge is probed, clear of the corners
ACROSS = np.linspace(-1, 1, 13)
MIN_CONTRAST = 12.0  # grey levels


def refine_corners(gray: NDArray[np.uint8], corners: Floats, cells: int, lens: Lens) -> Floats:
    """Improves the clockwise corners of a dark marker `cells` wide, or returns them unchanged if its edges are unclear."""
    refined = corners.astype(np.float64)
    for _ in range(2):  # the second pass is centred on the edge, which removes the first's pull toward its start
        better = _fit_once(gray, refined, cells, lens)
        if better is None:
            break
        refined = better
    return refined


def _fit_once(gray: NDArray[np.uint8], corners: Floats, cells: int, lens: Lens) -> Floats | None:
    sides = np.roll(corners, -1, axis=0) - corners
    outward = np.column_stack([sides[:, 1], -sides[:, 0]]) / np.linalg.norm(sides, axis=1, keepdims=True)
    depth = np.abs(np.sum((corners.mean(axis=0) - corners) * outward, axis=1)) * 2
    reach = np.clip(0.6 * depth / cells, 1.2, 5.0)  # stay within the black border

    # Edges are straight among rays, and curved in a distorted picture.
    rays = lens.unproject(corners)
    if np.isnan(rays).any():
        return None
    on_edges = rays[:, None] + ALONG[:, None] * (np.roll(rays, -1, axis=0) - rays)[:, None]
    starts = lens.project(on_edges).reshape(4, len(ALONG), 2)
    step = (outward * reach[:, None])[:, None]
    probes = (starts[:, :, None] + ACROSS[:, None] * step[:, None]).reshape(-1, len(ACROSS), 2)

    rises = np.diff(_sample(gray, probes), axis=1).clip(min=0).reshape(4, len(ALONG), -1)
    contrast = rises.sum(axis=2)
    middles = (ACROSS[1:] + ACROSS[:-1]) / 2
    offsets = (rises * middles).sum(axis=2) / np.maximum(contrast, 1e-6)
    crossings = lens.unproject(starts + offsets[:, :, None] * step).reshape(4, len(ALONG), 2)
    clear = (contrast > MIN_CONTRAST) & ~np.isnan(crossings[:, :, 0])
    if clear.sum(axis=1).min() < len(ALONG) // 2:
        return None

    lines = np.array([_line_through(points[keep]) for points, keep in zip(crossings, clear, strict=True)])
    meetings = np.cross(np.roll(lines, 1, axis=0), lines)
    if np.abs(meetings[:, 2]).min() < 1e-3:
        return None
    refined = lens.project(meetings[:, :2] / meetings[:, 2:])
    return refined if np.linalg.norm(refined - corners, axis=1).max() < 3 * reach.max() else None


def _sample(gray: NDArray[np.uint8], probes: Floats) -> Floats:
    x, y = probes[..., 0].astype(np.float32), probes[..., 1].astype(np.float32)
    return np.asarray(cv2.remap(gray, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), dtype=np.float64)


def _line_through(points: Floats) -> Floats:
    """`(a, b, c)` of the best line `ax + by + c = 0`."""
    centre = points.mean(axis=0)
    x, y = (points - centre).T
    angle = 0.5 * np.arctan2(2 * (x @ y), x @ x - y @ y)
    normal = np.array([-np.sin(angle), np.cos(angle)])
    return np.append(normal, -normal @ centre)
