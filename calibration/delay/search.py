"""Searches a grid of delays and yaws with a linear fit, to find where the nonlinear fit should start."""

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.delay.model import DelayModel, DelayParameters, yaw_matrix
from nreal_observer.calibration.delay.samples import HeadPath, MarkerSamples
from nreal_observer.calibration.delay.series import local_minima, nearest_rotation
from nreal_observer.calibration.markers.board import WEARER_MARKER_SIZE

MAX_DELAY, STEP = 1.0, 0.01  # seconds
MAX_CANDIDATES, RIVAL_RATIO = 12, 3.0
YAWS = np.radians(np.arange(0, 360, 5))
# The rotation by any yaw is the sum of these three matrices, times its cosine, its sine and 1.
_YAW_PARTS = np.array([np.diag([1, 0, 1]), [[0, 0, 1], [0, 0, 0], [-1, 0, 0]], np.diag([0, 1, 0])], float)
_YAW_TERMS = np.column_stack([np.cos(YAWS), np.sin(YAWS), np.ones(len(YAWS))])


def initial_parameters(pictures: MarkerSamples, head: HeadPath, least: int) -> list[DelayParameters]:
    """Returns a start for each delay that might be right and covers `least` frames. A regular shake has many."""
    delays = np.arange(-MAX_DELAY, MAX_DELAY + STEP / 2, STEP)
    covered = np.array([head.covers(pictures.times - delay) for delay in delays])
    least = max(least, int(covered.sum(axis=1).max()) // 2)
    costs = np.full((len(delays), len(YAWS)), np.inf)
    for row, delay, used in zip(costs, delays, covered, strict=True):
        if used.sum() >= least:
            row[:] = _costs(pictures.anchor_from_marker[used, 0], head.at(pictures.times[used] - delay))
    lowest = costs.min(axis=1)
    return [
        _parameters_at(pictures.subset(covered[at]), head, delays[at], costs[at])
        for at in local_minima(lowest)[:MAX_CANDIDATES]
        if lowest[at] <= RIVAL_RATIO * lowest.min() + 1e-8
    ]


def _costs(anchor_from_marker: Floats, world_from_head: Floats) -> Floats:
    """Returns, for each yaw, the mean square distance of the marker's centre and edges from a rigid mount."""
    rotations, count = world_from_head[:, :, :3], len(world_from_head)
    in_world = np.einsum("kji,njc->nick", _YAW_PARTS, anchor_from_marker, optimize=True)
    centres = in_world[:, :, 3].copy()
    centres[..., 2] -= world_from_head[:, :, 3]
    centres = (centres - centres.mean(axis=0)).reshape(-1, 3)
    levers = (rotations - rotations.mean(axis=0)).reshape(-1, 3)
    residuals = [centres - levers @ _damped_solution(levers, centres)]
    edges = rotations.transpose(0, 2, 1) @ in_world[:, :, :2].reshape(count, 3, 6)
    residuals.append((edges - edges.mean(axis=0)).reshape(-1, 3) * WEARER_MARKER_SIZE / 2)
    joined = np.concatenate(residuals)
    return np.asarray(np.sum(_YAW_TERMS @ (joined.T @ joined) * _YAW_TERMS, axis=1) / count)


def _damped_solution(levers: Floats, targets: Floats) -> Floats:
    """Solves by damped least squares, because a shake alone does not show how far along its axis the marker sits."""
    return np.asarray(np.linalg.solve(levers.T @ levers + 1e-5 * len(levers) * np.eye(3), levers.T @ targets))


def _parameters_at(pictures: MarkerSamples, head: HeadPath, delay: float, costs: Floats) -> DelayParameters:
    world_from_head = head.at(pictures.times - delay)
    rotations, positions = world_from_head[:, :, :3], world_from_head[:, :, 3]
    candidates = []
    for yaw in YAWS[local_minima(costs)[:2]] if np.ptp(costs) else YAWS[:1]:
        world_from_marker = yaw_matrix(yaw).T @ pictures.anchor_from_marker
        apart = world_from_marker[:, 0, :, 3] - positions
        offset = _damped_solution(
            (rotations - rotations.mean(axis=0)).reshape(-1, 3), (apart - apart.mean(axis=0)).ravel()
        )
        origin = yaw_matrix(yaw) @ np.median(apart - rotations @ offset, axis=0)
        # Of each frame's two PnP solutions, the true one has the same rotation on the head in every frame.
        tilts = rotations.transpose(0, 2, 1)[:, None] @ world_from_marker[..., :3]
        tilt = nearest_rotation(np.median(tilts[:, 0], axis=0))
        for _ in range(3):
            nearer = np.sum(tilts * tilt, axis=(2, 3)).argmax(axis=1)
            tilt = nearest_rotation(tilts[np.arange(len(tilts)), nearer].mean(axis=0))
        candidates.append(DelayParameters.of(delay, yaw, origin, offset, tilt))
    model = DelayModel(pictures, head)
    return min(candidates, key=lambda parameters: float(np.median(np.abs(model.residuals(parameters)))))
