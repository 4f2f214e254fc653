"""Finds the jumps in a phone's own poses. ARCore makes one when it corrects its map, and does not say so."""

import math
from typing import NamedTuple

from nreal_observer.calibration.geometry.pose import NO_ROTATION, Pose, angle_between

# The size of a step is the angle by which it moves content at this distance, in metres.
USUAL_DISTANCE = 1.5
MAX_DISAGREEMENT = math.radians(0.7)  # between the phone's step and the tracker's
BLUR_SHARE = 0.3  # of a step, by which the tracker may be wrong beyond that
# With no tracker to compare with, only a step that no hand can make is a jump.
MAX_ACCELERATION, MAX_ANGULAR_ACCELERATION = 12.0, 40.0  # in metres, and in radians, a second squared
MIN_JUMP_METRES, MIN_JUMP_RADIANS = 0.015, math.radians(0.5)
TIME_JITTER_SECONDS = 0.012


class Step(NamedTuple):
    """The camera's move from one frame to the next, as `before_from_after`."""

    move: Pose
    seconds: float


class JumpDetector:
    """Compares each of the phone's steps with the step before, and with the tracker's."""

    def __init__(self) -> None:
        self._last: Step | None = None
        self._was_predicted = False

    def reset(self) -> None:
        self._last = None

    def true_move(self, step: Step, tracked: Pose | None) -> Pose | None:
        """Returns the camera's real move if the phone's step holds a jump, and None if it does not.

        `tracked` is the same move according to our tracker, if that located both frames.
        """
        last, self._last = self._last, step
        was_predicted, self._was_predicted = self._was_predicted, False
        if last is None:
            return None
        predicted = Pose().towards(last.move, step.seconds / last.seconds)
        if tracked:
            # The tracker has faults and corrections too. The one that strays further from a steady move is wrong.
            surprise = _distance(step.move, predicted)
            allowed = MAX_DISAGREEMENT + BLUR_SHARE * _distance(tracked, Pose())
            if _distance(step.move, tracked) <= allowed or surprise <= 1.5 * _distance(tracked, predicted):
                return None
            self._last = Step(tracked, step.seconds)
            return tracked
        # After two surprises in a row, it is the prediction that is wrong.
        if was_predicted or _is_humanly_possible(last, step, predicted):
            return None
        self._last, self._was_predicted = Step(predicted, step.seconds), True
        return predicted


def _is_humanly_possible(last: Step, step: Step, predicted: Pose) -> bool:
    """Returns whether a hand's acceleration, and the jitter of the frames' times, can explain the step."""
    per_acceleration = step.seconds * (step.seconds + last.seconds) / 2
    per_last_move = TIME_JITTER_SECONDS * (1 + step.seconds / last.seconds) / last.seconds
    max_metres = MIN_JUMP_METRES + MAX_ACCELERATION * per_acceleration + math.hypot(*last.move.position) * per_last_move
    last_radians = angle_between(last.move.rotation, NO_ROTATION)
    max_radians = MIN_JUMP_RADIANS + MAX_ANGULAR_ACCELERATION * per_acceleration + last_radians * per_last_move
    return (
        math.dist(step.move.position, predicted.position) <= max_metres
        and angle_between(step.move.rotation, predicted.rotation) <= max_radians
    )


def _distance(a: Pose, b: Pose) -> float:
    return angle_between(a.rotation, b.rotation) + math.dist(a.position, b.position) / USUAL_DISTANCE
