"""Places an extra marker of unknown size in the map, once its corners have been triangulated as landmarks."""

import math

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.markers.board import flat_marker
from nreal_observer.calibration.markers.detection import Correspondences
from nreal_observer.calibration.markers.pnp import possible_poses
from nreal_observer.calibration.tracking.backend.bundle import Keyframe
from nreal_observer.calibration.tracking.map.map import Map
from nreal_observer.calibration.tracking.map.observations import corner_ids, is_in, side_lengths
from nreal_observer.calibration.tracking.map.projection import project_points

SQUARE = flat_marker((0, 0, 0), 1.0)
MAX_DEPTH_SIGMA = 0.02
MIN_KEYFRAMES = 4
SIZES = (0.005, 1.5)  # in metres; the upper limit is also that of a board file


def place_marker(marker: int, map_: Map, keyframes: list[Keyframe]) -> Floats | None:
    """Returns the marker's 3D corners, or None if its distance or tilt is still uncertain, or if it has moved."""
    ids = corner_ids([marker])
    rows = map_.landmarks.rows(ids)
    seen = [(keyframe, keyframe.observations.pixels[is_in(keyframe.observations.ids, ids)]) for keyframe in keyframes]
    seen = [(keyframe, quad) for keyframe, quad in seen if len(quad) == 4]
    if (
        (rows < 0).any()
        or len(seen) < MIN_KEYFRAMES
        or map_.landmarks.relative_depth_sigma(rows).max() > MAX_DEPTH_SIGMA
    ):
        return None
    latest, quad = seen[-1]
    directions, inverse_depth, _ = map_.landmarks.directions_from(rows, latest.pose.centre)
    distance = np.linalg.norm((directions / inverse_depth[:, None]).mean(axis=0))
    options = []
    for _, anchor_from_camera in possible_poses([Correspondences(SQUARE, quad)], map_.lens):
        in_marker = CameraPose.of(anchor_from_camera)
        size = distance / np.linalg.norm(in_marker.centre)
        corners = latest.pose.centre + size * (SQUARE - in_marker.centre) @ in_marker.axes.T @ latest.pose.axes
        if SIZES[0] < size < SIZES[1]:
            options.append((_reprojection_error(corners, map_, seen), size, corners))
    if not options:
        return None
    error, size, corners = min(options, key=lambda option: option[0])
    rivals = [other for other, _, theirs in options if np.abs(theirs - corners).max() > 0.1 * size]
    tolerance = max(1.5 * map_.unit_px, 0.02 * side_lengths(quad[None]).max())
    return corners if error < tolerance and min(rivals, default=math.inf) > 1.5 * error else None


def _reprojection_error(corners: Floats, map_: Map, seen: list[tuple[Keyframe, Floats]]) -> float:
    axes = np.array([keyframe.pose.axes for keyframe, _ in seen]).repeat(4, axis=0)
    twists = np.array([keyframe.twist for keyframe, _ in seen]).repeat(4, axis=0)
    directions = np.concatenate([corners - keyframe.pose.centre for keyframe, _ in seen])
    pixels = project_points(map_.intrinsics, axes, directions, np.ones(len(directions)), twists).pixels
    return float(np.sqrt(2 * np.mean((pixels - np.concatenate([quad for _, quad in seen])) ** 2)))
