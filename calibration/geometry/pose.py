"""Rigid transforms in plain floats, which are some fifty times quicker than arrays for one pose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]  # x, y, z, w

ORIGIN: Vector = (0.0, 0.0, 0.0)
NO_ROTATION: Quaternion = (0.0, 0.0, 0.0, 1.0)
MAX_DISTANCE = 1e5  # in metres; a position beyond this comes from misread bytes


def multiply(a: Quaternion, b: Quaternion) -> Quaternion:
    """Returns the rotation `b` followed by `a`."""
    ax, ay, az, aw = a
    bx, by, bz, bw = b
    return (
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by - ax * bz + ay * bw + az * bx,
        aw * bz + ax * by - ay * bx + az * bw,
        aw * bw - ax * bx - ay * by - az * bz,
    )


def conjugate(q: Quaternion) -> Quaternion:
    return (-q[0], -q[1], -q[2], q[3])


def normalised(q: Sequence[float]) -> Quaternion:
    length = math.hypot(*q)
    return (q[0] / length, q[1] / length, q[2] / length, q[3] / length)


def rotate(q: Quaternion, point: Vector) -> Vector:
    x, y, z, w = q
    px, py, pz = point
    tx, ty, tz = 2 * (y * pz - z * py), 2 * (z * px - x * pz), 2 * (x * py - y * px)
    return (px + w * tx + y * tz - z * ty, py + w * ty + z * tx - x * tz, pz + w * tz + x * ty - y * tx)


def from_rotation_vector(vector: Sequence[float]) -> Quaternion:
    angle = math.hypot(*vector)
    scale = math.sin(angle / 2) / angle if angle > 1e-12 else 0.5
    return (vector[0] * scale, vector[1] * scale, vector[2] * scale, math.cos(angle / 2))


def from_degrees(x: float = 0, y: float = 0, z: float = 0) -> Quaternion:
    """Returns the rotation about the fixed X axis, then Y, then Z."""
    about_x = from_rotation_vector((math.radians(x), 0, 0))
    about_y = from_rotation_vector((0, math.radians(y), 0))
    about_z = from_rotation_vector((0, 0, math.radians(z)))
    return multiply(about_z, multiply(about_y, about_x))


def angle_between(a: Quaternion, b: Quaternion) -> float:
    """Returns the smaller angle between two rotations, in radians."""
    x, y, z, w = multiply(conjugate(a), b)
    return 2 * math.atan2(math.hypot(x, y, z), abs(w))


def lerp(a: Vector, b: Vector, fraction: float) -> Vector:
    return (a[0] + (b[0] - a[0]) * fraction, a[1] + (b[1] - a[1]) * fraction, a[2] + (b[2] - a[2]) * fraction)


def slerp(a: Quaternion, b: Quaternion, fraction: float) -> Quaternion:
    """Interpolates between two rotations at a steady rate, the short way round."""
    x, y, z, w = multiply(conjugate(a), b)
    sine = math.hypot(x, y, z)
    if sine < 1e-12:
        return a
    scale = math.copysign(2 * math.atan2(sine, abs(w)) / sine, w) * fraction
    return multiply(a, from_rotation_vector((x * scale, y * scale, z * scale)))


@dataclass(frozen=True, slots=True)
class Pose:
    """A transform `a_from_b`. They chain as `a_from_c = a_from_b @ b_from_c`."""

    position: Vector = ORIGIN
    rotation: Quaternion = NO_ROTATION

    def __matmul__(self, other: "Pose") -> "Pose":
        return Pose(self.apply(other.position), multiply(self.rotation, other.rotation))

    def apply(self, point: Vector) -> Vector:
        x, y, z = rotate(self.rotation, point)
        return (x + self.position[0], y + self.position[1], z + self.position[2])

    def inverse(self) -> "Pose":
        rotation = conjugate(self.rotation)
        x, y, z = rotate(rotation, self.position)
        return Pose((-x, -y, -z), rotation)

    def towards(self, other: "Pose", fraction: float) -> "Pose":
        """Interpolates between this pose, at 0, and the other, at 1."""
        return Pose(lerp(self.position, other.position, fraction), slerp(self.rotation, other.rotation, fraction))

    def rows(self) -> list[list[float]]:
        """Returns the 4 by 4 matrix, for column vectors."""
        (x, y, z, w), position = self.rotation, self.position
        return [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), position[0]],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), position[1]],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), position[2]],
            [0.0, 0.0, 0.0, 1.0],
        ]


def checked_pose(numbers: Sequence[float]) -> Pose | None:
    """Returns the pose `x y z qx qy qz qw` from an outside source, or None for NaN, infinity or a zero quaternion."""
    x, y, z, *rotation = numbers
    if math.hypot(x, y, z) < MAX_DISTANCE and 1e-3 < math.hypot(*rotation) < 1e3:  # NaN fails both
        return Pose((x, y, z), normalised(rotation))
    return None


def looking_at(position: Vector, target: Vector) -> Pose:
    """Returns the pose of a level camera or head whose -Z points at the target."""
    x, y, z = (target[axis] - position[axis] for axis in range(3))
    pitch, yaw = math.atan2(y, math.hypot(x, z)), math.atan2(-x, -z)
    return Pose(position, from_degrees(math.degrees(pitch), math.degrees(yaw)))
