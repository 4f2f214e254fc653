"""Models how a real print differs from its description. Without this, the lens would absorb the difference."""

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.markers.board import Board, MarkerBoard

# The usual amount of each deformation.
CURL_SHARE = 0.004  # of the board's size
LAID_OFF_METRES, LAID_OFF_RADIANS, LAID_OFF_SCALE = 0.015, 0.05, 0.01


def deformations_of(board: Board, points: Floats) -> Floats:
    """Returns how far a usual amount of each deformation moves each point, indexed by point, axis and deformation."""
    centred = points - points.mean(axis=0)
    _, spread, axes = np.linalg.svd(centred, full_matrices=False)
    deformations: list[Floats] = []
    if isinstance(board, MarkerBoard) and board.loose:
        for index, marker in enumerate(sorted(board.corners)):
            if marker in board.loose:
                deformations += _misplacements(points, slice(4 * index, 4 * index + 4))
    elif len(points) > 8 and spread[2] < 1e-3 * spread[1]:
        across, along = (centred @ axes[:2].T / np.abs(centred @ axes[:2].T).max(axis=0)).T
        rise = CURL_SHARE * np.ptp(points, axis=0).max() * axes[2]
        deformations += [np.outer(bend - bend.mean(), rise) for bend in (across**2, along**2, across * along)]
    return np.stack(deformations, axis=-1) if deformations else np.zeros((len(points), 3, 0))


def _misplacements(points: Floats, rows: slice) -> list[Floats]:
    """Returns the deformations of one marker that lies flat: two shifts, a rotation and a change of size."""
    offsets = points[rows] - points[rows].mean(axis=0)
    shifts = LAID_OFF_METRES * np.eye(3)[[0, 2]]
    deformations = [np.zeros_like(points) for _ in range(4)]
    moves = (*shifts, LAID_OFF_RADIANS * np.cross((0, 1, 0), offsets), LAID_OFF_SCALE * offsets)
    for deformation, move in zip(deformations, moves, strict=True):
        deformation[rows] = move
    return deformations
