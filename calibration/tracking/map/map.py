"""The map: the markers, the landmarks, and the intrinsics that project them into a frame."""

from dataclasses import dataclass, field

import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats, Ints
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.markers.detection import Correspondences
from nreal_observer.calibration.tracking.map.landmarks import Landmarks
from nreal_observer.calibration.tracking.map.marker_map import MarkerMap
from nreal_observer.calibration.tracking.map.observations import Observations
from nreal_observer.calibration.tracking.map.projection import Intrinsics, Projection, project_points

UNMAPPED_NOISE = 0.4  # in unit pixels: a new marker's corners are more exact than the poses that first place it


@dataclass(frozen=True, slots=True)
class Matches:
    """The observations that belong to a point of the map: a corner in the marker map, or else a landmark."""

    kept: Flags  # which of the given observations matched
    observations: Observations
    in_marker_map: Flags
    marker_rows: Ints
    landmark_rows: Ints


@dataclass
class Map:
    """Everything that the tracker has estimated, apart from the camera's poses."""

    intrinsics: Intrinsics
    markers: MarkerMap
    landmarks: Landmarks = field(default_factory=Landmarks)

    @property
    def lens(self) -> Lens:
        return self.intrinsics.lens

    @property
    def unit_px(self) -> float:
        return self.intrinsics.unit_px

    def match(self, observations: Observations) -> Matches:
        """Pairs the observations with the map's points, by id."""
        marker_rows, landmark_rows = self.markers.rows(observations.ids), self.landmarks.rows(observations.ids)
        in_marker_map = marker_rows >= 0
        kept = in_marker_map | (landmark_rows >= 0)
        if (is_unmapped := (landmark_rows >= 0) & (observations.ids < 0) & ~in_marker_map).any():
            floor = is_unmapped * UNMAPPED_NOISE * self.unit_px
            observations = Observations(observations.ids, observations.pixels, np.maximum(observations.noise, floor))
        return Matches(
            kept,
            observations[kept],
            in_marker_map[kept],
            marker_rows[in_marker_map],
            landmark_rows[kept & ~in_marker_map],
        )

    def project(self, matches: Matches, axes: Floats, centres: Floats, twist: Floats) -> tuple[Projection, Floats]:
        """Projects the matched points. Also returns the Jacobians of the landmarks' pixels by their own unknowns."""
        in_marker_map, count = matches.in_marker_map, len(matches.observations)
        is_landmark = ~in_marker_map
        marker_centres, landmark_centres = (
            (centres, centres) if centres.ndim == 1 else (centres[in_marker_map], centres[is_landmark])
        )
        directions, inverse_depth = np.empty((count, 3)), np.ones(count)
        directions[in_marker_map] = self.markers.points[matches.marker_rows] - marker_centres
        directions[is_landmark], inverse_depth[is_landmark], jacobian = self.landmarks.directions_from(
            matches.landmark_rows, landmark_centres
        )
        projection = project_points(self.intrinsics, axes, directions, inverse_depth, twist)
        return projection, projection.point_jacobian[is_landmark] @ jacobian

    def expected_quads(self, markers: list[int], pose: CameraPose, twist: Floats) -> Floats:
        """Returns the pixels of each marker's four corners. A corner behind the camera is NaN."""
        corners = np.array([self.markers.corners[marker] for marker in markers]).reshape(-1, 3)
        projection = project_points(self.intrinsics, pose.axes, corners - pose.centre, np.ones(len(corners)), twist)
        return np.where(projection.in_front[:, None], projection.pixels, np.nan).reshape(-1, 4, 2)

    def marker_errors(self, observations: Observations, pose: CameraPose, twist: Floats) -> Floats:
        """Returns each marker's RMS reprojection error. All the markers must be mapped."""
        residuals = self.expected_quads(observations.markers, pose, twist) - observations.quads
        errors = np.sqrt(np.einsum("mij,mij->m", residuals, residuals) / 4)
        return np.where(np.isnan(errors), np.inf, errors)

    def correspondences(self, mapped: Observations) -> list[Correspondences]:
        """Pairs each mapped marker's pixels with its 3D corners, for PnP."""
        pairs = zip(mapped.markers, mapped.quads, strict=True)
        return [Correspondences(self.markers.corners[marker], quad) for marker, quad in pairs]
