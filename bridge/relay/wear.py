"""Tells whether someone wears a pair of glasses, from their sensor and from the head's motion."""

import math
from collections import deque
from statistics import median_low

from nreal_observer.bridge.ipc.events import WearBasis
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.pose import Pose, angle_between, normalised

STEP_NS, MAX_POSES_IN_STEP = 250 * MILLISECOND, 64
MOVE_METRES, MOVE_RADIANS = 0.005, math.radians(0.5)  # a worn head goes this far every second or two
MOVE_WITHIN_NS = 3 * SECOND  # anything slower is the tracker's drift
# A knock, a push along the table or a jump of the tracker makes a few moves. Putting the glasses on makes more.
MOVES_TO_START, START_WITHIN_NS = 8, 4 * SECOND
STILL_NS = 5 * SECOND
# Stillness proves less if the sensor reports a wearer, or if tracking is lost. But it still counts in the end,
# because developers often tape the sensor over, and glasses that lie face down cannot track.
DOUBTFUL_STILL_NS = 20 * SECOND


class WearDetector:
    """Judges one headset. A move is a change of the head's median pose in a step of time, which removes the noise."""

    def __init__(self) -> None:
        self._sensor: bool | None = None
        self._is_tracking = True
        self._lost_ns: int | None = None  # when tracking was last known to be lost
        self._step_ends_ns = 0
        self._poses: list[Pose] = []  # of the present step
        self._reference: tuple[int, Pose] | None = None  # with its time
        self._moves_ns: deque[int] = deque(maxlen=MOVES_TO_START)
        self._worn_ns: int | None = None  # the latest sign of a wearer

    @property
    def basis(self) -> WearBasis | None:
        return "sensor" if self._sensor is not None else "motion" if self._poses else None

    def is_worn(self, now_ns: int) -> bool:
        if self._sensor is False or self._worn_ns is None:
            return False
        was_lost = not self._is_tracking or (self._lost_ns is not None and now_ns - self._lost_ns < STILL_NS)
        return now_ns - self._worn_ns < (DOUBTFUL_STILL_NS if self._sensor or was_lost else STILL_NS)

    def on_head(self, t_ns: int, pose: Pose, *, sensor: bool | None = None, is_tracking: bool = True) -> None:
        """Adds the head's newest sample. `sensor` is None while the glasses have not said whether they are worn."""
        if not self.is_worn(t_ns):
            self._worn_ns = None  # or a later loss of tracking would bring an earlier wearer back
        if sensor and not self._sensor:
            self._worn_ns = t_ns
        if not self._is_tracking:
            self._lost_ns = t_ns
        self._sensor, self._is_tracking = sensor, is_tracking
        if t_ns >= self._step_ends_ns:
            if self._poses:
                self._on_step(self._step_ends_ns, _median(self._poses))
            self._poses, self._step_ends_ns = [], t_ns + STEP_NS
        if len(self._poses) < MAX_POSES_IN_STEP:
            self._poses.append(pose)

    def _on_step(self, t_ns: int, pose: Pose) -> None:
        before_ns, before = self._reference = self._reference or (t_ns, pose)
        distance, angle = math.dist(before.position, pose.position), angle_between(before.rotation, pose.rotation)
        has_moved = distance >= MOVE_METRES or angle >= MOVE_RADIANS
        if has_moved or t_ns - before_ns >= MOVE_WITHIN_NS:
            self._reference = (t_ns, pose)
        if not has_moved:
            return
        self._moves_ns.append(t_ns)
        is_run = len(self._moves_ns) == MOVES_TO_START and t_ns - self._moves_ns[0] <= START_WITHIN_NS
        if is_run or self._worn_ns is not None:
            self._worn_ns = t_ns


def _median(poses: list[Pose]) -> Pose:
    first = poses[0].rotation
    rows = []
    for pose in poses:
        sign = math.copysign(1, sum(a * b for a, b in zip(first, pose.rotation, strict=True)))  # q and -q are one turn
        rows.append((*pose.position, *(sign * part for part in pose.rotation)))
    x, y, z, *rotation = map(median_low, zip(*rows, strict=True))
    return Pose((x, y, z), normalised(rotation) if any(rotation) else first)
