"""Measures by how many pixels a marker's edges are seen off their places, toward their black sides.

A lens blurs light, and the camera then applies a gamma curve and clips the highlights. So white spreads into black,
and the marker's outline shrinks. Its white cells grow by as much, and comparing the two gives the bias.
Arrays here are indexed by marker, side and probe. Opposite sides share a bias, as motion blur has a direction.
"""

from dataclasses import dataclass

import numpy as np

from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.markers.edges import MIN_CONTRAST, NEXT, PREVIOUS, probe_edges, reach_for, side_geometry
from nreal_observer.calibration.markers.inner_edges import CORNERS, OUTWARD

OPPOSITE = np.array([2, 3, 0, 1])
MAX_BIAS_CELLS = 0.45  # with more, the black border would be gone
MERGING = 1.5
UNMEASURED_PX = 0.5


@dataclass(frozen=True)
class BiasMeasurement:
    """What the inner edges of some markers show."""

    step: Floats  # the pixels to add to each side's bias
    noise: Floats  # the standard deviation of what then remains of each marker's bias
    contrast: Floats  # of each marker's inner edges, in grey levels
    cell_px: Floats  # the width of each marker's cells, where it is least


def widened(corners: Floats, pixels: Floats) -> Floats:
    """Moves each side outward by its number of pixels."""
    sides = corners[:, NEXT] - corners
    lengths, before = np.hypot(sides[..., 0], sides[..., 1]), sides[:, PREVIOUS]
    areas = before[..., 0] * sides[..., 1] - before[..., 1] * sides[..., 0]
    moves = (pixels * lengths)[..., None]
    return np.asarray(corners + (moves * before - moves[:, PREVIOUS] * sides) / areas[..., None])


def measure_bias(
    gray: Image, outline: Floats, bias: Floats, places: Floats, weights: Floats, cells: int, lens: Lens
) -> BiasMeasurement:
    """Improves the `bias` of each side of the markers that are seen at `outline`.

    `places` and `weights` are those of each marker's `InnerEdges`.
    """
    corners = widened(outline, bias)
    outward, cell_px = side_geometry(corners, cells)
    reach = reach_for(cell_px)[..., None]
    starts = lens.project(on_marker(lens.unproject(corners), places)) - (outward * bias[..., None])[:, :, None]
    offsets, contrast = probe_edges(gray, starts, (outward * reach)[:, :, None])
    # If the outline is still too small, that hides the bias of an edge close to the side that faces the same way,
    # and doubles the bias of an edge close to the opposite side.
    levers, offsets = 1 - (places @ OUTWARD[:, :, None])[..., 0], offsets * reach
    contrast = contrast * weights
    trust = (contrast > MIN_CONTRAST) * contrast**2
    sums = (np.array([levers * levers, levers * offsets, offsets * offsets]) * trust).sum(axis=-1)
    information, moment, square = sums + sums[..., OPPOSITE]
    step = -moment / information
    variance = np.maximum(square + step * moment, 0) / information / places.shape[2]
    # Where blur is as wide as a cell, neighbouring edges merge, and a part of the bias stays.
    cell_px = (cell_px + cell_px[:, OPPOSITE]) / 2
    limit, is_measured = MAX_BIAS_CELLS * cell_px, step == step
    found = np.where(is_measured, np.minimum(np.maximum(bias + step, -limit), limit), bias)
    variance = np.where(is_measured, variance + (found * (MERGING * found / cell_px) ** 2) ** 2, UNMEASURED_PX**2)
    usual_contrast = contrast.sum(axis=(1, 2)) / weights.sum(axis=(1, 2))
    return BiasMeasurement(found - bias, np.sqrt(variance.max(axis=1)), usual_contrast, cell_px.min(axis=1))


def on_marker(rays: Floats, places: Floats) -> Floats:
    """Maps places on the square from -1 to 1 by the homography that takes its corners to `rays`."""
    sides = rays[:, NEXT] - rays
    before = sides[:, PREVIOUS]
    # On a parallelogram, a corner's depth is in proportion to the area in the picture of the other three's triangle.
    depths = (before[..., 0] * sides[..., 1] - before[..., 1] * sides[..., 0])[:, OPPOSITE]
    shares = (1 + places.reshape(len(rays), -1, 2) @ CORNERS.T) * depths[:, None]
    return np.asarray((shares @ rays / shares.sum(axis=-1, keepdims=True)).reshape(places.shape))
