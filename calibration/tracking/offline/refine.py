"""Solves every logged frame again, segment by segment, with the final lens and marker map."""

from dataclasses import dataclass

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.markers.detection import Detection
from nreal_observer.calibration.markers.pnp import locate, possible_poses
from nreal_observer.calibration.room_map.keyframes import MIN_LANDMARKS, RoomKeyframe
from nreal_observer.calibration.tracking.backend.bundle import Keyframe
from nreal_observer.calibration.tracking.frontend.frame_fit import FrameFit, fit_frame
from nreal_observer.calibration.tracking.frontend.marker_gate import mapped_markers
from nreal_observer.calibration.tracking.map.expected_error import expected_error
from nreal_observer.calibration.tracking.map.landmarks import Landmarks
from nreal_observer.calibration.tracking.map.map import Map
from nreal_observer.calibration.tracking.map.marker_map import MarkerMap
from nreal_observer.calibration.tracking.map.observations import Observations, is_in
from nreal_observer.calibration.tracking.map.projection import Intrinsics
from nreal_observer.calibration.tracking.offline.observation_log import FrameState, ObservationLog
from nreal_observer.calibration.tracking.offline.segment_adjustment import adjust_segment, without_misplaced_markers
from nreal_observer.calibration.tracking.online.error_estimate import drift_covariance

USUAL_KEYFRAMES = 50  # after this many, a segment ends as soon as markers are in view
MAX_KEYFRAMES = 100
MAX_FRAMES = 4000
OVERLAP = 3  # keyframes that the next segment starts with, and holds fixed


@dataclass
class LoggedFrame:
    """A frame of the segment that is being solved."""

    index: int
    frame: Keyframe
    live: CameraPose  # the online tracker's pose
    is_keyframe: bool


class PathRefiner:
    """Rewrites the poses of an observation log in place. `intrinsics` has an item for each of the log's lenses."""

    def __init__(
        self,
        log: ObservationLog,
        markers: MarkerMap,
        intrinsics: list[Intrinsics],
        saved: list[RoomKeyframe],
        content: Floats,
    ) -> None:
        """`saved` are the keyframes of a room map from an earlier run. The expected error is that of `content`."""
        self._content = content
        self._log, self._frames, self._markers, self._intrinsics = log, log.frames, markers, intrinsics
        self._entries: list[LoggedFrame] = []
        self._overlap: list[Keyframe] = []
        self._solved = Landmarks()  # those of earlier segments that a later frame shows again
        self._saved = Landmarks()
        for keyframe in reversed(saved):
            self._saved.insert(Landmarks.of_keyframe(keyframe).points)

    def run(self) -> None:
        frames, keyframes, marker_moves = self._frames, 0, {index for index, _, _ in self._log.marker_moves}
        map_ = self._map_at(0)
        for index, observations in enumerate(self._log.observations()):
            frame = frames[index]
            is_break = frame["is_relocalised"] and frame["markers"] > 0 and index not in self._log.drifted_poses
            is_break |= self._intrinsics[frame["lens"]] is not self._intrinsics[frames["lens"][max(index - 1, 0)]]
            if is_break or index in marker_moves:
                self._solve_segment(map_, is_continued=not is_break)
                map_, keyframes = self._map_at(index), 0
            if frame["state"] in (FrameState.LOST, FrameState.FLIPPED):
                self._locate_from_markers(map_, index, observations)
            elif frame["state"] == FrameState.MOVING:
                self._add_frame(index, observations)
                keyframes += bool(frame["is_keyframe"])
                is_full = keyframes >= MAX_KEYFRAMES or len(self._entries) >= MAX_FRAMES
                if frame["is_keyframe"] and (is_full or (keyframes >= USUAL_KEYFRAMES and self._ends_on_markers())):
                    self._solve_segment(map_, is_continued=True)
                    map_, keyframes = self._map_at(index), 0
        self._solve_segment(map_, is_continued=False)
        for keyframe, segment in self._log.stationary_segments.items():
            still = frames[segment.first : segment.last + 1]
            for name in ("pose", "information", "expected_px", "expected_cm"):
                still[name] = frames[name][keyframe]
            still["state"] = FrameState.STILL

    def _map_at(self, index: int) -> Map:
        """Returns a map without landmarks, with each marker where it lay in that frame."""
        earlier = {marker: corners for until, marker, corners in reversed(self._log.marker_moves) if until > index}
        markers = MarkerMap(self._markers.corners | earlier, frozenset(), self._markers.chess_corners)
        markers.of_anchor = self._markers.of_anchor
        return Map(self._intrinsics[self._frames["lens"][index]], markers)

    def _add_frame(self, index: int, observations: Observations) -> None:
        frame, after = self._frames[index], self._frames[min(index + 1, len(self._frames) - 1)]
        pose, twist = CameraPose.from_vector(frame["pose"]), frame["twist"].astype(np.float64)
        if after["state"] == FrameState.MOVING and not after["is_relocalised"]:
            twist = after["twist"].astype(np.float64) if frame["is_relocalised"] else (twist + after["twist"]) / 2
        if segment := self._log.stationary_segments.get(index):
            later = segment.features[~is_in(segment.features.ids, observations.ids)]
            observations = Observations.joined(observations.features, later, segment.interval.mean())
            twist = np.zeros(6)
        if drifted := self._log.drifted_poses.get(index):
            self._spread_drift(drifted, pose.step_from(drifted))
        keyframe = Keyframe(pose, twist, observations, self._log.gyroscope.get(index))
        self._entries.append(LoggedFrame(index, keyframe, pose, bool(frame["is_keyframe"])))

    def _spread_drift(self, drifted: CameraPose, correction: Floats) -> None:
        """Spreads a correction over the frames since a marker was last seen, as a start for bundle adjustment."""
        held = [number for number, entry in enumerate(self._entries) if self._frames["markers"][entry.index]]
        unanchored = self._entries[held[-1] + 1 if held else 0 :]
        for number, entry in enumerate(unanchored, 1):
            entry.frame.pose = entry.frame.pose.moved(correction * number / len(unanchored))

    def _ends_on_markers(self) -> bool:
        latest = [entry.index for entry in self._entries if entry.is_keyframe][-2 * OVERLAP :]
        return bool(self._frames["markers"][latest].all())

    def _solve_segment(self, map_: Map, is_continued: bool) -> None:
        """Adjusts the segment's keyframes, and then fits each of its frames to the resulting landmarks."""
        entries, overlap, self._entries = self._entries, self._overlap, []
        key_entries = [entry for entry in entries if entry.is_keyframe]
        keyframes = [*overlap, *(entry.frame for entry in key_entries)]
        self._overlap = keyframes[-OVERLAP:] if is_continued else []
        if not keyframes:
            return
        self._start_from_markers(map_, key_entries)
        has_markers = any(len(mapped_markers(map_, keyframe.observations)) for keyframe in keyframes)
        seen = np.concatenate([keyframe.observations.ids for keyframe in keyframes])
        # A saved map has the errors of the live tracker, so it serves only where there is nothing better.
        for known in [self._solved] if has_markers else [self._saved, self._solved]:
            map_.landmarks.insert(known.points[is_in(known.points["id"], seen)])
        is_held = bool(overlap) or has_markers or len(map_.landmarks.points) >= MIN_LANDMARKS
        covariances = iter(adjust_segment(map_, keyframes, len(overlap) if is_held else 1)[len(overlap) :])
        self._keep_landmarks(map_.landmarks, entries[-1].index if entries else 0)
        latest, covariance = None, np.zeros((6, 6))
        for entry in entries:
            if entry.is_keyframe:
                latest, covariance = entry, next(covariances)
            elif latest:
                entry.frame.pose = entry.live.moved_with(latest.live, latest.frame.pose)
            frame = entry.frame
            fit = fit_frame(map_, without_misplaced_markers(map_, frame, rough=False), frame.pose, frame.twist)
            if fit and (fit.has_enough_inliers or fit.matches.in_marker_map.any()):
                self._store(entry.index, fit, covariance)
            else:
                self._frames["pose"][entry.index] = frame.pose.vector

    def _keep_landmarks(self, landmarks: Landmarks, index: int) -> None:
        """Keeps the solved landmarks that are found again after this frame, so that they hold later segments."""
        self._solved.insert(landmarks.as_priors())
        last = [self._log.last_refound.get(one, 0) for one in self._solved.points["id"].tolist()]
        self._solved.points = self._solved.points[np.array(last, np.int64) > index]

    def _start_from_markers(self, map_: Map, key_entries: list[LoggedFrame]) -> None:
        """Fits the keyframes that had another focal length to the anchor, as they are too far off to adjust."""
        latest = None
        for entry in key_entries:
            if abs(self._frames["focal"][entry.index] / map_.lens.fx - 1) < 0.01:
                continue
            frame = entry.frame
            if latest:
                frame.pose = entry.live.moved_with(latest.live, latest.frame.pose)
            of_anchor = frame.observations[frame.observations.is_marker_corner]
            for marker in set(of_anchor.markers) - map_.markers.of_anchor:
                of_anchor = of_anchor.without_marker(marker)
            if fit := fit_frame(map_, of_anchor, frame.pose, frame.twist):
                frame.pose, latest = fit.pose, entry

    def _locate_from_markers(self, map_: Map, index: int, observations: Observations) -> None:
        """Locates by PnP a frame that showed only markers that were mapped later, or whose pose was flipped."""
        frames, mapped, lens = self._frames, mapped_markers(map_, observations), map_.lens
        was_flipped = frames["state"][index] == FrameState.FLIPPED
        frames["state"][index] = FrameState.LOST
        groups = map_.correspondences(mapped)
        if not groups:
            return
        poses = []
        if was_flipped or len(groups) == 1:
            options = possible_poses(groups, lens)
            limit = 3 * max(options[0][0], 0.1) if options and not was_flipped else np.inf
            poses = [CameraPose.of(option) for error, option in options if error < limit]
        elif located := locate(Detection(groups, None, []), lens):
            poses = [CameraPose.of(located.anchor_from_camera)]
        if was_flipped:
            correct = CameraPose.from_vector(frames["pose"][index])
            poses.sort(key=lambda pose: float(np.linalg.norm(pose.step_from(correct)[:3])))
        elif any(np.linalg.norm(pose.step_from(poses[0])[:3]) > 0.05 for pose in poses):
            return  # the planar ambiguity is not resolved
        if poses and (fit := fit_frame(map_, mapped, poses[0], np.zeros(6))):
            frames["state"][index] = FrameState.MOVING
            self._store(index, fit, np.zeros((6, 6)))

    def _store(self, index: int, fit: FrameFit, covariance: Floats) -> None:
        frame = self._frames[index]
        frame["pose"], frame["information"], frame["error_px"] = fit.pose.vector, fit.information, fit.error_px
        frame["markers"] = len(fit.matches.observations[fit.matches.in_marker_map].markers)
        covariance = covariance + np.linalg.inv(fit.information) + drift_covariance(float(frame["drift"]))
        frame["expected_px"], frame["expected_cm"] = expected_error(fit.intrinsics, fit.pose, covariance, self._content)
