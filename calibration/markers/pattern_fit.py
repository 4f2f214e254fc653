"""Fits a marker's corners to its inner edges alone, for a marker whose outline cannot be seen against the table."""

from dataclasses import dataclass

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.markers.edges import MAX_REACH_PX, MIN_CONTRAST, probe_edges
from nreal_observer.calibration.markers.inner_edges import CORNERS, OUTWARD, InnerEdges

MIN_CELL_PX = 2.5  # narrower cells have no edges of their own
MAX_PASSES = 6
CONVERGED_PX = 0.3
MIN_CLEAR_SHARE = 0.85
MIN_EDGE_NOISE = 0.1  # pixels. Neighbouring probes share their errors, so this is above what the residuals show
# The unknowns are the eight terms of a small homography, and the edges' bias across and down.
PRIOR_SIGMAS = np.array([1.0] * 6 + [0.2] * 2 + [2.0] * 2)


@dataclass(frozen=True)
class PatternFit:
    """A marker's corners, as its inner edges give them."""

    corners: Floats
    edge_rms: float  # pixels by which the edges are off the fit
    noise: float  # the corners' standard deviation, in pixels


def fit_pattern(gray: Image, corners: Floats, edges: InnerEdges, cells: int, lens: Lens) -> PatternFit | None:
    """Refines corners that are right to half a cell. Returns None if the picture does not show those edges."""
    used = edges.weights > 0
    sides, places = np.nonzero(used)[0], edges.places[used]
    if not used.any(axis=1).all():
        return None
    across, along = OUTWARD[sides] * 2 / cells, OUTWARD[(sides + 1) % 4] * 0.2 / cells
    probed = np.concatenate([places, places + across, places + along])
    motions = np.einsum("pi,pit->pt", OUTWARD[sides] * cells / 2, _motions(places))
    bias, by_axis = np.zeros(2), np.eye(2)[sides % 2]
    for number in range(MAX_PASSES):
        rays = lens.unproject(corners)
        if not np.isfinite(rays).all() or not cv2.isContourConvex(corners.astype(np.float32)):
            return None
        warp = np.asarray(cv2.getPerspectiveTransform(CORNERS.astype(np.float32), rays.astype(np.float32)), np.float64)
        starts, beside, further = lens.project(_warped(probed, warp)).reshape(3, -1, 2)
        normals = (further - starts)[:, ::-1] * (1, -1)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        cell_px = ((beside - starts) * normals).sum(axis=1)
        reach = np.clip(0.6 * cell_px, 1.2, MAX_REACH_PX if number > 1 else None)
        starts -= normals * (by_axis @ bias)[:, None]
        offsets, contrast = (each[0] for each in probe_edges(gray, starts[None], (normals * reach[:, None])[None]))
        clear = contrast > max(MIN_CONTRAST, 0.4 * np.median(contrast))
        jacobian, offsets = np.column_stack([motions * cell_px[:, None], -by_axis])[clear], (offsets * reach)[clear]
        covariance = np.linalg.inv(jacobian.T @ jacobian + np.diag((MIN_EDGE_NOISE / PRIOR_SIGMAS) ** 2))
        step = covariance @ jacobian.T @ offsets
        moved = lens.project(_warped(CORNERS + _motions(CORNERS) @ step[:8], warp))
        has_converged = np.abs(moved - corners).max() < CONVERGED_PX and reach.max() <= MAX_REACH_PX
        corners, bias = moved, bias + step[8:]
        if has_converged:
            break
    if clear.mean() < MIN_CLEAR_SHARE or not np.isfinite(corners).all():
        return None
    edge_rms = float(np.sqrt(np.sum((offsets - jacobian @ step) ** 2) / (len(offsets) - len(step))))
    at_corners = _motions(CORNERS).reshape(8, 8) * cell_px.mean() * cells / 2
    spread = np.sqrt(np.trace(at_corners @ covariance[:8, :8] @ at_corners.T) / 8)
    return PatternFit(corners, edge_rms, float(spread * np.hypot(edge_rms, MIN_EDGE_NOISE)))


def _warped(places: Floats, warp: Floats) -> Floats:
    return np.asarray(cv2.perspectiveTransform(places[None], warp)[0], np.float64)


def _motions(places: Floats) -> Floats:
    """Returns how each place moves, right and down, with each term of a small homography."""
    (x, y), zero = places.T, np.zeros(len(places))
    one = zero + 1
    rows = [[one, x, y, zero, zero, zero, x * x, x * y], [zero, zero, zero, one, x, y, x * y, y * y]]
    return np.array(rows).transpose(2, 0, 1)
