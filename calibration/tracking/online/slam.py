"""The SLAM pipeline: runs the front end and a share of the back end on each frame, as the state requires."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.geometry.sensors import SensorSample
from nreal_observer.calibration.markers.detection import Detector
from nreal_observer.calibration.markers.pnp import Basis, Located
from nreal_observer.calibration.room_map.keyframes import RoomKeyframe, RoomMap
from nreal_observer.calibration.tracking.backend.bundle import GyroscopeOrientation, Keyframe
from nreal_observer.calibration.tracking.backend.local_bundle_adjustment import LocalBundleAdjustment
from nreal_observer.calibration.tracking.backend.mapper import Mapper
from nreal_observer.calibration.tracking.backend.room_mapper import RoomMapper
from nreal_observer.calibration.tracking.backend.self_calibration import SelfCalibration
from nreal_observer.calibration.tracking.frontend.anchor_copies import split_copy
from nreal_observer.calibration.tracking.frontend.feature_tracker import FeatureTracker
from nreal_observer.calibration.tracking.frontend.optical_flow import TrackingFrame
from nreal_observer.calibration.tracking.frontend.planar_ambiguity import ENOUGH_TO_SHOW, MAX_EVIDENCE
from nreal_observer.calibration.tracking.map.map import Map
from nreal_observer.calibration.tracking.map.marker_map import MarkerMap
from nreal_observer.calibration.tracking.map.observations import Observations, corner_ids, is_in
from nreal_observer.calibration.tracking.online.error_estimate import ErrorEstimate
from nreal_observer.calibration.tracking.online.inertial import InertialPrior
from nreal_observer.calibration.tracking.online.odometry import Odometry, PoseEstimate
from nreal_observer.calibration.tracking.online.pose_filter import PoseFilter
from nreal_observer.calibration.tracking.online.room_tracker import RoomTracker
from nreal_observer.calibration.tracking.online.state import TrackingEvent, TrackingState, TrackingStateMachine
from nreal_observer.calibration.tracking.online.stationary import STILL_NS, StationaryInterval, StationaryMonitor

JOBS_PER_SECOND = 30
EAGER_SEARCH_NS = SECOND  # after this long without a pose, only every third frame is searched whole
# the longest that content waits for a lone marker's planar ambiguity to be resolved
AMBIGUITY_WAIT_NS = 200 * MILLISECOND
# the prior on a first keyframe that shows no marker
UNANCHORED_SIGMA = np.array([0.002, 0.002, 0.002, 0.005, 0.005, 0.005])


@dataclass(frozen=True)
class SlamResult:
    """What the pipeline made of one frame. The offline solve records it."""

    located: Located | None  # the pose to show
    calibration: SelfCalibration
    fiducials: Observations = field(default_factory=Observations)
    features: Observations = field(default_factory=Observations)  # those of the reference frame
    estimate: PoseEstimate | None = None  # None if the camera is lost or stationary
    is_keyframe: bool = False
    is_zooming: bool = False
    moved_markers: dict[int, Floats] = field(default_factory=dict)
    interval: StationaryInterval | None = None  # in the states SETTLING and STATIONARY
    gyroscope: GyroscopeOrientation | None = None
    copy: Observations = field(default_factory=Observations)  # the markers of a second anchor, which were left out
    watched: Observations = field(default_factory=Observations)  # the markers that a stationary camera last saw
    drift: float = 0.0  # as in `RoomTracker`


class SlamPipeline:
    """Connects the feature tracker, the odometry, the mapper and the pose filter, and drives the state machine."""

    def __init__(
        self,
        detector: Detector,
        markers: MarkerMap,
        calibration: SelfCalibration,
        note: Callable[[str], None],
        camera: str,
    ) -> None:
        self.detector, self.markers = detector, markers
        self.searches_every_frame = False  # without a pose; the offline solve has the time for it
        self._note = note
        self._map = Map(calibration.intrinsics, markers)
        self._local_ba = LocalBundleAdjustment(self._map, calibration)
        self.room = RoomMap()
        self.saved_keyframes: list[RoomKeyframe] = []
        self.has_been_located = False
        self.errors = ErrorEstimate()
        self._room_mapper = RoomMapper(self._local_ba, self.room)
        self._mapper = Mapper(self._local_ba, self._room_mapper)
        self._odometry = Odometry(self._mapper, note)
        self._feature_tracker = FeatureTracker(detector)
        self._room_tracker = RoomTracker(self._map, self._room_mapper, self._feature_tracker)
        self._pose_filter = PoseFilter()
        self._machine = TrackingStateMachine(camera)
        self._interval: StationaryInterval | None = None  # the latest frames that show no movement
        self._monitor: StationaryMonitor  # made on entering the state STATIONARY
        self._newest: Keyframe | None = None  # until the next frame has completed its twist
        self._first_fiducials: Observations | None = None
        self._copy = Observations()  # the markers of a second anchor in the last tracked frame
        self._found_ns = self._first_failure_ns = 0
        self._failures = 0  # frames in a row without a pose, which pace the search for markers

    @property
    def state(self) -> TrackingState:
        return self._machine.state

    @property
    def calibration(self) -> SelfCalibration:
        return self._local_ba.calibration

    @property
    def twist(self) -> Floats:
        return self._odometry.twist

    @property
    def inertial(self) -> InertialPrior:
        return self._odometry.inertial

    @property
    def _is_lost(self) -> bool:
        return self.state in (TrackingState.INITIALIZING, TrackingState.LOST)

    @property
    def has_seen_anchor(self) -> bool:
        return bool(self._odometry.gate.ever_agreed)

    def add_saved(self, saved: Sequence[RoomKeyframe]) -> None:
        """Adds the keyframes of a room map from an earlier run."""
        keyframes = [keyframe.copy() for keyframe in saved]
        self._feature_tracker.next_id = self.room.add_saved(keyframes, self._feature_tracker.next_id)
        self.saved_keyframes += keyframes

    def set_people(self, board_from_heads: Sequence[Pose]) -> None:
        """Says where people stand in the next frame. Each pose is at a head, with Y up."""
        self._room_tracker.people = board_from_heads

    def stationary_keyframe(self) -> RoomKeyframe | None:
        """Returns the present view as a room keyframe, if the camera stands still."""
        reference, keyframes = self._feature_tracker.reference, self._local_ba.keyframes
        if self.state is not TrackingState.STATIONARY or reference is None or not keyframes:
            return None
        assert self._odometry.pose is not None
        now = Keyframe(self._odometry.pose, np.zeros(6), self._feature_tracker.features)
        return self._room_tracker.keyframe_of(reference, now, is_anchored=bool(keyframes[-1].observations.markers))

    def start_on(self, fiducials: Observations) -> None:
        """Makes the first pose come from these markers, for a frame that also shows a copy of the anchor."""
        self._first_fiducials = fiducials

    def reset(self, calibration: SelfCalibration) -> None:
        """Starts again, for frames that do not follow on from the last one. The marker map is kept."""
        self._mapper.clear(doubtful=0)
        self._local_ba.change_lens(calibration)
        self._local_ba.cull_landmarks()
        self._feature_tracker.reset()
        self._odometry.reset()
        self._interval, self._failures = None, 0
        self._machine.handle(TrackingEvent.RESET)

    def process(self, frame: TrackingFrame, t_ns: int, seconds: float, sensors: Sequence[SensorSample]) -> SlamResult:
        """Processes one frame, which was taken `seconds` after the last one."""
        self.inertial.on_frame(t_ns, sensors, was_located=not self._is_lost)
        held = self._hold(frame, t_ns, seconds) if self.state is TrackingState.STATIONARY else None
        result = held or self._track(frame, t_ns, seconds)
        self._machine.log_changes(t_ns)
        return result

    def _hold(self, frame: TrackingFrame, t_ns: int, seconds: float) -> SlamResult | None:
        """Returns the held pose, or None if the frame must be tracked."""
        held = self._monitor.check(frame, t_ns)
        if held is None:
            self._on_disturbed()
            return None
        assert self._odometry.pose is not None
        shown = self._pose_filter.blend(self._odometry.pose, seconds)
        self._odometry.t_ns = t_ns
        located = replace(held, anchor_from_camera=shown.anchor_from_camera)
        return SlamResult(
            located,
            self.calibration,
            features=self._feature_tracker.features,
            interval=self._interval,
            watched=self._monitor.seen,
        )

    def _track(self, frame: TrackingFrame, t_ns: int, seconds: float) -> SlamResult:
        odometry, feature_tracker = self._odometry, self._feature_tracker
        was_lost = self._is_lost
        features, followed = feature_tracker.track(
            frame,
            self._map.lens,
            expected=lambda: {} if was_lost else odometry.expected_quads(t_ns),
            everywhere=was_lost and self._should_search(t_ns),
            turned=odometry.expected_pixels,
        )
        fiducials, copy = followed, Observations()
        if self._first_fiducials:
            fiducials, self._first_fiducials = self._first_fiducials, None
        elif predicted := odometry.predict(t_ns):
            fiducials, copy = split_copy(self._map, followed, predicted, self._copy)
        self._copy = copy
        estimate = odometry.track(features, fiducials, t_ns, was_lost)
        if estimate is None and (match := self._room_tracker.relocalise(frame, odometry.pose, self.has_seen_anchor)):
            self._mapper.clear(doubtful=0)
            self._map.landmarks.insert(match.landmarks.points)
            estimate = odometry.resume_at(match, t_ns)
        if estimate is None:
            self._on_no_pose(t_ns)
            return SlamResult(None, self.calibration, fiducials)
        self._machine.handle(TrackingEvent.POSE_FOUND)
        self.has_been_located = True
        if was_lost:
            self._found_ns, self._failures = t_ns, 0
        feature_tracker.set_reference(frame, estimate.observations.features, followed)
        feature_tracker.learn_noise(estimate.fit)
        if estimate.is_relocalised or was_lost:
            self._pose_filter.restart(keep_pending=estimate.replaces is not None)
        if estimate.replaces:
            self._pose_filter.correct(estimate.replaces, estimate.fit.pose)

        self._room_mapper.remove_moved(estimate.fit.outliers)
        estimate, is_keyframe = self._insert_keyframe_if_needed(frame, estimate, t_ns)
        if estimate.is_relocalised and is_keyframe:
            self._run_mapper(3, at_once=True)
            assert odometry.pose is not None
            estimate = replace(estimate, fit=replace(estimate.fit, pose=odometry.pose, intrinsics=self._map.intrinsics))
        located = self._located(estimate, seconds)
        if is_keyframe and estimate.needs_adjusting and not estimate.is_relocalised:
            self._run_mapper(2, at_once=False)  # before a marker that has just come into view pulls at the next frame
        elif not is_keyframe and self._local_ba.keyframes and not odometry.is_zooming:
            self._run_mapper(max(min(round(seconds * JOBS_PER_SECOND), 4), 1), at_once=False)
        if self.state is TrackingState.SETTLING and self._mapper.is_idle:
            self._on_settled(located)
        is_ambiguous = odometry.ambiguity.evidence < ENOUGH_TO_SHOW and t_ns - self._found_ns < AMBIGUITY_WAIT_NS
        return SlamResult(
            located=None if is_ambiguous else located,
            calibration=self.calibration,
            fiducials=fiducials,
            features=feature_tracker.features,
            estimate=estimate,
            is_keyframe=is_keyframe,
            is_zooming=odometry.is_zooming,
            moved_markers=odometry.moved_markers,
            interval=None if self.state is TrackingState.TRACKING else self._interval,
            gyroscope=self.inertial.orientation,
            copy=copy,
            drift=self._room_tracker.drift,
        )

    def _on_no_pose(self, t_ns: int) -> None:
        if self._failures == 0:
            self._first_failure_ns = t_ns
        self._failures += 1
        self._interval = None
        self._feature_tracker.on_lost()
        self._machine.handle(TrackingEvent.NO_POSE)

    def _on_disturbed(self) -> None:
        self._interval = None
        self._machine.handle(TrackingEvent.DISTURBED)

    def _on_settled(self, located: Located) -> None:
        odometry = self._odometry
        assert self._interval is not None and odometry.pose is not None
        odometry.twist = np.zeros(6)
        held = replace(located, basis="tripod", lens=self._map.lens)
        self._monitor = StationaryMonitor(
            held, self._interval, self._feature_tracker, odometry, self._mapper, self._note
        )
        self._pose_filter.hold(odometry.pose)
        self._machine.handle(TrackingEvent.MAPPER_IDLE)

    def _should_search(self, t_ns: int) -> bool:
        return self.searches_every_frame or self._failures % 3 == 0 or t_ns - self._first_failure_ns < EAGER_SEARCH_NS

    def _insert_keyframe_if_needed(
        self, frame: TrackingFrame, estimate: PoseEstimate, t_ns: int
    ) -> tuple[PoseEstimate, bool]:
        """Returns the estimate with any new features, and whether the frame became a keyframe."""
        fit, observations, landmarks = estimate.fit, estimate.observations, self._map.landmarks
        if self._newest and not estimate.is_relocalised and not self._newest.gyroscope:
            self._newest.twist = (self._newest.twist + fit.twist) / 2 if self._newest.twist.any() else fit.twist
        self._newest = None
        if self._odometry.is_zooming:
            self._on_disturbed()
            return estimate, False
        comes_to_rest = self._comes_to_rest(estimate, t_ns)
        is_wanted = self.state is TrackingState.TRACKING and self._mapper.wants_keyframe(fit.pose, observations, t_ns)
        if not (is_wanted or estimate.needs_adjusting or comes_to_rest or not self._local_ba.keyframes):
            return estimate, False
        matched = fit.matches.observations.ids[~fit.matches.in_marker_map]
        rows = landmarks.rows(matched)
        agrees = (rows >= 0) & ~is_in(matched, fit.outliers)
        landmarks.move(rows[agrees], fit.landmark_steps[agrees])
        outlier_markers = {(-1 - corner) // 4 for corner in fit.outliers.tolist() if corner < 0}
        self._local_ba.remove_landmarks(corner_ids(outlier_markers))
        if not self._local_ba.keyframes and estimate.is_relocalised and estimate.markers:
            self._local_ba.cull_landmarks()
        if not comes_to_rest and self._odometry.trusts_features(t_ns):
            estimate = self._room_tracker.with_landmarks(frame, estimate, t_ns)
            observations = estimate.observations
        if comes_to_rest and self._interval:
            observations = Observations.joined(observations.features, self._interval.mean())
        new = self._feature_tracker.add_features()
        kept = Observations.joined(observations, new)
        if estimate.markers and not self._odometry.trusts_features(t_ns):
            kept = kept[kept.ids < 0]
        self._newest = Keyframe(fit.pose, fit.twist * (not comes_to_rest), kept, self.inertial.orientation)
        is_unanchored = not (self._local_ba.keyframes or estimate.markers or estimate.is_relocalised)
        steps = 4 if estimate.needs_adjusting else 2
        self._mapper.add(self._newest, t_ns, steps, sigma=UNANCHORED_SIGMA if is_unanchored else None)
        self._room_tracker.store(frame, self._newest, is_anchored=estimate.markers > 0)
        return replace(estimate, observations=Observations.joined(estimate.observations, new)), True

    def _comes_to_rest(self, estimate: PoseEstimate, t_ns: int) -> bool:
        """Extends or restarts the stationary interval. Returns True in the frame in which it becomes long enough."""
        observations, unit_px = estimate.observations, self._map.unit_px
        if self._feature_tracker.speed_px > 2 * unit_px:
            self._on_disturbed()
            return False
        if not self._interval or estimate.is_relocalised or not self._interval.is_still_in(observations, unit_px):
            self._on_disturbed()
            self._interval = StationaryInterval(t_ns, observations)
        self._interval.add(observations[observations.ids < 0])
        still_ns = t_ns - self._interval.since_ns
        is_decided = self._odometry.ambiguity.evidence > MAX_EVIDENCE / 4 or still_ns > 5 * STILL_NS
        if self.state is TrackingState.SETTLING or still_ns < STILL_NS or not is_decided:
            return False
        self._machine.handle(TrackingEvent.CAME_TO_REST)
        return True

    def _run_mapper(self, jobs: int, at_once: bool) -> None:
        """Runs jobs of the back end, and moves the current pose along with the newest keyframe."""
        newest = self._local_ba.keyframes[-1]
        before, lens = newest.pose, self._map.lens
        self._mapper.run_jobs(jobs)
        if newest.pose is not before and self._odometry.pose:
            self._odometry.pose = self._odometry.pose.moved_with(before, newest.pose)
            # A new focal length and the pose that goes with it cancel out on the screen only if both are shown.
            at_once |= abs(self._map.lens.fx / lens.fx - 1) > 0.002
            self._pose_filter.correct(before, newest.pose, at_once)
        if self._mapper.lens_is_rejected:
            self._odometry.solve_lens_again(self._map.intrinsics)
            self._on_disturbed()

    def _located(self, estimate: PoseEstimate, seconds: float) -> Located:
        """Filters the pose, and adds its expected error."""
        fit = estimate.fit
        filtered = self._pose_filter.filter(fit.pose, fit.twist, fit.information, seconds)
        shown = self._pose_filter.blend(filtered, seconds)
        pixels, centimetres = self.errors.of(
            fit,
            self._local_ba.covariance,
            shown.step_from(fit.pose),
            drift=self._room_tracker.drift,
            is_lens_given=self.calibration.is_given,
        )
        basis: Basis = "markers" if estimate.markers else "features"
        located = Located(shown.anchor_from_camera, fit.lens, fit.error_px, estimate.markers, basis=basis)
        return replace(located, expected_px=pixels, expected_cm=centimetres)
