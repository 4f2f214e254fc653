"""Solves PnP: finds the camera pose from the markers of one picture. Also defines the results of locating a camera."""

from dataclasses import dataclass
from itertools import compress
from typing import Literal

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.axes import OPENCV_FROM_CAMERA, camera_from_opencv
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, angle_between
from nreal_observer.calibration.markers.detection import Correspondences, Detection

# A marker that is laid a centimetre off is still useful. One that is off by this share of its size is an outlier.
OUTLIER_SHARE = 0.2
OUTLIER_FLOOR_PX = 3.0
AMBIGUOUS_RATIO = 2.0
NOISE_PX = 0.15

Basis = Literal["markers", "features", "tripod", "webxr", "fading"]


@dataclass(frozen=True)
class Located:
    """The camera's pose and lens in one frame, and how far they can be trusted."""

    anchor_from_camera: Pose
    lens: Lens
    error_px: float  # RMS reprojection error
    markers: int
    opacity: float = 1.0  # below 1 while the content fades, as tracking is lost or found
    basis: Basis = "markers"  # what the pose rests on; "fading" is an extrapolated or interpolated pose
    expected_px: float = 0.0  # how far from its place content 1 m above the anchor is likely to be drawn
    expected_cm: float = 0.0
    is_mirrored: bool = False  # the camera mirrors its picture, and the pose and lens are for the picture put right


@dataclass(frozen=True)
class NotLocated:
    """A frame without a pose. `reason` is for the user."""

    reason: str


Location = Located | NotLocated


def project(points: Floats, anchor_from_camera: Pose, lens: Lens) -> Floats:
    """Returns the pixels of points in the anchor frame, with NaN for those behind the camera."""
    matrix = np.array((OPENCV_FROM_CAMERA @ anchor_from_camera.inverse()).rows())
    seen = points @ matrix[:3, :3].T + matrix[:3, 3]
    pixels = lens.project(seen[:, :2] / np.maximum(seen[:, 2:], 1e-6))
    pixels[seen[:, 2] <= 1e-6] = np.nan
    return pixels


def locate(detection: Detection, lens: Lens, previous: Pose | None = None) -> Located | None:
    """Returns the pose that most markers agree with, or None. `previous` resolves the planar ambiguity."""
    markers = [marker for marker in detection.markers if not np.isnan(lens.unproject(marker.pixels)).any()]
    pose = _solve(markers, lens, previous)
    if pose is None or len(_inliers(markers, pose, lens)) < len(markers):
        markers = _largest_consensus(markers, lens, previous)
        pose = _solve(markers, lens, previous)
    if pose is None:
        return None
    used = markers
    if detection.chess_corners:
        # Chess corners are sharper, but the markers keep the pose determined when those lie in a row.
        with_corners = [*markers, detection.chess_corners]
        better = _solve(with_corners, lens, pose)
        if better and len(_inliers(markers, better, lens)) == len(markers):
            pose, used = better, with_corners
    return Located(pose, lens, _rms(used, pose, lens), len(markers))


def _largest_consensus(markers: list[Correspondences], lens: Lens, previous: Pose | None) -> list[Correspondences]:
    """Leaves out misread markers and stray copies.

    Like RANSAC, but the seeds are adjacent pairs, then single markers.
    """
    best: list[Correspondences] = []
    pairs = [[markers[index - 1], marker] for index, marker in enumerate(markers)] if len(markers) > 2 else []
    for seed in [*pairs, *([marker] for marker in markers)]:
        group = seed
        for _ in range(3):
            pose = _solve(group, lens, previous)
            group = _inliers(markers, pose, lens) if pose else []
        if len(group) > len(best):
            best = group
        if len(best) * 2 > len(markers):
            return best
    return best if len(best) > 1 and len(best) * 2 >= len(markers) else []


def _inliers(markers: list[Correspondences], pose: Pose, lens: Lens) -> list[Correspondences]:
    seen = np.array([marker.pixels for marker in markers])
    expected = project(np.concatenate([marker.points for marker in markers]), pose, lens).reshape(seen.shape)
    errors = np.sqrt(np.sum((expected - seen) ** 2, axis=2).mean(axis=1))
    sizes = np.linalg.norm(seen - np.roll(seen, 1, axis=1), axis=2).max(axis=1)
    return list(compress(markers, errors < np.maximum(OUTLIER_FLOOR_PX, OUTLIER_SHARE * sizes)))


def _rms(groups: list[Correspondences], pose: Pose, lens: Lens) -> float:
    points = np.concatenate([group.points for group in groups])
    pixels = np.concatenate([group.pixels for group in groups])
    error = float(np.sqrt(np.mean(np.sum((project(points, pose, lens) - pixels) ** 2, axis=1))))
    return error if np.isfinite(error) else np.inf


def possible_poses(groups: list[Correspondences], lens: Lens) -> list[tuple[float, Pose]]:
    """Returns each PnP solution with its RMS reprojection error, the best first."""
    points = np.concatenate([group.points for group in groups])
    rays = lens.unproject(np.concatenate([group.pixels for group in groups]))
    usable = ~np.isnan(rays[:, 0])
    fits = [(_rms(groups, pose, lens), pose) for pose in _candidates(points[usable], rays[usable], lens)]
    return sorted((fit for fit in fits if np.isfinite(fit[0])), key=lambda fit: fit[0])


def _solve(groups: list[Correspondences], lens: Lens, previous: Pose | None) -> Pose | None:
    fits = possible_poses(groups, lens) if groups else []
    if not fits:
        return None
    if previous is None:
        return fits[0][1]
    plausible = [pose for error, pose in fits if error <= AMBIGUOUS_RATIO * max(fits[0][0], NOISE_PX)]
    return min(plausible, key=lambda pose: angle_between(pose.rotation, previous.rotation))


def _candidates(points: Floats, rays: Floats, lens: Lens) -> list[Pose]:
    """Returns both of IPPE's solutions for flat points, and SQPnP's solution for any points."""
    camera, pixels, no_distortion = np.diag([lens.fx, lens.fx, 1.0]), rays * lens.fx, np.zeros(4)
    poses = []
    for method in (cv2.SOLVEPNP_IPPE, cv2.SOLVEPNP_SQPNP):
        try:
            _, rvecs, tvecs, _ = cv2.solvePnPGeneric(points, pixels, camera, no_distortion, flags=method)
        except cv2.error:  # IPPE takes only flat patterns, and neither takes a degenerate one
            continue
        for rvec, tvec in zip(rvecs, tvecs, strict=True):
            if np.isfinite(rvec).all() and np.isfinite(tvec).all():
                rvec, tvec = cv2.solvePnPRefineLM(points, pixels, camera, no_distortion, rvec, tvec)
                poses.append(camera_from_opencv(np.ravel(rvec).tolist(), np.ravel(tvec).tolist()))
    return poses
