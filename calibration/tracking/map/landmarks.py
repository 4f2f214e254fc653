"""The landmarks: natural 3D points in inverse-depth form, which is useful before a point's distance is known."""

import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats, Ints
from nreal_observer.calibration.geometry.camera_pose import CameraPose, cross
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.room_map.keyframes import RoomKeyframe
from nreal_observer.calibration.tracking.map.observations import Observations, is_in, rows_of, upper_median
from nreal_observer.calibration.tracking.map.projection import unit_px

LANDMARK = np.dtype(
    [
        ("id", "i8"),
        ("origin", "f8", 3),
        ("ray", "f8", 3),
        ("tangents", "f8", (3, 2)),  # two unit vectors at right angles to the ray
        ("inverse_depth", "f8"),  # the landmark is at origin + ray / inverse_depth
        ("prior", "f8"),  # the inverse depth that is assumed without parallax
        ("prior_sigma", "f8"),
        ("covariance", "f8", (3, 3)),  # of the shifts along the tangents and the inverse depth, given the poses
        ("keyframes", "i8"),  # how many have observed it
        # A landmark from the room map has a prior on all three unknowns. For any other, the information is zero.
        ("information", "f8", (3, 3)),
        ("offset", "f8", 3),  # from that prior's mean
    ]
)
TRIANGULATED_SIGMA = 0.15  # a landmark is triangulated once its depth is known to this share
STRICTNESS = 6.0
FOREGROUND = 1.4  # a foreground landmark is this many times nearer than the median
ESTABLISHED_KEYFRAMES = 2
MIN_NEIGHBOURS = 15
ROOM_RAY_SIGMA = 1.0  # in unit pixels


class Landmarks:
    """All landmarks, as one structured array that is sorted by id."""

    def __init__(self) -> None:
        self.points = np.zeros(0, LANDMARK)

    @staticmethod
    def of_keyframe(keyframe: RoomKeyframe) -> "Landmarks":
        """Returns a room keyframe's landmarks, each with its place there as its prior."""
        landmarks, stored, lens = Landmarks(), keyframe.landmarks[np.argsort(keyframe.landmarks["id"])], keyframe.lens
        points = landmarks.points = _on_rays(stored["id"], keyframe.pose, stored["ray"] @ keyframe.pose.axes)
        points["inverse_depth"] = points["prior"] = stored["inverse_depth"]
        points["prior_sigma"], points["keyframes"] = stored["sigma"], ESTABLISHED_KEYFRAMES + 1
        variances = np.full((len(points), 3), (ROOM_RAY_SIGMA * unit_px((lens.width, lens.height)) / lens.fx) ** 2)
        variances[:, 2] = points["prior_sigma"] ** 2
        points["covariance"], points["information"] = (np.eye(3) * one[:, None] for one in (variances, 1 / variances))
        return landmarks

    def as_priors(self) -> np.ndarray:
        """Returns the landmarks, each with its present estimate as its prior."""
        points = self.points.copy()
        points["information"], points["offset"] = np.linalg.inv(points["covariance"]), 0
        return points

    def is_held(self, rows: Ints) -> Flags:
        """Returns which landmarks have a prior from the room map."""
        return np.asarray(self.points["information"][rows, 0, 0] > 0)

    def insert(self, points: np.ndarray) -> None:
        """Adds landmarks, in place of any with the same ids."""
        joined = np.concatenate([self.points[~is_in(self.points["id"], points["id"])], points])
        self.points = joined[np.argsort(joined["id"], kind="stable")]

    def rows(self, ids: Ints) -> Ints:
        """Returns each id's row in `points`, or -1."""
        return rows_of(ids, np.ascontiguousarray(self.points["id"]))

    def retain(self, ids: Ints) -> None:
        self.points = self.points[is_in(self.points["id"], ids)]

    def remove(self, ids: Ints) -> None:
        self.points = self.points[~is_in(self.points["id"], ids)]

    def directions_from(self, rows: Ints, centres: Floats) -> tuple[Floats, Floats, Floats]:
        """Returns the directions and inverse depths for `project_points`, and the Jacobians of the directions."""
        baseline, inverse_depth = self.points["origin"][rows] - centres, self.points["inverse_depth"][rows]
        jacobian = np.concatenate([self.points["tangents"][rows], baseline[:, :, None]], axis=2)
        return self.points["ray"][rows] + inverse_depth[:, None] * baseline, inverse_depth, jacobian

    def move(self, rows: Ints, steps: Floats) -> None:
        """Applies a solver's step to each landmark. The inverse depth stays positive, and its growth is limited."""
        points = self.points
        points["ray"][rows] += np.einsum("nij,nj->ni", points["tangents"][rows], steps[:, :2])
        old = points["inverse_depth"][rows]
        points["inverse_depth"][rows] = np.clip(old + steps[:, 2], 1e-3, 2 * np.maximum(old, points["prior"][rows]))
        points["offset"][rows] += np.column_stack([steps[:, :2], points["inverse_depth"][rows] - old])

    def relative_depth_sigma(self, rows: Ints) -> Floats:
        return np.asarray(np.sqrt(self.points["covariance"][rows, 2, 2]) / self.points["inverse_depth"][rows])

    def strictness(self, rows: Ints) -> Floats:
        """Returns the factor for each landmark's chi-squared, so that a person who moves slowly becomes an outlier.

        Established foreground landmarks are exempt: stabilisation shifts them against the rest, and they are few and
        constrain the camera's position best. So are those of the room map, and the corners of unmapped markers.
        """
        inverse_depth = self.points["inverse_depth"][rows]
        if not len(rows):
            return inverse_depth
        is_foreground = inverse_depth > FOREGROUND * upper_median(inverse_depth)
        is_exempt = is_foreground & (self.points["keyframes"][rows] > ESTABLISHED_KEYFRAMES)
        return np.where(is_exempt | self.is_held(rows) | (self.points["id"][rows] < 0), 1.0, STRICTNESS)

    def distance(self, ids: Ints, pose: CameraPose) -> float | None:
        """Returns the median distance of the triangulated landmarks among `ids`, or None if there are too few."""
        _, inverse_depth = self._triangulated(ids, pose)
        return 1 / float(np.median(inverse_depth)) if len(inverse_depth) >= MIN_NEIGHBOURS else None

    def add(self, observations: Observations, pose: CameraPose, lens: Lens, distance: float) -> None:
        """Makes a landmark for each observation that has none. `distance` is the scene's rough distance."""
        new = observations[self.rows(observations.ids) < 0]
        rays = np.column_stack([lens.unproject(new.pixels), np.ones(len(new))]) @ pose.axes
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        is_valid = np.isfinite(rays[:, 0])
        new, rays = new[is_valid], rays[is_valid]
        points = _on_rays(new.ids, pose, rays)
        points["inverse_depth"] = points["prior"] = self._initial_inverse_depths(rays, observations.ids, pose, distance)
        points["prior_sigma"] = np.maximum(points["prior"], 0.7 / distance)
        points["covariance"][:, 0, 0] = points["covariance"][:, 1, 1] = (new.noise / lens.fx) ** 2
        points["covariance"][:, 2, 2] = points["prior_sigma"] ** 2
        self.insert(points)

    def update_depth_priors(self, narrow: bool = True) -> None:
        """Centres each prior on the measured depth, as the first guess would pull at the whole map's scale."""
        points = self.points
        sigma = np.sqrt(points["covariance"][:, 2, 2])
        measured = sigma < 0.8 * points["prior_sigma"]
        points["prior"][measured] = points["inverse_depth"][measured]
        if narrow:  # a narrower prior keeps the depth after the keyframes that measured it are gone
            narrower = np.minimum(points["prior_sigma"], np.maximum(5 * sigma, 0.3 * points["inverse_depth"]))
            points["prior_sigma"][measured] = narrower[measured]

    def _triangulated(self, ids: Ints, pose: CameraPose) -> tuple[Floats, Floats]:
        rows = self.rows(ids)
        rows = rows[rows >= 0]
        rows = rows[self.relative_depth_sigma(rows) < TRIANGULATED_SIGMA]
        directions, inverse_depth, _ = self.directions_from(rows, pose.centre)
        lengths = np.linalg.norm(directions, axis=1)
        return directions / lengths[:, None], inverse_depth / lengths

    def _initial_inverse_depths(self, rays: Floats, neighbours: Ints, pose: CameraPose, distance: float) -> Floats:
        """Copies the depth of the nearest triangulated landmark in the picture.

        With too few of those, a ray ends on the anchor's plane, or at twice the scene's distance if that is nearer.
        """
        known, inverse_depth = self._triangulated(neighbours, pose)
        if len(known) >= MIN_NEIGHBOURS:
            guess = inverse_depth[np.argmax(rays @ known.T, axis=1)]
        else:
            guess = np.maximum(-rays[:, 1] / max(pose.centre[1], 0.05 * distance), 0.5 / distance)
        return np.asarray(np.clip(guess, 0.2 / distance, 3 / distance))


def _on_rays(ids: Ints, pose: CameraPose, rays: Floats) -> np.ndarray:
    """Returns landmarks on these unit rays from a camera, with no depths yet."""
    points = np.zeros(len(ids), LANDMARK)
    points["id"], points["origin"], points["ray"] = ids, pose.centre, rays
    sideways = cross(pose.axes[1], rays)
    sideways /= np.linalg.norm(sideways, axis=1, keepdims=True)
    points["tangents"] = np.stack([sideways, cross(rays, sideways)], axis=2)
    return points
