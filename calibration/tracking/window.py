"""The latest keyframes, adjusted together with the map and the lens, one step at a time."""

import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.bundle import Keyframe, linearise
from nreal_observer.calibration.tracking.imaging import FOCAL, K1, LENS_TERMS, OPTICS_TERMS
from nreal_observer.calibration.tracking.lens_learning import LensLearning
from nreal_observer.calibration.tracking.marker_map import MARKER_TERMS
from nreal_observer.calibration.tracking.prior import Prior
from nreal_observer.calibration.tracking.scene import Scene
from nreal_observer.calibration.tracking.sights import Ints, Sights, among, corner_ids
from nreal_observer.calibration.tracking.view import cross

LONGEST_TURN = 0.15  # radians in one step, or that share of the focal length
# What may change unseen with each keyframe. Without it, small errors that all sights share would harden into facts.
POSE_DRIFT = np.array([2e-4, 2e-4, 2e-4, 2e-4, 2e-4, 2e-4, 1e-3])  # turn, shift as a share of the distance, and scale
MARKER_DRIFT = np.array([5e-5, 5e-5, 5e-5, 2e-4, 2e-4, 2e-4, 5e-5])
OPTICS_DRIFT = np.array([2e-4, 3e-4, 3e-4, 0.05, 0.05, 1e-4, 1e-4])
UNKNOWN_OPTICS = np.array([3, 3, 3, 1e3, 1e3, 0.3, 0.3])


class Window:
    def __init__(self, scene: Scene, learning: LensLearning) -> None:
        self.scene = scene
        self.learning = learning
        self.keyframes: list[Keyframe] = []
        self.distance = 1.0  # of the scene, roughly
        self.covariance = np.zeros((OPTICS_TERMS + 6,) * 2)  # of the optics and the newest keyframe
        self._prior = Prior.empty(self._first_pose)

    @property
    def _first_pose(self) -> int:
        return OPTICS_TERMS + MARKER_TERMS * len(self.scene.markers.movable)

    def add(self, keyframe: Keyframe, doubt: Floats | None = None) -> None:
        """`doubt` ties it to its place, for one that neither markers nor earlier keyframes hold."""
        self.keyframes.append(keyframe)
        self._prior = self._prior.with_room(len(self._prior.vector), 6)
        if doubt is not None:
            self._prior.matrix[-6:, -6:] = np.diag(doubt**-2)

    def adjust(self) -> Prior:
        """One Gauss-Newton step. Returns what the keyframes alone then say."""
        equations = linearise(self.scene, self.keyframes)
        matrix, vector = self._with_first_guesses(self._prior.plus(equations.matrix, equations.vector))
        size = len(vector)
        wanted = np.r_[:OPTICS_TERMS, size - 6 : size]
        sides = np.column_stack([vector, np.eye(size)[:, wanted]])
        solution = _solve(matrix, sides, LENS_TERMS if self.learning.is_given else 0)
        if not np.isfinite(solution).all():
            self._prior = Prior.empty(size)
            return self._prior
        self.covariance, step = solution[wanted, 1:], solution[:, 0]
        if not self.learning.is_given and not self.learning.is_worth(step):
            step = _solve(matrix, vector, LENS_TERMS)
        turns = np.abs(step[self._first_pose :].reshape(-1, 6)[:, :3]).max()
        step = step * (LONGEST_TURN / max(LONGEST_TURN, turns, abs(step[FOCAL])))
        self.learning.keep_invertible(step)
        equations.apply(step, self.scene, self.keyframes)
        self._prior = self._prior.after(step)
        self.learning.optics = self.scene.optics
        self.learning.offset = self.learning.offset + step[:OPTICS_TERMS]
        return Prior(equations.matrix, equations.vector).after(step)

    def focal_change(self, equations: Prior) -> tuple[float, float]:
        """What these keyframes ask for, whatever earlier ones said, and its standard deviation."""
        prior = self._prior.loosened(np.eye(len(equations.vector))[:, [FOCAL, K1]])
        matrix, vector = self._with_first_guesses(prior.plus(equations.matrix, equations.vector))
        change, variance = np.linalg.solve(matrix, np.column_stack([vector, np.eye(len(vector))[FOCAL]]))[FOCAL]
        return float(change), float(np.sqrt(abs(variance)))

    def retire_oldest(self) -> None:
        """Keeps what it said, as a prior."""
        oldest, *others = self.keyframes
        points = oldest.sights.ids[self.scene.markers.rows(oldest.sights.ids) < 0]
        sharing = [Keyframe(one.view, one.twist, one.sights[among(one.sights.ids, points)]) for one in others]
        equations = linearise(self.scene, [oldest, *sharing], shared=True)
        self._prior = self._prior.plus(equations.matrix, equations.vector)
        self.discard(0)
        self._prior = self._prior.loosened(self._drifts(oldest.sights.markers))

    def discard(self, index: int) -> None:
        self._prior = self._prior.without(self._first_pose + 6 * index + np.arange(6))
        del self.keyframes[index]

    def drop_unseen_points(self) -> None:
        seen = Sights.joined(Sights(), *(keyframe.sights for keyframe in self.keyframes)).ids
        self.scene.cloud.keep(among(self.scene.cloud.points["id"], seen))

    def forget_points(self, ids: Ints) -> None:
        """So that their ids can start afresh."""
        if len(ids):
            self.scene.cloud.keep(~among(self.scene.cloud.points["id"], ids))
            for keyframe in self.keyframes:
                keyframe.sights = keyframe.sights[~among(keyframe.sights.ids, ids)]

    def clear(self, doubtful: int) -> None:
        """Keeps what all but the newest, `doubtful`, keyframes said of the markers and the lens."""
        while self.keyframes and doubtful:
            self.discard(len(self.keyframes) - 1)
            doubtful -= 1
        if self.keyframes:
            equations = linearise(self.scene, self.keyframes)
            both = self._prior.plus(equations.matrix, equations.vector)
            self._prior, self.keyframes = both.without(np.arange(self._first_pose, len(both.vector))), []

    def change_lens(self, learning: LensLearning) -> None:
        self._prior = self._prior.loosened(np.eye(len(self._prior.vector))[:, :OPTICS_TERMS] * UNKNOWN_OPTICS)
        self.learning, self.scene.optics = learning, learning.optics

    def add_marker(self, marker: int, corners: Floats) -> None:
        self._prior = self._prior.with_room(self._first_pose, MARKER_TERMS)
        self.scene.markers.add(marker, corners)
        self.scene.cloud.keep(~among(self.scene.cloud.points["id"], corner_ids([marker])))

    def loosen_markers(self) -> None:
        first_pose = self._first_pose
        self._prior = self._prior.with_room(first_pose, MARKER_TERMS * self.scene.markers.loosen())

    def remove_marker(self, marker: int) -> None:
        if (slot := self.scene.markers.slot(marker)) is not None:
            self._prior = self._prior.without(OPTICS_TERMS + MARKER_TERMS * slot + np.arange(MARKER_TERMS))
        self.scene.markers.remove(marker)
        for keyframe in self.keyframes:
            keyframe.sights = keyframe.sights.without(marker)

    def _with_first_guesses(self, known: Prior) -> tuple[Floats, Floats]:
        """The pull of the markers' nominal places is what holds the frame where no fixed marker is seen."""
        movable, poses = self.scene.markers.movable, len(self.keyframes)
        steadying = np.tile(np.repeat([0.3, 0.5 * self.distance], 3), poses)
        firmness = np.concatenate([self.learning.doubt, *(one.doubt for one in movable), steadying]) ** -2
        offsets = np.concatenate([self.learning.offset, *(one.offset for one in movable), np.zeros(6 * poses)])
        return known.matrix + np.diag(firmness), known.vector - firmness * offsets

    def _drifts(self, seen: list[int]) -> Floats:
        first_pose, size = self._first_pose, len(self._prior.vector)
        arms = np.array([keyframe.view.centre for keyframe in self.keyframes])
        arms -= arms[0].copy()
        together = np.zeros((len(arms), 6, 7))
        together[:, :, :6] = np.diag(np.repeat([1, self.distance], 3))
        together[:, 3:, :3] = cross(np.eye(3)[None], arms[:, None]).transpose(0, 2, 1)
        together[:, 3:, 6] = arms
        each = [MARKER_DRIFT * (one.marker in seen) for one in self.scene.markers.movable]
        alone = np.concatenate([OPTICS_DRIFT, *each, np.zeros(size - first_pose)])
        of_poses = np.vstack([np.zeros((first_pose, 7)), together.reshape(-1, 7) * POSE_DRIFT])
        return np.hstack([np.diag(alone)[:, alone > 0], of_poses])


def _solve(matrix: Floats, sides: Floats, held: int) -> Floats:
    """With the first `held` unknowns left as they are."""
    solution = np.zeros_like(sides)
    solution[held:] = np.linalg.solve(matrix[held:, held:], sides[held:])
    return solution
