"""Builds the normal equations of bundle adjustment, and eliminates the landmarks by the Schur complement.

The unknowns that remain are the intrinsics, then each movable marker's, then each keyframe's pose.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nreal_observer.calibration.base.arrays import Floats, Ints
from nreal_observer.calibration.geometry.camera_pose import CameraPose, cross, rotation_vector
from nreal_observer.calibration.tracking.map.map import Map, Matches
from nreal_observer.calibration.tracking.map.marker_map import MARKER_TERMS
from nreal_observer.calibration.tracking.map.observations import Observations
from nreal_observer.calibration.tracking.map.projection import INTRINSIC_TERMS

KERNEL_CHI2 = 2.0**2  # the scale of the landmarks' Geman-McClure kernel
# In standard deviations. Fiducials and the room map's landmarks get Huber's kernel, so that they can undo drift.
HUBER = 2.5
POSE = slice(INTRINSIC_TERMS, INTRINSIC_TERMS + 6)  # columns of an observation's rows; the residual comes last


@dataclass(frozen=True)
class GyroscopeOrientation:
    """A camera's rotation as the gyroscope has integrated it. Only two of one run can be compared."""

    run: int  # it changes after a gap in the readings
    axes: Floats
    variance: float  # it grows along the run


@dataclass(eq=False)
class Keyframe:
    """A frame whose pose and observations take part in bundle adjustment."""

    pose: CameraPose
    twist: Floats
    observations: Observations
    gyroscope: GyroscopeOrientation | None = None


@dataclass(frozen=True)
class NormalEquations:
    """The reduced system `matrix @ step = vector`, with what is needed to solve for the landmarks afterwards."""

    matrix: Floats
    vector: Floats
    rows: Ints  # of the landmarks that took part
    # the whitened blocks between landmarks and other unknowns; the last column is the landmarks' vector
    coupling: Floats
    whiten: Floats  # the inverse Cholesky factor of each landmark's 3 by 3 block

    def apply(self, step: Floats, map_: Map, keyframes: Sequence[Keyframe]) -> None:
        """Moves the map and the keyframes by the step, and the landmarks by back-substitution."""
        first_pose = len(step) - 6 * len(keyframes)
        map_.intrinsics = map_.intrinsics.moved(step[:INTRINSIC_TERMS])
        map_.markers.move(step[INTRINSIC_TERMS:first_pose].reshape(-1, MARKER_TERMS))
        for keyframe, pose_step in zip(keyframes, step[first_pose:].reshape(-1, 6), strict=True):
            keyframe.pose = keyframe.pose.moved(pose_step)
        remaining = (self.coupling[:, -1] - self.coupling[:, :-1] @ step).reshape(-1, 3)
        map_.landmarks.move(self.rows, np.einsum("nji,nj->ni", self.whiten, remaining))
        map_.landmarks.points["covariance"][self.rows] = self.whiten.transpose(0, 2, 1) @ self.whiten


def linearise(
    map_: Map, keyframes: Sequence[Keyframe], kernel_scale: float = 1.0, shared: bool = False
) -> NormalEquations:
    """Linearises the robust reprojection error at the current estimates.

    `kernel_scale` widens the robust kernels. With `shared`, a landmark that n keyframes observe is weighted by 1/n, for
    marginalising one of those keyframes.
    """
    matches = map_.match(Observations.joined(*(keyframe.observations for keyframe in keyframes)))
    frames = np.repeat(np.arange(len(keyframes)), [len(keyframe.observations) for keyframe in keyframes])[matches.kept]
    axes = np.array([keyframe.pose.axes for keyframe in keyframes])[frames]
    centres = np.array([keyframe.pose.centre for keyframe in keyframes])[frames]
    twists = np.array([keyframe.twist for keyframe in keyframes])[frames]
    projection, landmark_jacobian = map_.project(matches, axes, centres, twists)
    is_landmark, noise = ~matches.in_marker_map, matches.observations.noise
    point_rows, points, counts = np.unique(matches.landmark_rows, return_inverse=True, return_counts=True)
    shares = 1 / counts if shared else np.ones(len(counts))

    residuals = matches.observations.pixels - projection.pixels
    chi2 = np.einsum("ni,ni->n", residuals, residuals) / (noise * kernel_scale) ** 2
    chi2[is_landmark] *= map_.landmarks.strictness(matches.landmark_rows)
    is_new = is_landmark.copy()
    is_new[is_landmark] = ~map_.landmarks.is_held(matches.landmark_rows)
    weights = np.where(is_new, (1 + chi2 / KERNEL_CHI2 / 2) ** -2, HUBER / np.maximum(np.sqrt(chi2), HUBER))
    weights[is_landmark] *= shares[points]
    scale = (np.sqrt(weights) * projection.in_front / noise)[:, None, None]
    rows = (
        np.concatenate([projection.intrinsics_jacobian, projection.pose_jacobian, residuals[:, :, None]], axis=2)
        * scale
    )

    first_pose = INTRINSIC_TERMS + MARKER_TERMS * len(map_.markers.movable)
    size = first_pose + 6 * len(keyframes)
    columns = np.empty((len(keyframes), rows.shape[2]), np.int64)  # where each keyframe's columns belong
    columns[:, :INTRINSIC_TERMS], columns[:, -1] = np.arange(INTRINSIC_TERMS), size
    columns[:, POSE] = np.arange(first_pose, size).reshape(-1, 6)
    flat = rows.reshape(-1, rows.shape[2])
    spans = pairwise(2 * np.searchsorted(frames, np.arange(len(keyframes) + 1)))
    normal = _scatter_add(np.array([flat[a:b].T @ flat[a:b] for a, b in spans]), columns, columns, size + 1, size + 1)
    normal += _marker_blocks(map_, matches, projection.point_jacobian * scale, rows, columns[frames], size + 1)
    _add_gyroscope(normal, keyframes, first_pose)

    landmark_jacobian = landmark_jacobian * scale[is_landmark]
    transposed = np.ascontiguousarray(landmark_jacobian.transpose(0, 2, 1))
    places, total = 3 * points[:, None] + np.arange(3), 3 * len(point_rows)
    coupling = _scatter_add(transposed @ rows[is_landmark], places, columns[frames[is_landmark]], total, size + 1)
    landmark_blocks = _scatter_add(transposed @ landmark_jacobian, places, np.arange(3)[None], total, 3).reshape(
        -1, 3, 3
    )
    landmarks = map_.landmarks.points
    precision = shares / landmarks["prior_sigma"][point_rows] ** 2
    landmark_blocks[:, 2, 2] += precision
    landmark_blocks[:, [0, 1], [0, 1]] += 1.0  # A landmark whose observations are all outliers stays where it is.
    coupling[2::3, -1] += precision * (landmarks["prior"] - landmarks["inverse_depth"])[point_rows]
    information = shares[:, None, None] * landmarks["information"][point_rows]
    landmark_blocks += information
    coupling[:, -1] -= np.einsum("nij,nj->ni", information, landmarks["offset"][point_rows]).ravel()
    whiten = _inverse_cholesky(landmark_blocks)
    coupling = (whiten @ coupling.reshape(-1, 3, size + 1)).reshape(-1, size + 1)
    normal -= coupling.T @ coupling  # the Schur complement
    return NormalEquations(normal[:-1, :-1], normal[:-1, -1], point_rows, coupling, whiten)


def _add_gyroscope(normal: Floats, keyframes: Sequence[Keyframe], first_pose: int) -> None:
    """Adds, in place, the gyroscope's constraint on the rotation between each keyframe and the next."""
    for index, (before, after) in enumerate(pairwise(keyframes)):
        old, new = before.gyroscope, after.gyroscope
        if old and new and old.run == new.run and new.variance > old.variance:
            residual = rotation_vector(before.pose.axes.T @ old.axes @ new.axes.T @ after.pose.axes)
            weight = 1 / (new.variance - old.variance + residual @ residual / HUBER**2)
            columns = np.r_[first_pose + 6 * index + np.array([0, 1, 2, 6, 7, 8]), -1]
            rows = np.column_stack([-np.eye(3), np.eye(3), residual])
            normal[np.ix_(columns, columns)] += weight * rows.T @ rows


def _scatter_add(blocks: Floats, rows: Ints, columns: Ints, height: int, width: int) -> Floats:
    """Adds each block into a matrix of zeros, at its rows and columns."""
    places = rows[:, :, None] * width + columns[:, None, :]
    sums = np.bincount(places.ravel(), blocks.ravel(), height * width)
    return sums.astype(np.float64, copy=False).reshape(height, width)


def _marker_blocks(
    map_: Map, matches: Matches, point_jacobian: Floats, rows: Floats, columns: Ints, size: int
) -> Floats:
    """Returns the part of the normal matrix that involves the movable markers."""
    markers = map_.markers
    slots = markers.slots[matches.marker_rows]
    which, movable = np.flatnonzero(matches.in_marker_map)[slots >= 0], slots[slots >= 0]
    arms = (markers.points[matches.marker_rows[slots >= 0]] - markers.centres[movable])[:, None]
    jacobian, axes = point_jacobian[which], markers.axes[movable]
    own = np.concatenate(
        [jacobian @ axes, cross(arms, jacobian) @ axes, (jacobian * arms).sum(2, keepdims=True)], axis=2
    )
    own = own.reshape(-1, 8, MARKER_TERMS)  # eight rows for each marker
    places = INTRINSIC_TERMS + MARKER_TERMS * movable[::4, None] + np.arange(MARKER_TERMS)
    both = np.concatenate([own / 2, rows[which].reshape(-1, 8, rows.shape[2])], axis=2)
    half = _scatter_add(own.transpose(0, 2, 1) @ both, places, np.hstack([places, columns[which[::4]]]), size, size)
    return half + half.T


def _inverse_cholesky(blocks: Floats) -> Floats:
    """Inverts the Cholesky factor of each 3 by 3 block in closed form. LAPACK's overhead per block would dominate."""
    a = np.sqrt(blocks[:, 0, 0])
    b, d = blocks[:, 1, 0] / a, blocks[:, 2, 0] / a
    c = np.sqrt(np.maximum(blocks[:, 1, 1] - b * b, 1e-9))
    e = (blocks[:, 2, 1] - b * d) / c
    f = np.sqrt(np.maximum(blocks[:, 2, 2] - d * d - e * e, 1e-9))
    zero = np.zeros_like(a)
    entries = [1 / a, zero, zero, -b / (a * c), 1 / c, zero, (b * e - c * d) / (a * c * f), -e / (c * f), 1 / f]
    return np.stack(entries, axis=1).reshape(-1, 3, 3)
