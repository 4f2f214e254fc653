"""Removes jitter and jumps from the live poses."""

import math
from functools import lru_cache

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.camera_pose import CameraPose, inverse, rotation_matrix

# The white noise of a hand-held camera's acceleration: radians, then metres, each squared per cubic second.
ACCELERATION_NOISE = np.repeat([1.0, 0.2], 3)
MAX_INNOVATION = 40.0  # in squared standard deviations; beyond it, the filter restarts
BLEND_SECONDS = 0.2
FASTEST_BLEND = math.radians(30)  # per second
SLOWEST_BLEND = 0.004  # radians per second, so that a blend ends


class PoseFilter:
    """A constant-velocity Kalman filter. It smooths only what a frame constrains weakly, so a pan does not lag.

    A correction to the map is not motion. It is held back at first, and blended in over a few tenths of a second.
    """

    def __init__(self) -> None:
        self._pose: CameraPose | None = None
        self._twist = np.zeros(6)
        self._covariance = np.zeros((12, 12))
        # The correction not yet shown: the step from the estimated pose to the shown one, rotating about the anchor.
        self.pending = np.zeros(6)

    def restart(self, keep_pending: bool) -> None:
        self._pose = None
        self.pending = self.pending * keep_pending

    def hold(self, pose: CameraPose) -> None:
        """Stops filtering, and blends from the filtered pose to this fixed one."""
        filtered, self._pose = self._pose, None
        if filtered:
            self.correct(filtered, pose)

    def correct(self, before: CameraPose, after: CameraPose, at_once: bool = False) -> None:
        """Applies a correction that moved a pose from `before` to `after`. It is blended in, unless `at_once`."""
        if self._pose:
            self._pose = self._pose.moved_with(before, after)
        if not at_once:
            shown = self._with_pending(before)
            vector = shown.step_from(after)[:3]
            self.pending = np.concatenate([vector, shown.centre - _rotated(after, vector).centre])

    def filter(self, pose: CameraPose, twist: Floats, information: Floats, seconds: float) -> CameraPose:
        """Predicts over `seconds`, updates with the measured pose, and returns the filtered pose."""
        noise = inverse(information)
        if self._pose is not None:
            transition, process_noise = _motion_model(round(seconds, 4))
            covariance = transition @ self._covariance @ transition.T + process_noise
            predicted = self._pose.moved(self._twist * seconds)
            innovation, precision = pose.step_from(predicted), inverse(covariance[:6, :6] + noise)
            if innovation @ precision @ innovation < MAX_INNOVATION:
                gain = covariance[:, :6] @ precision
                step = gain @ innovation
                covariance -= gain @ covariance[:6]
                self._covariance = (covariance + covariance.T) / 2
                # Step from the measured pose, because a long step round the anchor is not straight.
                self._pose, self._twist = pose.moved(step[:6] - innovation), self._twist + step[6:]
                return self._pose
        self._pose, self._twist, self._covariance = pose, twist, np.eye(12)
        self._covariance[:6, :6] = noise
        return pose

    def blend(self, pose: CameraPose, seconds: float) -> CameraPose:
        """Lets a part of the pending correction through, and returns the pose to show."""
        if not self.pending.any():
            return pose
        angle = float(np.linalg.norm(self.pending[:3]))
        size = angle + math.hypot(*self.pending[3:]) / max(math.hypot(*pose.centre), 0.1)
        share = max(1 - math.exp(-seconds / BLEND_SECONDS), SLOWEST_BLEND * seconds / size)
        self.pending = self.pending * (1 - min(share, FASTEST_BLEND * seconds / max(angle, 1e-9), 1))
        return self._with_pending(pose)

    def _with_pending(self, pose: CameraPose) -> CameraPose:
        rotated = _rotated(pose, self.pending[:3])
        return CameraPose(rotated.axes, rotated.centre + self.pending[3:])


@lru_cache(32)
def _motion_model(seconds: float) -> tuple[Floats, Floats]:
    """Returns the transition matrix of the pose and the twist, and the process noise."""
    spread = [[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]]
    return np.eye(12) + seconds * np.eye(12, k=6), np.kron(spread, np.diag(ACCELERATION_NOISE)).astype(np.float64)


def _rotated(pose: CameraPose, vector: Floats) -> CameraPose:
    rotation = rotation_matrix(vector)
    return CameraPose(pose.axes @ rotation.T, rotation @ pose.centre)
