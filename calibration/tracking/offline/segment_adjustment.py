"""Bundle adjustment of all the keyframes in one segment of a recording, with the lens and the marker map held."""

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.camera_pose import cross
from nreal_observer.calibration.tracking.backend.bundle import Keyframe, linearise
from nreal_observer.calibration.tracking.backend.local_bundle_adjustment import MAX_STEP
from nreal_observer.calibration.tracking.backend.self_calibration import READOUT_SIGMA
from nreal_observer.calibration.tracking.frontend.marker_gate import mapped_markers, tolerances
from nreal_observer.calibration.tracking.map.map import Map
from nreal_observer.calibration.tracking.map.observations import Observations
from nreal_observer.calibration.tracking.map.projection import INTRINSIC_TERMS, LENS_TERMS

# They are wide at first, as the live poses contain every jump of the live map. They end wider than live, because
# people have been rejected already, and a landmark that was found again has a larger residual than a followed one.
KERNEL_SCALES = (16, 8, 4, 4, 3, 2, 2, 2)


def adjust_segment(map_: Map, keyframes: list[Keyframe], held: int) -> Floats:
    """Makes the map's landmarks, and moves all but the first `held` keyframes. Returns each keyframe's covariance."""
    for keyframe in keyframes:
        keyframe.observations = without_misplaced_markers(map_, keyframe, rough=True)
    distance = _triangulate(map_, keyframes)
    free = np.r_[LENS_TERMS:INTRINSIC_TERMS, INTRINSIC_TERMS + 6 * held : INTRINSIC_TERMS + 6 * len(keyframes)]
    damping = np.r_[READOUT_SIGMA, READOUT_SIGMA, np.tile(np.repeat([0.3, 0.3 * distance], 3), len(keyframes) - held)]
    step = np.zeros(INTRINSIC_TERMS + 6 * len(keyframes))
    for number, kernel_scale in enumerate(KERNEL_SCALES):
        equations = linearise(map_, keyframes, kernel_scale)
        matrix, vector = equations.matrix[np.ix_(free, free)] + np.diag(damping**-2), equations.vector[free]
        vector[:2] -= map_.intrinsics.readout / READOUT_SIGMA**2
        step[free] = np.linalg.solve(matrix, vector)
        rotation = np.abs(step[INTRINSIC_TERMS:].reshape(-1, 6)[:, :3]).max()
        equations.apply(step * MAX_STEP / max(MAX_STEP, rotation), map_, keyframes)
        map_.landmarks.update_depth_priors(narrow=False)
        if number == len(KERNEL_SCALES) - 3:
            for keyframe in keyframes:
                keyframe.observations = without_misplaced_markers(map_, keyframe, rough=False)
    count = len(keyframes) - held
    covariances = np.linalg.inv(matrix)[2:, 2:].reshape(count, 6, count, 6)[np.arange(count), :, np.arange(count)]
    return np.concatenate([np.zeros((held, 6, 6)), covariances])


def without_misplaced_markers(map_: Map, frame: Keyframe, rough: bool) -> Observations:
    """Drops the extra markers that are off their mapped places, as they may have been put there only later.

    The marker gate has already checked the anchor's markers.
    """
    mapped, observations = mapped_markers(map_, frame.observations), frame.observations
    if set(mapped.markers) <= map_.markers.of_anchor:
        return observations
    is_off = map_.marker_errors(mapped, frame.pose, frame.twist) > tolerances(map_, mapped)[rough] * (1 + 3 * rough)
    for marker in set(np.array(mapped.markers)[is_off].tolist()) - map_.markers.of_anchor:
        observations = observations.without_marker(marker)
    return observations


def _triangulate(map_: Map, keyframes: list[Keyframe]) -> float:
    """Makes the landmarks, with inverse depths from linear least squares. Returns the scene's rough distance."""
    landmarks, lens = map_.landmarks, map_.lens
    anchor = map_.markers.points.mean(axis=0)
    distance = max(float(np.median([np.linalg.norm(frame.pose.centre - anchor) for frame in keyframes])), 0.1)
    unmapped = [frame.observations[map_.markers.rows(frame.observations.ids) < 0] for frame in keyframes]
    for keyframe, observations in zip(keyframes, unmapped, strict=True):
        landmarks.add(observations, keyframe.pose, lens, distance)
    points = landmarks.points
    precision = points["prior_sigma"] ** -2 / lens.fx**2
    moment = precision * points["prior"]
    for keyframe, observations in zip(keyframes, unmapped, strict=True):
        rows, rays = landmarks.rows(observations.ids), lens.unproject(observations.pixels)
        is_valid = (rows >= 0) & np.isfinite(rays[:, 0])
        rows, rays = rows[is_valid], np.column_stack([rays[is_valid], np.ones(is_valid.sum())]) @ keyframe.pose.axes
        parallax = cross(rays, points["origin"][rows] - keyframe.pose.centre)
        precision[rows] += np.sum(parallax**2, axis=1)
        moment[rows] -= np.sum(parallax * cross(rays, points["ray"][rows]), axis=1)
        points["keyframes"][rows] += 1
    is_new = ~landmarks.is_held(np.arange(len(points)))
    points["inverse_depth"][is_new] = np.clip(moment / precision, 0.1 * points["prior"], 4 * points["prior"])[is_new]
    return distance
