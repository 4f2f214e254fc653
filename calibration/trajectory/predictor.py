"""Extrapolates an object's pose while its samples are late, and corrects it smoothly when they arrive."""

import math

from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.pose import NO_ROTATION, Pose, angle_between, conjugate, multiply, slerp
from nreal_observer.calibration.trajectory.history import Miss, PoseHistory

MAX_EXTRAPOLATION_NS = SECOND
DAMPING_NS = 200 * MILLISECOND  # an extrapolation goes no farther than the last speed would in this time
SPEED_OVER_NS = 30 * MILLISECOND
MAX_SPEED = 10.0  # in m/s; anything faster is assumed to be a teleport
CORRECTION_NS = 60 * MILLISECOND
SETTLED_METRES, SETTLED_RADIANS = 1e-4, 1e-3


class PosePredictor:
    """Gives one object's pose for each frame in turn. It remembers the last, so that a correction does not jump."""

    def __init__(self, history: PoseHistory) -> None:
        self._history = history
        # Set after a pose that was extrapolated or is being corrected: its sample's time, its own time, and the pose.
        self._last_inexact: tuple[int, int, Pose] | None = None

    def pose_at(self, t_ns: int, is_moving: bool) -> Pose | None:
        """Returns the pose to draw, or None before the first sample.

        `is_moving` is false if the sender has since shown that the object came to rest at its last sample.
        """
        basis, later = self._history.around(t_ns)
        if basis is None:
            return None
        if (
            not (later or is_moving)
            and (last := self._last_inexact)
            and last[0] == basis[0]
            and last[2] is basis[1].pose
        ):
            self._last_inexact = (basis[0], t_ns, last[2])  # it is still at rest, as most objects are
            return last[2]
        pose, is_extrapolated = self._estimate(t_ns, is_moving)
        shown = self._smooth_correction(pose, t_ns, is_moving)
        self._last_inexact = (basis[0], t_ns, shown) if is_extrapolated or shown is not pose else None
        return shown

    def _estimate(self, t_ns: int, is_moving: bool) -> tuple[Pose, bool]:
        """Returns the best pose that the samples give, and whether the time is after the last sample."""
        found = self._history.at(t_ns)
        if isinstance(found, Pose):
            return found, False
        last, _ = self._history.around(t_ns)
        assert last
        last_ns, pose = last[0], last[1].pose
        earlier = self._history.at(last_ns - SPEED_OVER_NS) if found is Miss.TOO_NEW and is_moving else None
        if not isinstance(earlier, Pose) or self._history.jumps_within(last_ns - SPEED_OVER_NS, last_ns):
            return pose, found is Miss.TOO_NEW
        if math.dist(earlier.position, pose.position) > MAX_SPEED * SPEED_OVER_NS / SECOND:
            return pose, True
        ahead_ns = DAMPING_NS * -math.expm1(-min(t_ns - last_ns, MAX_EXTRAPOLATION_NS) / DAMPING_NS)
        return earlier.towards(pose, 1 + ahead_ns / SPEED_OVER_NS), True

    def _smooth_correction(self, pose: Pose, t_ns: int, is_moving: bool) -> Pose:
        """Adds to a pose the error of the last one that was shown, which decays exponentially."""
        if self._last_inexact is None:
            return pose
        basis_ns, shown_ns, shown = self._last_inexact
        is_recent = t_ns - shown_ns > 0 and shown_ns - basis_ns <= MAX_EXTRAPOLATION_NS
        if not is_recent or self._history.in_force(shown_ns) is None or self._history.jumps_within(basis_ns, t_ns):
            return pose
        corrected, _ = self._estimate(shown_ns, is_moving)  # the pose that should have been shown then
        if (
            math.dist(shown.position, corrected.position) < SETTLED_METRES
            and angle_between(shown.rotation, corrected.rotation) < SETTLED_RADIANS
        ):
            return pose
        remaining = math.exp((shown_ns - t_ns) / CORRECTION_NS)
        x, y, z = (
            now + remaining * (was - right)
            for now, was, right in zip(pose.position, shown.position, corrected.position, strict=True)
        )
        error = slerp(NO_ROTATION, multiply(shown.rotation, conjugate(corrected.rotation)), remaining)
        return Pose((x, y, z), multiply(error, pose.rotation))
