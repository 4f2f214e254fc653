"""Resolves the planar pose ambiguity: PnP on one flat marker has two solutions, whose tilts fit almost equally well."""

import math

import numpy as np

from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, angle_between, rotate
from nreal_observer.calibration.markers.detection import Correspondences
from nreal_observer.calibration.markers.pnp import possible_poses

DISTINCT_ANGLE = math.radians(12)
# Evidence is in units of log-likelihood.
UPRIGHT_PRIOR = 1.0  # the wrong solution for a marker on the floor turns the camera upside down, which is rare
MAX_PER_FRAME = 4.0  # because the errors of successive frames are correlated
ENOUGH_TO_SHOW = 2.0
MAX_EVIDENCE = 40.0
FLIP_EVIDENCE = -10.0


def likeliest_pose(marker: Correspondences, lens: Lens, noise: float) -> Pose | None:
    """Returns the more likely solution from one frame alone."""
    return max(_scored_poses(marker, lens, noise), key=lambda option: option[0], default=(0, None))[1]


class PlanarAmbiguity:
    """Sums, over frames, the log-likelihood ratio of the followed solution against the other one."""

    def __init__(self) -> None:
        self.evidence = 0.0

    def update(self, marker: Correspondences, lens: Lens, noise: float, followed: Pose) -> Pose | None:
        """Adds one frame's evidence.

        Returns the other solution once the evidence is clearly against the followed one.
        """
        options = _scored_poses(marker, lens, noise)
        if not options:
            return None
        weight, own = min(options, key=lambda option: angle_between(option[1].rotation, followed.rotation))
        rivals = [option for option in options if angle_between(option[1].rotation, own.rotation) > DISTINCT_ANGLE]
        rival_weight, rival = max(rivals, key=lambda option: option[0], default=(-math.inf, None))
        gain = float(np.clip(weight - rival_weight, -MAX_PER_FRAME, MAX_PER_FRAME))
        self.evidence = min(self.evidence + gain, MAX_EVIDENCE)
        if self.evidence > FLIP_EVIDENCE:
            return None
        self.evidence = -self.evidence
        return rival


def _scored_poses(marker: Correspondences, lens: Lens, noise: float) -> list[tuple[float, Pose]]:
    return [
        (UPRIGHT_PRIOR * rotate(pose.rotation, (0, 1, 0))[1] - 2 * (error / noise) ** 2, pose)
        for error, pose in possible_poses([marker], lens)
    ]
