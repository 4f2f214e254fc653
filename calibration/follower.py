"""Shows an object live: guesses where it is while its samples are late, and eases back when they come."""

import math

from nreal_observer.calibration.history import Miss, PoseHistory
from nreal_observer.calibration.pose import NO_ROTATION, Pose, angle_between, conjugate, multiply, slerp
from nreal_observer.calibration.units import MILLISECOND, SECOND

MAX_GUESS_NS = SECOND
DAMPING_NS = 200 * MILLISECOND  # a guess never goes farther than the last speed would in this time
SPEED_OVER_NS = 30 * MILLISECOND
MAX_SPEED = 10.0  # m/s; faster than this, it was put there and not moved
CORRECTION_NS = 60 * MILLISECOND
SETTLED_METRES, SETTLED_RADIANS = 1e-4, 1e-3


class Follower:
    def __init__(self, history: PoseHistory) -> None:
        self._history = history
        self._astray: tuple[int, int, Pose] | None = None  # the last sample's time, and when and where it was shown

    def pose_at(self, t_ns: int, is_moving: bool) -> Pose | None:
        """`is_moving` is false if the sender has since shown that the object came to rest at its last sample."""
        basis, _ = self._history.around(t_ns)
        if basis is None:
            return None
        pose, is_guess = self._estimate(t_ns, is_moving)
        shown = self._eased(pose, t_ns, is_moving)
        self._astray = (basis[0], t_ns, shown) if is_guess or shown is not pose else None
        return shown

    def _estimate(self, t_ns: int, is_moving: bool) -> tuple[Pose, bool]:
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
        ahead_ns = DAMPING_NS * -math.expm1(-min(t_ns - last_ns, MAX_GUESS_NS) / DAMPING_NS)
        return earlier.towards(pose, 1 + ahead_ns / SPEED_OVER_NS), True

    def _eased(self, pose: Pose, t_ns: int, is_moving: bool) -> Pose:
        if self._astray is None:
            return pose
        basis_ns, shown_ns, shown = self._astray
        is_recent = t_ns - shown_ns > 0 and shown_ns - basis_ns <= MAX_GUESS_NS
        if not is_recent or self._history.in_force(shown_ns) is None or self._history.jumps_within(basis_ns, t_ns):
            return pose
        due, _ = self._estimate(shown_ns, is_moving)  # where, by what is known now, it should have been shown
        if (
            math.dist(shown.position, due.position) < SETTLED_METRES
            and angle_between(shown.rotation, due.rotation) < SETTLED_RADIANS
        ):
            return pose
        left = math.exp((shown_ns - t_ns) / CORRECTION_NS)
        x, y, z = (
            now + left * (was - right)
            for now, was, right in zip(pose.position, shown.position, due.position, strict=True)
        )
        error = slerp(NO_ROTATION, multiply(shown.rotation, conjugate(due.rotation)), left)
        return Pose((x, y, z), multiply(error, pose.rotation))
