"""A lone flat marker fits two tilts almost equally well. This weighs them over time."""

import math

import numpy as np

from nreal_observer.calibration.lens import Lens
from nreal_observer.calibration.pose import Pose, angle_between, rotate
from nreal_observer.calibration.tracking.detection import Sighting
from nreal_observer.calibration.tracking.solve import possible_poses

DISTINCT = math.radians(12)
# Evidence is in units of log-likelihood.
UPRIGHT = 1.0  # cameras are seldom upside down, as the wrong tilt of a marker on the floor would have them
MOST_FROM_ONE_PICTURE = 4.0  # errors are much alike from one picture to the next
ENOUGH_TO_SHOW = 2.0
SURE = 40.0
REFUTED = -10.0


def likeliest(marker: Sighting, lens: Lens, noise: float) -> Pose | None:
    return max(_weighed(marker, lens, noise), key=lambda option: option[0], default=(0, None))[1]


class Tilt:
    """The evidence for the tilt that is being followed."""

    def __init__(self) -> None:
        self.evidence = 0.0

    def weigh(self, marker: Sighting, lens: Lens, noise: float, followed: Pose) -> Pose | None:
        """Returns the other tilt, once the followed one is refuted."""
        options = _weighed(marker, lens, noise)
        if not options:
            return None
        weight, own = min(options, key=lambda option: angle_between(option[1].rotation, followed.rotation))
        rivals = [option for option in options if angle_between(option[1].rotation, own.rotation) > DISTINCT]
        rival_weight, rival = max(rivals, key=lambda option: option[0], default=(-math.inf, None))
        gain = float(np.clip(weight - rival_weight, -MOST_FROM_ONE_PICTURE, MOST_FROM_ONE_PICTURE))
        self.evidence = min(self.evidence + gain, SURE)
        if self.evidence > REFUTED:
            return None
        self.evidence = -self.evidence
        return rival


def _weighed(marker: Sighting, lens: Lens, noise: float) -> list[tuple[float, Pose]]:
    return [
        (UPRIGHT * rotate(pose.rotation, (0, 1, 0))[1] - 2 * (error / noise) ** 2, pose)
        for error, pose in possible_poses([marker], lens)
    ]
