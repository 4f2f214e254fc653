"""Local bundle adjustment over a sliding window of keyframes, one Gauss-Newton step at a time."""

import numpy as np

from nreal_observer.calibration.base.arrays import Floats, Ints
from nreal_observer.calibration.geometry.camera_pose import cross
from nreal_observer.calibration.tracking.backend.bundle import Keyframe, linearise
from nreal_observer.calibration.tracking.backend.marginal_prior import MarginalPrior
from nreal_observer.calibration.tracking.backend.self_calibration import SelfCalibration
from nreal_observer.calibration.tracking.map.map import Map
from nreal_observer.calibration.tracking.map.marker_map import MARKER_TERMS
from nreal_observer.calibration.tracking.map.observations import Observations, corner_ids, is_in
from nreal_observer.calibration.tracking.map.projection import FOCAL, INTRINSIC_TERMS, K1, LENS_TERMS

MAX_STEP = 0.15  # in radians, or as a share of the focal length
# Process noise for each keyframe. Without it, small errors that all observations share would become certainties.
POSE_DRIFT = np.array([2e-4, 2e-4, 2e-4, 2e-4, 2e-4, 2e-4, 1e-3])  # rotation, translation over distance, and scale
MARKER_DRIFT = np.array([5e-5, 5e-5, 5e-5, 2e-4, 2e-4, 2e-4, 5e-5])
INTRINSICS_DRIFT = np.array([2e-4, 3e-4, 3e-4, 0.05, 0.05, 1e-4, 1e-4])
NEW_LENS_SIGMA = np.array([3, 3, 3, 1e3, 1e3, 0.3, 0.3])


class LocalBundleAdjustment:
    """Optimises the latest keyframes together with the landmarks, the movable markers and the intrinsics."""

    def __init__(self, map_: Map, calibration: SelfCalibration) -> None:
        self.map = map_
        self.calibration = calibration
        self.keyframes: list[Keyframe] = []
        self.distance = 1.0  # the scene's rough distance
        self.covariance = np.zeros((INTRINSIC_TERMS + 6,) * 2)  # of the intrinsics and the newest keyframe
        self._prior = MarginalPrior.empty(self._first_pose)

    @property
    def _first_pose(self) -> int:
        """The index of the oldest keyframe's pose among the unknowns."""
        return INTRINSIC_TERMS + MARKER_TERMS * len(self.map.markers.movable)

    def add(self, keyframe: Keyframe, sigma: Floats | None = None) -> None:
        """Appends a keyframe. `sigma` is a prior on its pose, for when no marker or earlier keyframe constrains it."""
        self.keyframes.append(keyframe)
        self._prior = self._prior.with_unknowns(len(self._prior.vector), 6)
        if sigma is not None:
            self._prior.matrix[-6:, -6:] = np.diag(sigma**-2)

    def adjust(self) -> MarginalPrior:
        """Makes one Gauss-Newton step. Returns the keyframes' own equations after the step, without the prior."""
        equations = linearise(self.map, self.keyframes)
        matrix, vector = self._with_initial_priors(self._prior.plus(equations.matrix, equations.vector))
        size = len(vector)
        wanted = np.r_[:INTRINSIC_TERMS, size - 6 : size]
        right_sides = np.column_stack([vector, np.eye(size)[:, wanted]])
        solution = _solve(matrix, right_sides, LENS_TERMS if self.calibration.is_given else 0)
        if not np.isfinite(solution).all():
            self._prior = MarginalPrior.empty(size)
            return self._prior
        self.covariance, step = solution[wanted, 1:], solution[:, 0]
        if not self.calibration.is_given and not self.calibration.is_worth_changing(step):
            step = _solve(matrix, vector, LENS_TERMS)
        rotation = np.abs(step[self._first_pose :].reshape(-1, 6)[:, :3]).max()
        step = step * (MAX_STEP / max(MAX_STEP, rotation, abs(step[FOCAL])))
        self.calibration.keep_invertible(step)
        equations.apply(step, self.map, self.keyframes)
        self._prior = self._prior.after_step(step)
        self.calibration.intrinsics = self.map.intrinsics
        self.calibration.offset = self.calibration.offset + step[:INTRINSIC_TERMS]
        return MarginalPrior(equations.matrix, equations.vector).after_step(step)

    def focal_change(self, equations: MarginalPrior) -> tuple[float, float]:
        """Returns the change in log focal length that the window alone asks for, and its standard deviation."""
        prior = self._prior.with_process_noise(np.eye(len(equations.vector))[:, [FOCAL, K1]])
        matrix, vector = self._with_initial_priors(prior.plus(equations.matrix, equations.vector))
        change, variance = np.linalg.solve(matrix, np.column_stack([vector, np.eye(len(vector))[FOCAL]]))[FOCAL]
        return float(change), float(np.sqrt(abs(variance)))

    def marginalise_oldest(self) -> None:
        """Removes the oldest keyframe, and keeps its information in the prior."""
        oldest, *others = self.keyframes
        points = oldest.observations.ids[self.map.markers.rows(oldest.observations.ids) < 0]
        sharing = [
            Keyframe(one.pose, one.twist, one.observations[is_in(one.observations.ids, points)]) for one in others
        ]
        if sharing:
            sharing[0].gyroscope = others[0].gyroscope
        equations = linearise(self.map, [oldest, *sharing], shared=True)
        self._prior = self._prior.plus(equations.matrix, equations.vector)
        self.remove_keyframe(0)
        self._prior = self._prior.with_process_noise(self._process_noise(oldest.observations.markers))

    def remove_keyframe(self, index: int) -> None:
        """Removes a keyframe, and discards its observations."""
        self._prior = self._prior.marginalised(self._first_pose + 6 * index + np.arange(6))
        del self.keyframes[index]

    def cull_landmarks(self) -> None:
        """Removes the landmarks that no keyframe in the window observes."""
        seen = Observations.joined(Observations(), *(keyframe.observations for keyframe in self.keyframes)).ids
        self.map.landmarks.retain(seen)

    def remove_landmarks(self, ids: Ints) -> None:
        """Removes landmarks with their observations, so that their ids can be used again."""
        if len(ids):
            self.map.landmarks.remove(ids)
            for keyframe in self.keyframes:
                keyframe.observations = keyframe.observations[~is_in(keyframe.observations.ids, ids)]

    def clear(self, doubtful: int) -> None:
        """Empties the window. The newest `doubtful` keyframes are discarded, and the others are marginalised."""
        while self.keyframes and doubtful:
            self.remove_keyframe(len(self.keyframes) - 1)
            doubtful -= 1
        if self.keyframes:
            equations = linearise(self.map, self.keyframes)
            both = self._prior.plus(equations.matrix, equations.vector)
            self._prior, self.keyframes = both.marginalised(np.arange(self._first_pose, len(both.vector))), []

    def change_lens(self, calibration: SelfCalibration) -> None:
        """Starts with another lens, and makes the prior forget the old one."""
        drifts = np.eye(len(self._prior.vector))[:, :INTRINSIC_TERMS] * NEW_LENS_SIGMA
        self._prior = self._prior.with_process_noise(drifts)
        self.calibration, self.map.intrinsics = calibration, calibration.intrinsics

    def add_marker(self, marker: int, corners: Floats) -> None:
        self._prior = self._prior.with_unknowns(self._first_pose, MARKER_TERMS)
        self.map.markers.add(marker, corners)
        self.map.landmarks.remove(corner_ids([marker]))

    def loosen_markers(self) -> None:
        first_pose = self._first_pose
        self._prior = self._prior.with_unknowns(first_pose, MARKER_TERMS * self.map.markers.loosen())

    def remove_marker(self, marker: int) -> None:
        if (slot := self.map.markers.slot(marker)) is not None:
            self._prior = self._prior.marginalised(INTRINSIC_TERMS + MARKER_TERMS * slot + np.arange(MARKER_TERMS))
        self.map.markers.remove(marker)
        for keyframe in self.keyframes:
            keyframe.observations = keyframe.observations.without_marker(marker)

    def _with_initial_priors(self, known: MarginalPrior) -> tuple[Floats, Floats]:
        """Adds the priors on the first guesses of the lens and the markers, and damps the poses.

        Where no fixed marker is seen, the prior on the markers' nominal places is what fixes the gauge.
        """
        movable, poses = self.map.markers.movable, len(self.keyframes)
        damping = np.tile(np.repeat([0.3, 0.5 * self.distance], 3), poses)
        precision = np.concatenate([self.calibration.sigma, *(one.sigma for one in movable), damping]) ** -2
        offsets = np.concatenate([self.calibration.offset, *(one.offset for one in movable), np.zeros(6 * poses)])
        return known.matrix + np.diag(precision), known.vector - precision * offsets

    def _process_noise(self, seen: list[int]) -> Floats:
        """Returns a column for each drift: of an intrinsic, of a marker in `seen`, or of all the poses together."""
        first_pose, size = self._first_pose, len(self._prior.vector)
        arms = np.array([keyframe.pose.centre for keyframe in self.keyframes])
        arms -= arms[0].copy()
        together = np.zeros((len(arms), 6, 7))
        together[:, :, :6] = np.diag(np.repeat([1, self.distance], 3))
        together[:, 3:, :3] = cross(np.eye(3)[None], arms[:, None]).transpose(0, 2, 1)
        together[:, 3:, 6] = arms
        each = [MARKER_DRIFT * (one.marker in seen) for one in self.map.markers.movable]
        alone = np.concatenate([INTRINSICS_DRIFT, *each, np.zeros(size - first_pose)])
        of_poses = np.vstack([np.zeros((first_pose, 7)), together.reshape(-1, 7) * POSE_DRIFT])
        return np.hstack([np.diag(alone)[:, alone > 0], of_poses])


def _solve(matrix: Floats, right_sides: Floats, held: int) -> Floats:
    """Solves the system with the first `held` unknowns fixed at zero."""
    solution = np.zeros_like(right_sides)
    solution[held:] = np.linalg.solve(matrix[held:, held:], right_sides[held:])
    return solution
