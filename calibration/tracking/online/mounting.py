"""Finds out whether the anchor lies flat or hangs on a wall, so that the anchor frame's Y axis always points up."""

import math
from collections.abc import Callable, Sequence
from enum import IntEnum

from nreal_observer.calibration.base.units import MILLISECOND
from nreal_observer.calibration.geometry.pose import Pose, rotate
from nreal_observer.calibration.geometry.sensors import SensorSample

# These are the pitch and the roll that the camera would have if the print hung on a wall. If the print lay flat, a
# pitch above 0 would be a view from in front of it, and a pitch below 0 a view from a camera that is upside down.
LOWEST_PITCH, HIGHEST_LIKELY_PITCH, HIGHEST_PITCH = map(math.radians, (-65, 8, 35))
LIKELY_ROLL, POSSIBLE_ROLL = math.radians(12), math.radians(40)
CLEARLY_DOWN = math.radians(-20)
ALONG_GRAVITY = math.cos(math.radians(25))
CONTRADICTION_NS = 500 * MILLISECOND
GUESSED_WALL = (
    "The anchor seems to hang on a wall, so content stands upright before it. If it lies flat, give --anchor-on table."
)
CHANGED = {
    False: "The anchor turns out to lie flat, so content now stands on it.",
    True: "The anchor turns out to hang on a wall, so content now stands before it.",
}


class Evidence(IntEnum):
    """What the decision rests on. A kind overrules those before it."""

    NONE = 0
    VIEW = 1
    BOARD_FILE = 2
    GRAVITY = 3
    HEADSET = 4
    USER = 5


class AnchorMounting:
    """The decision for all the cameras of one anchor.

    One picture cannot tell a print on a wall from a print seen from straight above. So the first view is only a guess,
    which a later view may refute.
    """

    def __init__(self, is_on_wall: bool | None = None, note: Callable[[str], None] = lambda _: None) -> None:
        self.is_on_wall = bool(is_on_wall)
        self._evidence = Evidence.NONE if is_on_wall is None else Evidence.USER
        self._note = note
        self._contradicted_ns: dict[object, int] = {}  # by camera

    def forget_guess(self) -> None:
        if self._evidence is Evidence.VIEW:
            self.is_on_wall, self._evidence = False, Evidence.NONE

    def decide(self, is_on_wall: bool, evidence: Evidence) -> None:
        if evidence < self._evidence:
            return
        if is_on_wall != self.is_on_wall and self._evidence:
            self._note(CHANGED[is_on_wall])
        elif is_on_wall and not self._evidence and evidence is Evidence.VIEW:
            self._note(GUESSED_WALL)
        self.is_on_wall, self._evidence = is_on_wall, evidence

    def on_located(
        self, camera: object, board_from_camera: Pose, sensors: Sequence[SensorSample], t_ns: int, *, markers: int
    ) -> None:
        # A lone marker may seem to tilt the opposite way, so it makes no guess and refutes nothing.
        by_gravity = _is_on_wall_by_gravity(board_from_camera, sensors)
        pitch, roll = _pitch_and_roll_before_wall(board_from_camera)
        is_possible = roll < POSSIBLE_ROLL and LOWEST_PITCH < pitch < HIGHEST_PITCH
        if by_gravity is not None and self._evidence < Evidence.GRAVITY:
            self.decide(by_gravity, Evidence.GRAVITY)
        elif not self._evidence and markers != 1:
            is_level = roll < LIKELY_ROLL or pitch < CLEARLY_DOWN
            self.decide(is_possible and is_level and pitch < HIGHEST_LIKELY_PITCH, Evidence.VIEW)
        # A print may be held up before it is laid down. A camera that looks away from it says nothing about it.
        is_refuted = (self._evidence is Evidence.VIEW and self.is_on_wall and not is_possible) or (
            self._evidence is Evidence.GRAVITY and by_gravity == (not self.is_on_wall)
        )
        if not (is_refuted and markers >= (2 if self._evidence is Evidence.VIEW else 1)):
            self._contradicted_ns.pop(camera, None)
        elif t_ns - self._contradicted_ns.setdefault(camera, t_ns) > CONTRADICTION_NS:
            self.decide(not self.is_on_wall, self._evidence)


def _is_on_wall_by_gravity(board_from_camera: Pose, sensors: Sequence[SensorSample]) -> bool | None:
    gravity = next((sample.gravity for sample in reversed(sensors) if sample.gravity), None)
    if not (gravity and 8.5 < (length := math.hypot(*gravity)) < 11):
        return None
    _, normal, top = (abs(part) / length for part in rotate(board_from_camera.rotation, gravity))
    return top > normal if max(normal, top) > ALONG_GRAVITY else None


def _pitch_and_roll_before_wall(board_from_camera: Pose) -> tuple[float, float]:
    """On a wall, the board's -Z is up. The roll is half a turn for a camera that would be upside down there."""
    right, up, back = (-rotate(board_from_camera.rotation, axis)[2] for axis in ((1, 0, 0), (0, 1, 0), (0, 0, 1)))
    return math.atan2(-back, math.hypot(right, up)), abs(math.atan2(right, up))
