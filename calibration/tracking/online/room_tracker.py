"""Ties each new keyframe to the room map, and keeps count of how far the pose may have drifted from the anchor."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.room_map.keyframes import RoomKeyframe
from nreal_observer.calibration.tracking.backend.bundle import Keyframe
from nreal_observer.calibration.tracking.backend.room_mapper import RoomMapper
from nreal_observer.calibration.tracking.frontend.feature_tracker import FeatureTracker
from nreal_observer.calibration.tracking.frontend.frame_fit import FrameFit
from nreal_observer.calibration.tracking.frontend.optical_flow import TrackingFrame
from nreal_observer.calibration.tracking.frontend.people import is_on_people
from nreal_observer.calibration.tracking.map.map import Map
from nreal_observer.calibration.tracking.map.observations import Observations, is_in, upper_median
from nreal_observer.calibration.tracking.online.odometry import PoseEstimate
from nreal_observer.calibration.tracking.online.room_search import RoomMatch, RoomSearch

MAX_DISAGREEMENT_PX = 3.0  # between the markers and a room keyframe, in unit pixels
ADJUST_AT_ONCE_PX = 1.5
REGISTER_EVERY_NS = CHECK_EVERY_NS = SECOND
# A saved map is taken as it is if a pose that may have drifted is this near to it, in radians or scene distances.
SAME_PLACE = 0.04
# Blur, a rolling shutter and a wrong lens cause both drift and residuals. Over one radian of motion, the drift is this
# many unit pixels times the square of the features' median residual. It grows as a random walk.
DRIFT_PX = 14.0
MAX_RESIDUAL_PX = 1.2
LEAST_ERROR = 0.004  # of a keyframe, in radians, so that a near one can beat a slightly more exact one


class RoomTracker:
    """The SLAM pipeline's use of the room map."""

    def __init__(self, map_: Map, room_mapper: RoomMapper, feature_tracker: FeatureTracker) -> None:
        self.drift = 0.0  # in radians: the expected error that has built up since the anchor was seen
        self.people: Sequence[Pose] = ()  # each at a head, with Y up
        self._map, self._room_mapper, self._feature_tracker = map_, room_mapper, feature_tracker
        self._room, self._search = room_mapper.room, RoomSearch(room_mapper.room, map_)
        self._last: CameraPose | None = None
        self._registered_ns: int | None = None
        self._searched_ns = -CHECK_EVERY_NS

    def relocalise(self, frame: TrackingFrame, last: CameraPose | None, has_seen_anchor: bool) -> RoomMatch | None:
        """Recognises the place. Once the anchor has been seen, a saved map serves only after it has agreed with it."""
        room = self._room
        match = self._search.anywhere(frame, [*room.keyframes, *([] if has_seen_anchor else room.unregistered)], last)
        if match:
            if match.keyframe in room.unregistered:
                room.register()
            self.drift, self._last = max(match.keyframe.error - LEAST_ERROR, 0), match.fit.pose
        return match

    def with_landmarks(self, frame: TrackingFrame, estimate: PoseEstimate, t_ns: int) -> PoseEstimate:
        """Adds to a new keyframe the landmarks of the room map that it shows."""
        fit, feature_tracker, is_anchored = estimate.fit, self._feature_tracker, estimate.markers > 0
        self._register_saved_map(frame, estimate, t_ns)
        found, offset_px, errors = Observations(), 0.0, []
        count = 2 - is_anchored
        # Several markers hold the pose by themselves, so a search then only checks that the map is still right.
        if estimate.markers > 1 and abs(t_ns - self._searched_ns) < CHECK_EVERY_NS:
            count = 0
        self._searched_ns = t_ns if count else self._searched_ns
        for match in self._search.near(frame, fit.pose, fit.twist, feature_tracker.noise_px, count) if count else ():
            if is_anchored and match.offset_px > MAX_DISAGREEMENT_PX * self._map.unit_px:
                match.keyframe.misses += 1
                if match.keyframe.is_saved and match.keyframe.is_anchored:  # the anchor lies elsewhere today
                    self._room.unregister()
                continue
            self._room_mapper.reuse(match.keyframe, match.landmarks, holds=not is_anchored)
            found = Observations.joined(found, match.observations[~is_in(match.observations.ids, found.ids)])
            offset_px = max(offset_px, match.offset_px)
            errors += (
                []
                if self._room_mapper.is_open(match.keyframe)
                else [self._drifted(match.keyframe.error - LEAST_ERROR, match.keyframe.pose, fit)]
            )
        if self._last:
            self.drift = self._drifted(self.drift, self._last, fit)
        self.drift, self._last = 0.0 if is_anchored else min([self.drift, *errors]), fit.pose
        if not len(found):
            return estimate
        feature_tracker.adopt(found)
        return replace(
            estimate,
            observations=Observations.joined(
                feature_tracker.features, estimate.observations[estimate.observations.ids < 0]
            ),
            needs_adjusting=estimate.needs_adjusting or offset_px > ADJUST_AT_ONCE_PX * self._map.unit_px,
            refound=Observations.joined(estimate.refound, found),
        )

    def store(self, frame: TrackingFrame, keyframe: Keyframe, is_anchored: bool) -> None:
        """Adds the window's newest keyframe to the room map, if its view is new."""
        if self._room.is_novel(keyframe.pose, self._map.lens) and (
            new := self.keyframe_of(frame, keyframe, is_anchored)
        ):
            self._room_mapper.add(new, keyframe)

    def keyframe_of(self, frame: TrackingFrame, keyframe: Keyframe, is_anchored: bool) -> RoomKeyframe | None:
        features = keyframe.observations.features
        features = features[~is_on_people(features.pixels, self.people, keyframe.pose, self._map.lens)]
        small_pixels, error = frame.to_small(features.pixels), self.drift + LEAST_ERROR
        return self._room_mapper.copy_of(
            replace(keyframe, observations=features), frame.small, small_pixels, error, is_anchored
        )

    def _drifted(self, drift: float, since: CameraPose, fit: FrameFit) -> float:
        """Returns the drift at a fitted pose, given that at an earlier one."""
        is_feature, unit_px = ~fit.matches.in_marker_map, self._map.unit_px
        residuals = (np.sqrt(fit.chi2) * fit.matches.observations.noise)[is_feature] / unit_px
        residual = min(upper_median(residuals), MAX_RESIDUAL_PX) if len(residuals) else 0.0
        step = fit.pose.step_from(since)
        motion = math.hypot(*step[:3]) + math.hypot(*step[3:]) / self._room_mapper.distance
        return math.hypot(drift, DRIFT_PX * unit_px * residual**2 * math.sqrt(motion) / fit.lens.fx)

    def _register_saved_map(self, frame: TrackingFrame, estimate: PoseEstimate, t_ns: int) -> None:
        """Looks for a saved map's keyframes, and moves them all to where today's anchor says that they are."""
        is_due = self._registered_ns is None or abs(t_ns - self._registered_ns) >= REGISTER_EVERY_NS
        if not (self._room.unregistered and is_due):
            return
        self._registered_ns, pose = t_ns, estimate.fit.pose
        if match := self._search.anywhere(frame, self._room.unregistered, pose):
            is_same = not estimate.markers and match.separation_from(pose) < SAME_PLACE
            self._room.register(None if is_same else (match.fit.pose, pose))
