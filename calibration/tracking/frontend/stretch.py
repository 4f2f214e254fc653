"""Recognises a picture that no lens can give: one that was stretched, evenly or toward its sides, or shown on a screen.

The markers of a few frames are fitted twice, with and without a stretch. In both fits the lens is free and each marker
may move, so that neither a wrong lens file nor badly laid sheets look like a stretch.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.camera_pose import CameraPose, cross
from nreal_observer.calibration.tracking.map.marker_map import MARKER_TERMS
from nreal_observer.calibration.tracking.map.projection import INTRINSIC_TERMS, Intrinsics, project_points

STRETCH_TERMS = 3  # along the picture's rows: an even stretch, one that grows toward the sides, and a shear
MAX_MARKERS = 10
STEPS = 8
NOISE_PX = 0.3  # in unit pixels
MARKER_SHIFT, MARKER_LIFT = 0.15, 0.02  # the priors on a marker's place, as shares of its size
MARKER_TILT, MARKER_TURN, MARKER_SCALE = 0.02, 0.08, 0.01
INTRINSICS_SIGMA = np.array([0.5, 0.3, 0.2, 0.02, 0.02, 0.015, 0.015])  # the centre's is a share of the picture


@dataclass(frozen=True)
class MarkerView:
    """The anchor's markers in one frame, with a rough pose."""

    pose: CameraPose
    twist: Floats
    quads: dict[int, Floats]


@dataclass(frozen=True)
class StretchFit:
    """How well the markers fit, with a stretch or with none."""

    error_px: float  # RMS, in unit pixels
    cost: float  # the squared errors and priors, in standard deviations, for each corner
    stretch: Floats


def fit_stretch(
    views: Sequence[MarkerView], corners: dict[int, Floats], intrinsics: Intrinsics, stretch: Floats | None
) -> StretchFit:
    """Fits the views with this stretch, or with the best one if it is None. `corners` are the markers' given places."""
    markers = [marker for marker, _ in Counter(one for view in views for one in view.quads).most_common(MAX_MARKERS)]
    seen = [(at, slot) for at, view in enumerate(views) for slot, one in enumerate(markers) if one in view.quads]
    pixels = np.concatenate([views[at].quads[markers[slot]] for at, slot in seen])
    frames, slots = np.repeat(seen, 4, axis=0).T
    squares = np.array([corners[marker] for marker in markers])
    rows = 4 * slots + np.arange(len(slots)) % 4
    points, bases = squares.reshape(-1, 3)[rows], _marker_bases(squares)[rows]
    lens, poses, twists = intrinsics.lens, [view.pose for view in views], np.array([view.twist for view in views])
    first_marker = INTRINSIC_TERMS + STRETCH_TERMS
    first_pose = first_marker + MARKER_TERMS * len(markers)
    sigma = np.ones(first_pose + 6 * len(views))
    sigma[:INTRINSIC_TERMS] = INTRINSICS_SIGMA * (1, 1, 1, lens.width, lens.width, 1, 1)
    sigma[INTRINSIC_TERMS:first_marker] = 0.5 if stretch is None else 1e-9
    offset, noise, each = np.zeros(len(sigma)), NOISE_PX * intrinsics.unit_px, np.arange(len(pixels))[:, None]
    for _ in range(STEPS):
        shifts = offset[first_marker:first_pose].reshape(-1, MARKER_TERMS)[slots]
        directions = points + np.einsum("nij,nj->ni", bases, shifts) - np.array([one.centre for one in poses])[frames]
        axes = np.array([one.axes for one in poses])[frames]
        projection = project_points(intrinsics, axes, directions, np.ones(len(points)), twists[frames])
        x, y = ((projection.pixels - (lens.width / 2, lens.height / 2)) / (lens.width / 2)).clip(-2, 2).T
        terms, now = np.column_stack([x, x**3, y]) * lens.width / 2, offset[INTRINSIC_TERMS:first_marker]
        now = now if stretch is None else stretch
        residuals = pixels - projection.pixels
        residuals[:, 0] -= terms @ now
        jacobian = np.zeros((len(pixels), len(sigma), 2))
        jacobian[:, :INTRINSIC_TERMS] = projection.intrinsics_jacobian.transpose(0, 2, 1)
        jacobian[each, first_marker + MARKER_TERMS * slots[:, None] + np.arange(MARKER_TERMS)] = (
            projection.point_jacobian @ bases
        ).transpose(0, 2, 1)
        jacobian[each, first_pose + 6 * frames[:, None] + np.arange(6)] = projection.pose_jacobian.transpose(0, 2, 1)
        jacobian[..., 0] = jacobian[..., 0] * (1 + now[0] + 3 * now[1] * x**2)[:, None] + now[2] * jacobian[..., 1]
        jacobian[:, INTRINSIC_TERMS:first_marker, 0] = terms
        whitened = jacobian.transpose(0, 2, 1).reshape(-1, len(sigma)) * sigma / noise
        step = sigma * np.linalg.solve(
            whitened.T @ whitened + np.eye(len(sigma)), whitened.T @ residuals.ravel() / noise - offset / sigma
        )
        step /= max(4 * abs(step[0]), 1)
        offset[:first_pose] += step[:first_pose]
        intrinsics = intrinsics.moved(step[:INTRINSIC_TERMS])
        poses = [pose.moved(one) for pose, one in zip(poses, step[first_pose:].reshape(-1, 6), strict=True)]
    squared = float(np.sum(residuals**2)) / len(pixels)
    cost = squared / noise**2 + float(np.sum((offset / sigma) ** 2)) / len(pixels)
    return StretchFit(squared**0.5 / intrinsics.unit_px, cost, now)


def _marker_bases(squares: Floats) -> Floats:
    """Returns for each corner how it moves with one standard deviation of each of its marker's unknowns."""
    right, down = squares[:, 1] - squares[:, 0], squares[:, 3] - squares[:, 0]
    sizes = np.linalg.norm(right, axis=1, keepdims=True)
    right, down, normal = (np.repeat(one / sizes, 4, axis=0) for one in (right, down, cross(down, right) / sizes))
    arms, sizes = (squares - squares.mean(axis=1, keepdims=True)).reshape(-1, 3), sizes.repeat(4, axis=0)
    shifts = (MARKER_SHIFT * sizes * right, MARKER_SHIFT * sizes * down, MARKER_LIFT * sizes * normal)
    turns = (MARKER_TILT * cross(right, arms), MARKER_TILT * cross(down, arms), MARKER_TURN * cross(normal, arms))
    return np.stack([*shifts, *turns, MARKER_SCALE * arms], axis=2)
