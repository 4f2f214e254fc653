"""The readings of a camera's motion sensors, and the poses that a phone works out by itself."""

import math
from typing import NamedTuple

from nreal_observer.calibration.geometry.pose import Pose, Vector

MAX_ANGULAR_VELOCITY = 35.0  # in rad/s; phones measure up to 2000° a second
MIN_GRAVITY, MAX_GRAVITY = 5.0, 15.0  # in m/s²


class SensorSample(NamedTuple):
    """One reading, in the axes of the picture as it is delivered: x right, y up, and z toward the viewer.

    Its time is on the same clock as the frames' times, but a frame is stamped later than it was exposed.
    """

    t_ns: int
    angular_velocity: Vector | None = None  # in rad/s, right-handed
    gravity: Vector | None = None  # in m/s². Browsers disagree on its sign, so only its line can be trusted


class XrPose(NamedTuple):
    """Where a phone's own tracking (WebXR) put its camera for one picture."""

    world: int  # names the origin. It changes with each session and each reset, but not when the pose only jumps
    world_from_camera: Pose  # of the picture as it is delivered
    rotation: int = 0  # the clockwise degrees by which the picture was turned upright, which the pose allows for


def checked_sample(t_ns: int, angular_velocity: Vector | None, gravity: Vector | None) -> SensorSample | None:
    """Returns a reading from an outside source without its impossible values, or None if nothing is left."""
    if angular_velocity and not math.hypot(*angular_velocity) < MAX_ANGULAR_VELOCITY:  # NaN fails too
        angular_velocity = None
    if gravity and not MIN_GRAVITY < math.hypot(*gravity) < MAX_GRAVITY:
        gravity = None
    return SensorSample(t_ns, angular_velocity, gravity) if angular_velocity or gravity else None
