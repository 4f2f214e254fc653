"""Motion-only bundle adjustment: fits one frame's pose to the map, and rejects what has moved as outliers."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats, Ints
from nreal_observer.calibration.geometry.camera_pose import CameraPose, inverse
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.tracking.map.map import Map, Matches
from nreal_observer.calibration.tracking.map.observations import Observations, upper_median
from nreal_observer.calibration.tracking.map.projection import FOCAL, INTRINSIC_TERMS, Intrinsics

KERNEL_CHI2 = 2.0**2  # the robust kernel's least scale
OUTLIER_CHI2 = 3.5**2
WEIGHT_BY_KEYFRAMES = np.array([0.2, 0.2, 0.6, 1.0])  # a new landmark may be on a person who walks by
DAMPING = np.diag([10.0, 10, 10, 4, 4, 4, 4])  # holds the unknowns that the frame does not determine
CONVERGED_PX = 1.0  # after a step this short, the remaining error is of second order
MIN_INLIERS = 10


@dataclass(frozen=True)
class FrameFit:
    """One frame's fitted pose, with its residuals and its uncertainty."""

    pose: CameraPose
    twist: Floats
    intrinsics: Intrinsics
    matches: Matches
    chi2: Floats  # each match's squared reprojection error, in standard deviations
    is_outlier: Flags
    error_px: float  # RMS reprojection error of the mapped fiducials or, with none, of the inliers
    information: Floats  # the inverse covariance of the pose, given the map
    zoom_sigmas: float  # how clearly another focal length would fit better, in standard deviations
    focal_sigma: float  # the relative standard deviation of the focal length, from this frame alone
    landmark_steps: Floats  # the update that this frame alone gives each matched landmark

    @property
    def lens(self) -> Lens:
        return self.intrinsics.lens

    @property
    def cost(self) -> float:
        return float(np.log1p(self.chi2 / KERNEL_CHI2).sum())

    @cached_property
    def outliers(self) -> Ints:
        return self.matches.observations.ids[self.is_outlier]

    @property
    def has_enough_inliers(self) -> bool:
        """Whether enough landmarks are inliers to carry the pose without any marker."""
        rows = self.matches.landmark_rows
        inliers = len(rows) - len(self.outliers)
        return inliers >= max(MIN_INLIERS, 0.4 * len(rows))


def fit_frame(
    map_: Map,
    observations: Observations,
    pose: CameraPose,
    twist: Floats,
    since: tuple[CameraPose, float] | None = None,
    zoom: bool = False,
    *,
    rotation_variance: float | None = None,
) -> FrameFit | None:
    """Fits the pose by Gauss-Newton, starting from `pose`. Returns None with under four matches, or if it diverges.

    `since` is an earlier pose and the seconds since then; with it, the twist is updated too. With `zoom`, the focal
    length is a seventh unknown. With `rotation_variance`, a gyroscope gave the rotation of `pose`, which is then a
    prior, and the rotation of `twist`, which is then kept.
    """
    matches = map_.match(observations)
    count, is_landmark = len(matches.observations), ~matches.in_marker_map
    if count < 4:
        return None
    points = map_.landmarks.points
    covariance = points["covariance"][matches.landmark_rows]
    base_weights = np.ones(count)
    base_weights[is_landmark] = WEIGHT_BY_KEYFRAMES[np.minimum(points["keyframes"][matches.landmark_rows], 3)]
    strictness = np.ones(count)
    strictness[is_landmark] = map_.landmarks.strictness(matches.landmark_rows)
    unknowns, start, prior = 7 if zoom else 6, pose, np.zeros((8, 8))
    for _ in range(8):
        projection, landmark_jacobian = map_.project(matches, pose.axes, pose.centre, twist)
        gains = landmark_jacobian @ covariance
        pixel_covariance = np.zeros((count, 2, 2))
        pixel_covariance[is_landmark] = gains @ landmark_jacobian.transpose(0, 2, 1)
        whiten = _whitening(pixel_covariance, matches.observations.noise**2)
        residuals = np.where(projection.in_front[:, None], matches.observations.pixels - projection.pixels, 1e3)
        unweighted = np.concatenate(
            [projection.pose_jacobian, projection.intrinsics_jacobian[:, :, :1], residuals[:, :, None]], axis=2
        )
        rows = (whiten @ unweighted).reshape(-1, 8)  # columns: the pose, the focal length and the residual
        if rotation_variance:
            prior[:3, :3], prior[:3, 7] = np.eye(3) / rotation_variance, start.step_from(pose)[:3] / rotation_variance
        step, chi2, normal = _reweighted(
            rows, base_weights, strictness, matches.in_marker_map.nonzero()[0], unknowns, prior
        )
        pose = pose.moved(step)
        if zoom:
            map_ = replace(
                map_, intrinsics=map_.intrinsics.moved(np.eye(INTRINSIC_TERMS)[FOCAL] * np.clip(step[6], -0.3, 0.3))
            )
        if since:
            seen = pose.step_from(since[0]) / since[1]
            twist = np.concatenate([twist[:3], seen[3:]]) if rotation_variance else seen
        shifts = (unweighted.reshape(-1, 8)[:, :7] @ step).reshape(-1, 2)
        if max(np.abs(shifts).mean(), 100 * np.abs(step[:3]).max(), 100 * abs(step[6])) < CONVERGED_PX:
            break
    if not np.isfinite(step).all():
        return None
    remaining = (rows[:, 7] - rows[:, :7] @ step).reshape(-1, 2)
    weighted = np.einsum("nji,nj->ni", whiten[is_landmark], remaining[is_landmark])
    counted = matches.in_marker_map if matches.in_marker_map.any() else chi2 < OUTLIER_CHI2
    squares = np.sum((residuals - shifts)[counted] ** 2) / max(counted.sum(), 1)
    zoom_covariance = inverse(normal[:7, :7] + DAMPING)
    variance = (np.minimum(chi2, OUTLIER_CHI2).sum() + 6) / (2 * count)  # about 1 if the noise is as stated
    return FrameFit(
        pose=pose,
        twist=twist,
        intrinsics=map_.intrinsics,
        matches=matches,
        chi2=chi2,
        is_outlier=(chi2 * strictness > OUTLIER_CHI2) & is_landmark,
        error_px=float(np.sqrt(squares)),
        information=(normal[:6, :6] + DAMPING[:6, :6]) / max(variance, 0.1),
        zoom_sigmas=float(abs(zoom_covariance[6] @ normal[:7, 7]) / np.sqrt(zoom_covariance[6, 6])),
        focal_sigma=float(np.sqrt(zoom_covariance[6, 6])),
        landmark_steps=np.einsum("nij,ni->nj", gains, weighted),
    )


def _whitening(pixel_covariance: Floats, variance: Floats) -> Floats:
    """Returns inverse Cholesky factors, so that a landmark of unknown depth counts only across its epipolar line."""
    a, b, c = pixel_covariance[:, 0, 0] + variance, pixel_covariance[:, 0, 1], pixel_covariance[:, 1, 1] + variance
    whiten = np.zeros_like(pixel_covariance)
    whiten[:, 0, 0] = a**-0.5
    whiten[:, 1, 1] = np.maximum(c - b * b / a, variance) ** -0.5
    whiten[:, 1, 0] = -b / a * whiten[:, 1, 1]
    return whiten


def _reweighted(
    rows: Floats, base_weights: Floats, strictness: Floats, in_marker_map: Ints, unknowns: int, prior: Floats
) -> tuple[Floats, Floats, Floats]:
    """Solves by iteratively reweighted least squares. Returns the step, each match's chi2 and the normal matrix.

    The Geman-McClure kernel shrinks with the median chi2, so the fit ends on the majority. Fiducials have a kernel of
    their own. However far off they are, most of them keep a steady pull, which determines what the features do not.
    """
    step, columns = np.zeros(7), np.ascontiguousarray(rows.T)
    squares = columns[7] ** 2
    chi2 = squares[::2] + squares[1::2]
    for _ in range(5):
        strict_chi2 = chi2 * strictness
        weights = base_weights / (1 + strict_chi2 / max(KERNEL_CHI2, upper_median(strict_chi2))) ** 2
        if len(in_marker_map):
            own = chi2[in_marker_map]
            tolerance = max(KERNEL_CHI2, upper_median(own))
            weights[in_marker_map] = (KERNEL_CHI2 / tolerance) ** 0.5 / (1 + own / (3 * tolerance)) ** 2
        normal = (columns * weights.repeat(2)) @ rows + prior
        damped = normal[:unknowns, :unknowns] + DAMPING[:unknowns, :unknowns]
        last, step[:unknowns] = step.copy(), cv2.solve(damped, normal[:unknowns, 7:])[1][:, 0]
        squares = (columns[7] - step @ columns[:7]) ** 2
        chi2 = squares[::2] + squares[1::2]
        if (step - last) @ normal[:7, :7] @ (step - last) < 1:
            break
    return step, chi2, normal
