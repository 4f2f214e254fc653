"""Smooths a finished path without lag, and only in the directions that each frame constrains weakly."""

from itertools import pairwise

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.tracking.online.pose_filter import ACCELERATION_NOISE

BLOCK, MARGIN = 2000, 60  # frames
JOLT = 4.0  # in standard deviations; a larger acceleration is a knock or a cut, and stays sharp


def smoothed(seconds: Floats, poses: Floats, information: Floats) -> Floats:
    """Returns the smoothed poses. Each row is a `CameraPose.vector`, with its time and its information matrix."""
    result = poses.copy()
    for start in range(0, len(poses) if len(poses) > 2 else 0, BLOCK):
        low, high = max(start - MARGIN, 0), start + BLOCK + MARGIN
        block = _smoothed_block(seconds[low:high], poses[low:high], information[low:high].astype(np.float64))
        result[start : start + BLOCK] = block[start - low :][:BLOCK]
    return result


def _smoothed_block(seconds: Floats, poses: Floats, information: Floats) -> Floats:
    """Minimises the poses' change, weighted by their information, plus a robust cost on the acceleration."""
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    cameras, count = [CameraPose.from_vector(vector) for vector in poses], len(poses)
    gaps = np.maximum(np.diff(seconds), 1e-3)
    speeds = np.array([after.step_from(before) for before, after in pairwise(cameras)]) / gaps[:, None]
    changes = np.diff(speeds, axis=0).ravel()
    second_difference = sparse.diags(
        [1 / gaps[:-1], -1 / gaps[:-1] - 1 / gaps[1:], 1 / gaps[1:]], [0, 1, 2], (count - 2, count)
    )
    jacobian = sparse.kron(second_difference, sparse.identity(6), format="csr")
    measured = sparse.bsr_matrix((information, np.arange(count), np.arange(count + 1)))
    usual = 1 / np.outer((gaps[:-1] + gaps[1:]) / 2, ACCELERATION_NOISE).ravel()
    weights = usual
    for _ in range(4):
        weighted = jacobian.T @ sparse.diags(weights)
        steps = spsolve((measured + weighted @ jacobian).tocsc(), -weighted @ changes, permc_spec="NATURAL")
        jolts = (usual * (changes + jacobian @ steps) ** 2).reshape(-1, 6).sum(axis=1) / JOLT**2
        weights = usual / (1 + jolts**2).repeat(6)
    return np.array([pose.moved(step).vector for pose, step in zip(cameras, steps.reshape(-1, 6), strict=True)])
