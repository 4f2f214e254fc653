"""How a real print departs from its description. Unless that is fitted too, the lens absorbs it."""

import numpy as np

from nreal_observer.calibration.board import Board, MarkerBoard
from nreal_observer.calibration.lens import Floats

# What is usual of each.
CURL_SHARE = 0.004  # of the board's size
LAID_OFF_METRES, LAID_OFF_RADIANS, LAID_OFF_SCALE = 0.015, 0.05, 0.01


def flaws_of(board: Board, points: Floats) -> Floats:
    """How far each point moves under a usual amount of each flaw: indexed by point, axis and flaw."""
    centred = points - points.mean(axis=0)
    _, spread, axes = np.linalg.svd(centred, full_matrices=False)
    flaws: list[Floats] = []
    if isinstance(board, MarkerBoard) and board.loose:
        for index, marker in enumerate(sorted(board.corners)):
            if marker in board.loose:
                flaws += _misplacements(points, slice(4 * index, 4 * index + 4))
    elif len(points) > 8 and spread[2] < 1e-3 * spread[1]:
        across, along = (centred @ axes[:2].T / np.abs(centred @ axes[:2].T).max(axis=0)).T
        rise = CURL_SHARE * np.ptp(points, axis=0).max() * axes[2]
        flaws += [np.outer(bend - bend.mean(), rise) for bend in (across**2, along**2, across * along)]
    return np.stack(flaws, axis=-1) if flaws else np.zeros((len(points), 3, 0))


def _misplacements(points: Floats, rows: slice) -> list[Floats]:
    """Of one marker that lies flat: two shifts, a turn and a change of size."""
    arms = points[rows] - points[rows].mean(axis=0)
    shifts = LAID_OFF_METRES * np.eye(3)[[0, 2]]
    flaws = [np.zeros_like(points) for _ in range(4)]
    moves = (*shifts, LAID_OFF_RADIANS * np.cross((0, 1, 0), arms), LAID_OFF_SCALE * arms)
    for flaw, move in zip(flaws, moves, strict=True):
        flaw[rows] = move
    return flaws
