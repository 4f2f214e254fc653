"""Smooths a finished path in both directions, so without lag, and only in the ways that each frame left loose."""

from itertools import pairwise

import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.steadying import AGITATION
from nreal_observer.calibration.tracking.view import View

BLOCK, MARGIN = 2000, 60  # frames
JOLT = 4.0  # standard deviations of acceleration, beyond which it is a knock or a cut


def smoothed(seconds: Floats, places: Floats, information: Floats) -> Floats:
    """Each row of `places` is a `View.place`."""
    result = places.copy()
    for start in range(0, len(places) if len(places) > 2 else 0, BLOCK):
        low, high = max(start - MARGIN, 0), start + BLOCK + MARGIN
        block = _smoothed(seconds[low:high], places[low:high], information[low:high].astype(np.float64))
        result[start : start + BLOCK] = block[start - low :][:BLOCK]
    return result


def _smoothed(seconds: Floats, places: Floats, information: Floats) -> Floats:
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    views, count = [View.at(place) for place in places], len(places)
    gaps = np.maximum(np.diff(seconds), 1e-3)
    speeds = np.array([after.step_from(before) for before, after in pairwise(views)]) / gaps[:, None]
    changes = np.diff(speeds, axis=0).ravel()
    second = sparse.diags([1 / gaps[:-1], -1 / gaps[:-1] - 1 / gaps[1:], 1 / gaps[1:]], [0, 1, 2], (count - 2, count))
    by_steps = sparse.kron(second, sparse.identity(6), format="csr")
    measured = sparse.bsr_matrix((information, np.arange(count), np.arange(count + 1)))
    usual = 1 / np.outer((gaps[:-1] + gaps[1:]) / 2, AGITATION).ravel()
    weights = usual
    for _ in range(4):
        weighted = by_steps.T @ sparse.diags(weights)
        steps = spsolve((measured + weighted @ by_steps).tocsc(), -weighted @ changes, permc_spec="NATURAL")
        jolts = (usual * (changes + by_steps @ steps) ** 2).reshape(-1, 6).sum(axis=1) / JOLT**2
        weights = usual / (1 + jolts**2).repeat(6)
    return np.array([view.moved(step).place for view, step in zip(views, steps.reshape(-1, 6), strict=True)])
