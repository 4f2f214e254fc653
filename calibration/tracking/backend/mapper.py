"""Local mapping: inserts and culls keyframes, and spreads the work for each over the following frames."""

from collections import deque
from collections.abc import Callable

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.tracking.backend.bundle import Keyframe
from nreal_observer.calibration.tracking.backend.extra_markers import place_marker
from nreal_observer.calibration.tracking.backend.local_bundle_adjustment import LocalBundleAdjustment
from nreal_observer.calibration.tracking.backend.room_mapper import RoomMapper
from nreal_observer.calibration.tracking.map.marker_map import MAX_MOVABLE
from nreal_observer.calibration.tracking.map.observations import Observations, is_in

WINDOW_KEYFRAMES = 12
MIN_KEYFRAMES_TO_CULL = 5
BASELINE = 0.025  # as a share of the scene's distance
MIN_SHARED = 0.9  # the share of the last keyframe's features below which a new keyframe is needed
MIN_INTERVAL_NS = 150 * MILLISECOND
MAX_INTERVAL_NS = SECOND


class Mapper:
    """Chooses the keyframes, and queues the jobs of bundle adjustment that follow each one."""

    def __init__(self, local_ba: LocalBundleAdjustment, room_mapper: RoomMapper) -> None:
        self.local_ba, self.map, self.room_mapper = local_ba, local_ba.map, room_mapper
        self.lens_is_rejected = False
        self._jobs: deque[Callable[[], object]] = deque()
        self._last_ns = 0

    @property
    def is_idle(self) -> bool:
        return not self._jobs

    @property
    def has_established_lens(self) -> bool:
        return self.local_ba.calibration.is_established

    def wants_keyframe(self, pose: CameraPose, observations: Observations, t_ns: int) -> bool:
        keyframes, waited_ns = self.local_ba.keyframes, t_ns - self._last_ns
        if not keyframes:
            return True
        if self._jobs or waited_ns < MIN_INTERVAL_NS:
            return False
        is_due = waited_ns > (MAX_INTERVAL_NS if len(keyframes) >= MIN_KEYFRAMES_TO_CULL else 1.5 * MIN_INTERVAL_NS)
        return is_due or self._differs(keyframes[-1], pose, observations, 1.0)

    def add(self, keyframe: Keyframe, t_ns: int, steps: int = 2, sigma: Floats | None = None) -> None:
        """Inserts a keyframe with its new landmarks, and queues `steps` steps of bundle adjustment."""
        local_ba, map_, keyframes = self.local_ba, self.map, self.local_ba.keyframes
        # Standing still must not push out the keyframes that give depth.
        if len(keyframes) >= MIN_KEYFRAMES_TO_CULL and self._is_redundant(keyframes[-2], keyframes[-1], keyframe):
            local_ba.remove_keyframe(len(keyframes) - 1)
        if len(keyframes) > WINDOW_KEYFRAMES:
            local_ba.marginalise_oldest()
        observations, pose = keyframe.observations, keyframe.pose
        rows = map_.markers.rows(observations.ids)
        if measured := map_.landmarks.distance(observations.ids, pose):
            local_ba.distance = measured
        elif (rows >= 0).any():
            local_ba.distance = float(np.linalg.norm(map_.markers.points[rows[rows >= 0]] - pose.centre, axis=1).mean())
        local_ba.add(keyframe, sigma)
        map_.landmarks.add(observations[rows < 0], pose, map_.lens, local_ba.distance)
        map_.landmarks.points["keyframes"] += is_in(map_.landmarks.points["id"], observations.ids)
        if self._jobs:  # the last keyframe's map maintenance has not run
            local_ba.cull_landmarks()
        self._last_ns = t_ns
        self._jobs = deque([*[local_ba.adjust] * (steps - 1), self._adjust_and_check_lens, self._maintain_map])

    def renew_newest(self, features: Observations) -> None:
        """Replaces the newest keyframe's features, for a camera that has not moved since that keyframe."""
        local_ba, newest = self.local_ba, self.local_ba.keyframes[-1]
        newest.observations = Observations.joined(features, newest.observations[newest.observations.ids < 0])
        self.map.landmarks.add(features, newest.pose, self.map.lens, local_ba.distance)
        local_ba.cull_landmarks()

    def run_jobs(self, jobs: int) -> None:
        for _ in range(min(jobs, len(self._jobs))):
            self._jobs.popleft()()

    def clear(self, doubtful: int) -> None:
        self.room_mapper.close(self.local_ba.keyframes[::-1][:doubtful])
        self.local_ba.clear(doubtful)
        self._jobs.clear()

    def _differs(self, keyframe: Keyframe, pose: CameraPose, observations: Observations, share: float) -> bool:
        """Whether the camera has moved, or has lost features, by `share` of what calls for a new keyframe."""
        old = keyframe.observations.ids[keyframe.observations.ids >= 0]
        has_moved = np.linalg.norm(pose.centre - keyframe.pose.centre) > share * BASELINE * self.local_ba.distance
        return bool(has_moved or is_in(old, observations.ids).sum() < (1 - share * (1 - MIN_SHARED)) * len(old))

    def _is_redundant(self, before: Keyframe, candidate: Keyframe, after: Keyframe) -> bool:
        has_more = set(candidate.observations.markers) - set(after.observations.markers)
        is_needed = has_more or self.room_mapper.is_open(candidate)
        return not is_needed and not self._differs(before, candidate.pose, candidate.observations, 0.7)

    def _adjust_and_check_lens(self) -> None:
        local_ba, calibration = self.local_ba, self.local_ba.calibration
        equations = local_ba.adjust()
        calibration.record(float(np.sqrt(abs(local_ba.covariance[0, 0]))))
        if calibration.is_established:
            self.lens_is_rejected = calibration.is_rejected_by(*local_ba.focal_change(equations))

    def _maintain_map(self) -> None:
        local_ba, map_ = self.local_ba, self.map
        map_.landmarks.update_depth_priors()
        self.room_mapper.update()
        for marker in local_ba.keyframes[-1].observations.markers:
            is_wanted = marker not in map_.markers.corners and len(map_.markers.movable) < MAX_MOVABLE
            if is_wanted and (corners := place_marker(marker, map_, local_ba.keyframes)) is not None:
                local_ba.add_marker(marker, corners)
                self._jobs.extend([local_ba.adjust] * 2)
                self._jobs.append(self._maintain_map)
                return
        if len(local_ba.keyframes) > WINDOW_KEYFRAMES:
            local_ba.marginalise_oldest()
        local_ba.cull_landmarks()
