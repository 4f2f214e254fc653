"""Visual odometry: estimates each frame's pose from its observations, and relocalises by PnP when that fails."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.camera_pose import CameraPose, rotation_matrix, rotation_vector
from nreal_observer.calibration.markers.detection import Detection
from nreal_observer.calibration.markers.pnp import locate, possible_poses
from nreal_observer.calibration.tracking.backend.mapper import Mapper
from nreal_observer.calibration.tracking.backend.self_calibration import ZOOM_CHANGE, SelfCalibration
from nreal_observer.calibration.tracking.frontend.frame_fit import FrameFit, fit_frame
from nreal_observer.calibration.tracking.frontend.marker_gate import (
    MarkerGate,
    mapped_markers,
    tolerances,
    without_duplicates,
)
from nreal_observer.calibration.tracking.frontend.planar_ambiguity import MAX_EVIDENCE, PlanarAmbiguity, likeliest_pose
from nreal_observer.calibration.tracking.frontend.zoom import SUSPICIOUS_SIGMAS, ZoomDetector
from nreal_observer.calibration.tracking.map.observations import Observations, corner_ids, is_in, upper_median
from nreal_observer.calibration.tracking.map.projection import Intrinsics
from nreal_observer.calibration.tracking.online.inertial import InertialPrior
from nreal_observer.calibration.tracking.online.room_search import RoomMatch

MEMORY_NS = 500 * MILLISECOND  # how long the last pose helps to choose between PnP's solutions
MAX_PREDICTION = 0.15  # seconds
DISTRUST_NS = 3 * SECOND  # features are left out for this long when the anchor has moved against them
MIN_INLIERS_TO_RELOCALISE = 20
MAX_HAND_LAID = 12
MAX_DRIFTED_TILT = math.radians(15)
CARRIED_NS = 1500 * MILLISECOND
GYROSCOPE_DOUBT = 4.0  # the last pose has an error too


@dataclass(frozen=True)
class PoseEstimate:
    """One frame's pose, with the observations that support it."""

    fit: FrameFit
    observations: Observations  # without the outliers; some may not be mapped yet
    markers: int
    is_relocalised: bool = False  # found from the markers or the room map, and not from the last pose
    needs_adjusting: bool = False
    replaces: CameraPose | None = None  # the wrong pose that tracking gave for the same frame
    refound: Observations = field(default_factory=Observations)  # the landmarks that were found in the room map
    was_flipped: bool = False  # that pose was the wrong solution of the planar ambiguity


class Odometry:
    """Keeps the camera's last pose and twist, and estimates the next pose."""

    def __init__(self, mapper: Mapper, note: Callable[[str], None]) -> None:
        self._mapper, self._local_ba, self.map = mapper, mapper.local_ba, mapper.map
        self.gate, self.ambiguity, self.zoom = MarkerGate(), PlanarAmbiguity(), ZoomDetector()
        self.inertial = InertialPrior()
        self.pose: CameraPose | None = None
        self.twist = np.zeros(6)
        self.t_ns = 0
        self.is_converging = False  # bundle adjustment has yet to take in the markers that came into view
        self.moved_markers: dict[int, Floats] = {}  # those found to have moved in the last frame, with old corners
        self._note = note
        self._distrust_until_ns: int | None = None
        self._overridden_ns: int | None = None
        self._off_level_ns: int | None = None  # since when an anchor has been in view at another tilt
        self._count = 0

    @property
    def is_zooming(self) -> bool:
        return self.zoom.intrinsics is not None

    def predict(self, t_ns: int) -> CameraPose | None:
        """Extrapolates the last pose at constant velocity, and turns it as the gyroscope says."""
        if self.pose is None:
            return None
        pose = self.pose.moved(self.twist * min((t_ns - self.t_ns) / SECOND, MAX_PREDICTION))
        turned = self.inertial.since_pose
        return (
            CameraPose(rotation_matrix(rotation_vector(turned.rotation @ self.pose.axes)), pose.centre)
            if turned
            else pose
        )

    def expected_pixels(self, pixels: Floats) -> Floats | None:
        """Returns where the gyroscope expects the pixels of the last located frame, or None if it is not in use."""
        if (turned := self.inertial.since_pose) is None:
            return None
        lens = self.map.lens
        rays = np.column_stack([(pixels - (lens.cx, lens.cy)) / (lens.fx, lens.fy), np.ones(len(pixels))])
        rays = rays @ turned.rotation.T
        return np.asarray(rays[:, :2] / np.maximum(rays[:, 2:], 0.1) * (lens.fx, lens.fy) + (lens.cx, lens.cy))

    def expected_quads(self, t_ns: int) -> dict[int, Floats]:
        """Returns the predicted corner pixels of every mapped marker."""
        pose, markers = self.predict(t_ns), list(self.map.markers.corners)
        if pose is None:
            return {}
        return dict(zip(markers, self.map.expected_quads(markers, pose, np.zeros(6)), strict=True))

    def reset(self) -> None:
        self.pose, self.zoom = None, ZoomDetector()
        self._distrust_until_ns = self._overridden_ns = self._off_level_ns = None
        self.gate.reset()
        self.inertial = InertialPrior()

    def trusts_features(self, t_ns: int) -> bool:
        return self._distrust_until_ns is None or t_ns > self._distrust_until_ns

    def track(self, features: Observations, fiducials: Observations, t_ns: int, was_lost: bool) -> PoseEstimate | None:
        """Returns the frame's pose, or None. `was_lost` says that the last frame had no pose."""
        self._count += 1
        self.moved_markers = {}
        self.is_converging &= not self._mapper.is_idle
        if not self.trusts_features(t_ns) and len(mapped_markers(self.map, fiducials)):
            features = Observations()
        estimate = self._track_from_last_pose(features, fiducials, t_ns, was_lost) or self._relocalise(fiducials, t_ns)
        estimate = estimate and self._with_ambiguity_resolved(estimate, t_ns)
        if self.zoom.intrinsics and (estimate is None or self.zoom.has_finished(estimate.fit, t_ns)):
            was_real = abs(math.log(self.zoom.intrinsics.lens.fx / self.map.lens.fx)) > ZOOM_CHANGE
            if was_real:
                self.solve_lens_again(self.zoom.intrinsics)
            self.zoom.end(was_real, t_ns)
        if estimate:
            if self.pose and not (was_lost or estimate.is_relocalised or estimate.replaces):
                self.inertial.on_tracked(self.t_ns, t_ns, rotation_vector(self.pose.axes @ estimate.fit.pose.axes.T))
            self.pose, self.twist, self.t_ns = estimate.fit.pose, estimate.fit.twist, t_ns
        else:
            self.gate.reset()
        return estimate

    def resume_at(self, match: RoomMatch, t_ns: int) -> PoseEstimate:
        """Goes on from a pose that the room map gave. The marker gate judges any markers from the next frame on."""
        self.pose, self.twist, self.t_ns = match.fit.pose, np.zeros(6), t_ns
        self.is_converging, self.ambiguity.evidence = True, MAX_EVIDENCE
        return PoseEstimate(
            match.fit, match.observations, 0, is_relocalised=True, needs_adjusting=True, refound=match.observations
        )

    def solve_lens_again(self, intrinsics: Intrinsics) -> None:
        self._note(
            "The pictures do not fit the lens: the zoom or crop has changed, or the lens is another camera's. "
            "It is being solved again; walk a few steps round the anchor."
        )
        self._mapper.clear(doubtful=2)
        self._mapper.room_mapper.on_lens_rejected()
        self._mapper.lens_is_rejected = False
        self._local_ba.change_lens(SelfCalibration(intrinsics, is_given=False))

    def _track_from_last_pose(
        self, features: Observations, fiducials: Observations, t_ns: int, was_lost: bool
    ) -> PoseEstimate | None:
        """Fits the pose from its prediction, and checks the markers against the result."""
        predicted = self.predict(t_ns)
        if predicted is None or self.pose is None:
            return None
        since = (self.pose, max((t_ns - self.t_ns) / SECOND, 0.004))
        fiducials = without_duplicates(self.map, fiducials, predicted)
        mapped = mapped_markers(self.map, fiducials)
        followed = {marker for marker in mapped.markers if self.gate.is_followed(marker, t_ns)}
        observations = Observations.joined(features, self._only(fiducials, followed))
        turned = self.inertial.since_pose
        twist = np.concatenate([turned.rate @ predicted.axes, self.twist[3:]]) if turned else self.twist
        variance = turned.variance * GYROSCOPE_DOUBT if turned else None
        map_ = self.zoom.zoomed(self.map)
        fit = fit_frame(map_, observations, predicted, twist, since, zoom=self.is_zooming, rotation_variance=variance)
        if fit is None:
            return None
        fit = self._with_zoom(fit, since, t_ns)
        map_ = replace(self.map, intrinsics=fit.intrinsics)
        errors = map_.marker_errors(mapped, fit.pose, fit.twist)
        is_weak = was_lost and len(features) - len(fit.outliers) < MIN_INLIERS_TO_RELOCALISE
        if is_weak or not fit.has_enough_inliers:
            limits = tolerances(map_, mapped)[self.is_converging]
            if 2 * np.sum((errors < limits) & np.isin(mapped.markers, list(followed))) <= len(followed):
                return None
        result = self.gate.check(map_, mapped, errors, t_ns, self.is_converging)
        for marker in result.moved:
            self._remove_moved_marker(marker)
        in_favour = len(result.agreeing & map_.markers.of_anchor)
        may_override = result.overrides_pose and (
            result.was_followed or not self._may_be_on_a_screen(mapped, fit, t_ns)
        )
        was_carried = self._off_level_ns is not None and t_ns - self._off_level_ns > CARRIED_NS
        self._off_level_ns = self._off_level_ns if result.overrides_pose and not may_override else None
        if may_override and (relocalised := self._relocalise(fiducials, t_ns, more_than=in_favour)):
            self._mapper.clear(doubtful=2)
            self._mapper.room_mapper.on_anchor_disagrees(has_moved=result.was_followed or was_carried)
            if not (result.was_followed or was_carried):
                observations = Observations.joined(features, relocalised.observations)
                return replace(relocalised, replaces=fit.pose, observations=observations)
            if self._overridden_ns is not None and t_ns - self._overridden_ns < DISTRUST_NS:
                self._distrust_until_ns = t_ns + DISTRUST_NS
            self._overridden_ns = t_ns
            return relocalised
        self.is_converging |= result.needs_adjusting
        features = features[~is_in(features.ids, fit.outliers)]
        inliers = Observations.joined(features, self._only(fiducials, result.agreeing))
        return PoseEstimate(fit, inliers, len(result.agreeing), needs_adjusting=result.needs_adjusting)

    def _may_be_on_a_screen(self, mapped: Observations, fit: FrameFit, t_ns: int) -> bool:
        """Whether markers that came into view are tilted by more than any drift, as they are on a screen.

        The anchor itself may have been carried there. It is believed after a while, if it looks undistorted.
        """
        if len(self.gate.ever_agreed) < 2 or not fit.has_enough_inliers:
            return False
        options = possible_poses(self.map.correspondences(mapped), fit.lens)
        ups = [CameraPose.of(pose).axes[:, 1] for _, pose in options]
        if any(up @ fit.pose.axes[:, 1] >= math.cos(MAX_DRIFTED_TILT) for up in ups):
            return False
        self._off_level_ns = self._off_level_ns or t_ns
        error_px = min((error for error, _ in options), default=math.inf)
        is_undistorted = len(mapped.markers) > 1 and error_px < tolerances(self.map, mapped)[1].mean() / 4
        return not (is_undistorted and t_ns - self._off_level_ns > CARRIED_NS)

    def _relocalise(self, fiducials: Observations, t_ns: int, more_than: int = 0) -> PoseEstimate | None:
        """Finds the pose by PnP on the mapped markers, of which over `more_than` must agree."""
        map_ = self.zoom.zoomed(self.map)
        mapped, lens = mapped_markers(map_, fiducials), map_.lens
        groups = map_.correspondences(mapped)
        recent = self.pose.anchor_from_camera if self.pose and t_ns - self.t_ns < MEMORY_NS else None
        if len(groups) == 1 and recent is None:
            self.ambiguity = PlanarAmbiguity()
            anchor_from_camera = likeliest_pose(groups[0], lens, mapped.noise[0])
        else:
            located = locate(Detection(groups, None, []), lens, recent) if groups else None
            anchor_from_camera = located.anchor_from_camera if located and located.markers > more_than else None
        return self._estimate_at(CameraPose.of(anchor_from_camera), fiducials, t_ns) if anchor_from_camera else None

    def _estimate_at(self, pose: CameraPose, fiducials: Observations, t_ns: int) -> PoseEstimate | None:
        """Refines a pose from PnP against the markers that agree with it."""
        map_, no_twist = self.zoom.zoomed(self.map), np.zeros(6)
        fiducials = without_duplicates(map_, fiducials, pose)
        mapped = mapped_markers(map_, fiducials)
        is_near = map_.marker_errors(mapped, pose, no_twist) < tolerances(map_, mapped)[1]
        agreeing = set(np.array(mapped.markers)[is_near].tolist())
        inliers = self._only(fiducials, agreeing)
        fit = fit_frame(map_, inliers[map_.markers.rows(inliers.ids) >= 0], pose, no_twist)
        if fit is None:
            return None
        if agreeing <= self.gate.ever_agreed:
            fit = self._with_zoom(fit, None, t_ns)
        self._loosen_if_rough(fit)
        if len(agreeing) > 1 and not map_.markers.has_loose and not self.is_zooming:
            # A curled sheet has errors everywhere, so no part of it should be rejected as an outlier.
            inliers = replace(inliers, noise=np.hypot(inliers.noise, 2 * fit.error_px))
            fit = fit_frame(map_, inliers[map_.markers.rows(inliers.ids) >= 0], fit.pose, no_twist) or fit
        self.gate.reset()
        self.gate.accept(agreeing, t_ns)
        self.is_converging = True
        return PoseEstimate(fit, inliers, len(agreeing), is_relocalised=True, needs_adjusting=True)

    def _loosen_if_rough(self, fit: FrameFit) -> None:
        """Makes a small board's markers movable if they fit badly, as they may have been laid by hand."""
        markers, seen = self.map.markers, fit.matches.observations
        if markers.has_loose or len(markers.chess_corners) or len(markers.of_anchor) > MAX_HAND_LAID:
            return
        if len(seen.markers) > 1 and fit.error_px > 0.3 * tolerances(self.map, seen)[0].mean():
            self._local_ba.loosen_markers()
            self._note("The markers do not lie exactly as the board says, so their places are being measured.")

    def _with_zoom(self, fit: FrameFit, since: tuple[CameraPose, float] | None, t_ns: int) -> FrameFit:
        is_unsettled = since is not None and self.is_converging
        if self.is_zooming or is_unsettled or not self._mapper.has_established_lens:
            return fit
        is_suspicious = fit.zoom_sigmas > SUSPICIOUS_SIGMAS or upper_median(fit.chi2) > 6
        return (self.zoom.better_fit(self.map, fit, since, t_ns) if is_suspicious else None) or fit

    def _with_ambiguity_resolved(self, estimate: PoseEstimate, t_ns: int) -> PoseEstimate:
        """Weighs a lone marker's two PnP solutions, and flips the pose if the other one has proved right."""
        if estimate.markers > 1:
            self.ambiguity.evidence = MAX_EVIDENCE
        if estimate.markers != 1 or (self.ambiguity.evidence >= MAX_EVIDENCE and self._count % 6):
            return estimate
        lone = mapped_markers(self.map, estimate.observations)
        if not len(lone):
            return estimate
        group = self.map.correspondences(lone)[0]
        other = self.ambiguity.update(group, estimate.fit.lens, lone.noise[0], estimate.fit.pose.anchor_from_camera)
        if other is None or (flipped := self._estimate_at(CameraPose.of(other), lone, t_ns)) is None:
            return estimate
        self._mapper.clear(doubtful=len(self._local_ba.keyframes))
        self._mapper.room_mapper.on_anchor_disagrees(has_moved=True)
        return replace(flipped, replaces=estimate.fit.pose, was_flipped=True)

    def _only(self, fiducials: Observations, markers: set[int]) -> Observations:
        """Drops the mapped markers that are not in `markers`, and the ChArUco corners if it is empty."""
        if markers and markers.issuperset(fiducials.markers):
            return fiducials
        is_unmapped = self.map.markers.rows(fiducials.ids) < 0
        is_chosen = is_in(fiducials.ids, corner_ids(markers)) | (~fiducials.is_marker_corner & bool(markers))
        return fiducials[is_unmapped | is_chosen]

    def _remove_moved_marker(self, marker: int) -> None:
        self.moved_markers[marker] = self.map.markers.corners[marker]
        self._local_ba.remove_marker(marker)
        self._note(
            f"Marker {marker} does not lie as the board says, or has been moved. It is left out until it has been "
            "mapped again. If that goes on, check the layout, --board and --lens."
        )
