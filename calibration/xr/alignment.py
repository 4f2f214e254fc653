"""Estimates where the anchor is in a phone's own world, from the frames that our tracker has located too."""

import math

from nreal_observer.calibration.geometry.pose import Pose, angle_between, lerp, normalised, slerp

# The drift of the phone's tracking, as a random walk. These values are assumed, and were not measured on a phone.
POSITION_DRIFT_PER_METRE = 0.02**2
POSITION_DRIFT_PER_SECOND = 0.002**2
ROTATION_DRIFT_PER_MOVE = math.radians(0.15) ** 2  # for each metre or radian
ROTATION_DRIFT_PER_SECOND = math.radians(0.03) ** 2
MIN_ERROR = 0.002  # in metres
# The tracker's errors of rotation last for many frames, so each frame counts for less than its own error suggests.
ROTATION_CORRELATION = 3.0
GATE_SIGMAS, GATE_METRES, GATE_RADIANS = 4.0, 0.03, math.radians(2)


class XrAlignment:
    """A Kalman filter for `world_from_anchor`, with one variance for its position and one for its rotation.

    The markers show the anchor's position much better than its rotation. So the position follows them quickly, which
    holds content on the anchor, and the rotation is averaged over more frames.

    An `error` is the tracker's expected error in metres, for content 1 m from the anchor.
    """

    def __init__(self, world_from_anchor: Pose, error: float, *, has_seen_markers: bool) -> None:
        self.world_from_anchor = world_from_anchor
        self.has_seen_markers = has_seen_markers
        self._tracker_error = error  # averaging does not remove it, as the frames share it
        self._position_variance, self._rotation_variance = _measurement_variances(error)

    def error_at(self, distance: float) -> float:
        """Returns the expected error in metres, for content this far from the anchor."""
        drift = self._position_variance + self._rotation_variance * distance**2
        return math.sqrt(drift + (self._tracker_error * distance) ** 2)

    def predict(self, before: Pose, after: Pose, seconds: float) -> None:
        """Adds the drift of one move of the camera, between two poses in the phone's world."""
        metres, radians = math.dist(before.position, after.position), angle_between(before.rotation, after.rotation)
        rotation = ROTATION_DRIFT_PER_MOVE * (metres + radians) + ROTATION_DRIFT_PER_SECOND * seconds
        lever = math.dist(after.position, self.world_from_anchor.position)  # the world turns about the camera
        position = POSITION_DRIFT_PER_METRE * metres + POSITION_DRIFT_PER_SECOND * seconds + rotation * lever**2
        self._position_variance += position
        self._rotation_variance += rotation

    def add_doubt(self, metres: float, radians: float) -> None:
        self._position_variance += metres**2
        self._rotation_variance += radians**2

    def agrees_with(self, measured: Pose, error: float) -> bool:
        """Returns whether drift and the tracker's error can explain this measurement of `world_from_anchor`."""
        position, rotation = _measurement_variances(error)
        max_metres = GATE_METRES + GATE_SIGMAS * math.sqrt(self._position_variance + position)
        max_radians = GATE_RADIANS + GATE_SIGMAS * math.sqrt(
            self._rotation_variance + rotation / ROTATION_CORRELATION**2
        )
        own = self.world_from_anchor
        return (
            math.dist(own.position, measured.position) < max_metres
            and angle_between(own.rotation, measured.rotation) < max_radians
        )

    def update(self, measured: Pose, error: float) -> None:
        """Adds a measurement by markers."""
        self.has_seen_markers = True
        position, rotation = _measurement_variances(error)
        position_gain = self._position_variance / (self._position_variance + position)
        rotation_gain = self._rotation_variance / (self._rotation_variance + rotation)
        own = self.world_from_anchor
        turned = normalised(slerp(own.rotation, measured.rotation, rotation_gain))
        self.world_from_anchor = Pose(lerp(own.position, measured.position, position_gain), turned)
        self._position_variance *= 1 - position_gain
        self._rotation_variance *= 1 - rotation_gain
        self._tracker_error += (error - self._tracker_error) * rotation_gain


def _measurement_variances(error: float) -> tuple[float, float]:
    variance = max(error, MIN_ERROR) ** 2
    return variance, variance * ROTATION_CORRELATION**2
