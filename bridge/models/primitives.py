"""The built-in shapes: centred, 1 m across, and upright along Y."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nreal_observer.bridge.models.model import Material, Mesh, Model, matrix_of, merged
from nreal_observer.calibration.geometry.pose import Pose, Vector, from_degrees, looking_at

ProfilePoint = tuple[float, float, float, float]  # radius and height, then the normal's outward and upward parts


def lathe(profile: Sequence[ProfilePoint], segments: int = 48) -> Mesh:
    """Returns the surface of revolution about Y of a profile that is given from the bottom up."""
    radius, height, outward, upward = (column[:, None] for column in np.array(profile, dtype=np.float64).T)
    u, v = np.meshgrid(np.linspace(0, 1, segments + 1), np.linspace(1, 0, len(profile)))
    sine, cosine, ones = np.sin(2 * np.pi * u), np.cos(2 * np.pi * u), np.ones_like(u)
    index = np.arange(u.size).reshape(u.shape)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    return Mesh(
        positions=np.stack([radius * sine, height * ones, radius * cosine], axis=-1).reshape(-1, 3),
        normals=np.stack([outward * sine, upward * ones, outward * cosine], axis=-1).reshape(-1, 3),
        indices=np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3),
        uvs=np.stack([u, v], axis=-1).reshape(-1, 2),
    )


def arc(radius: float, centre: tuple[float, float], first: float, last: float, steps: int) -> list[ProfilePoint]:
    """Returns a circular piece of a profile, between the angles `first` and `last` in degrees."""
    angles = np.radians(np.linspace(first, last, steps + 1))
    return [
        (centre[0] + radius * x, centre[1] + radius * y, x, y)
        for x, y in zip(np.cos(angles), np.sin(angles), strict=True)
    ]


def sphere() -> Mesh:
    # The coarse sphere is a little larger, so that its silhouette has the same area.
    return replace(lathe(arc(0.5, (0, 0), -90, 90, 24)), coarse=lathe(arc(0.508, (0, 0), -90, 90, 8), 16))


def cylinder(segments: int = 48) -> Mesh:
    base, side = [(0, -0.5, 0, -1), (0.5, -0.5, 0, -1)], [(0.5, -0.5, 1, 0), (0.5, 0.5, 1, 0)]
    return lathe([*base, *side, (0.5, 0.5, 0, 1), (0, 0.5, 0, 1)], segments)


def cone() -> Mesh:
    slope = (2 / 5**0.5, 1 / 5**0.5)
    return lathe(
        [(0, -0.5, 0, -1), (0.5, -0.5, 0, -1), *((0.5 * (1 - up), up - 0.5, *slope) for up in (0, 0.6, 0.9, 1))]
    )


def capsule(length: float = 1.0, radius: float = 0.25) -> Mesh:
    middle = length / 2 - radius
    return lathe([*arc(radius, (0, -middle), -90, 0, 8), *arc(radius, (0, middle), 0, 90, 8)], 32)


def torus(thickness: float = 0.25) -> Mesh:
    return lathe(arc(thickness / 2, (0.5 - thickness / 2, 0), -180, 180, 16))


def quad() -> Mesh:
    """Returns an upright square that faces +Z, with its texture the right way up."""
    return Mesh(
        positions=np.array([(-0.5, -0.5, 0), (0.5, -0.5, 0), (0.5, 0.5, 0), (-0.5, 0.5, 0)]),
        normals=np.tile([0.0, 0.0, 1.0], (4, 1)),
        indices=np.array([(0, 1, 2), (0, 2, 3)]),
        uvs=np.array([(0.0, 1.0), (1.0, 1.0), (1.0, 0.0), (0.0, 0.0)]),
    )


def plane() -> Mesh:
    """Returns a level, double-sided square that faces up."""
    return quad().transformed(matrix_of(Pose(rotation=from_degrees(x=-90)))).made_of(Material(double_sided=True))


def cube() -> Mesh:
    turns = [from_degrees(y=angle) for angle in (0, 90, 180, 270)] + [from_degrees(x=angle) for angle in (90, -90)]
    faces = [quad().transformed(matrix_of(Pose(rotation=turn) @ Pose((0, 0, 0.5)))) for turn in turns]
    return merged(faces, Material())


def box(centre: Vector, size: Vector) -> Mesh:
    return cube().transformed(matrix_of(Pose(centre), size))


def between(start: Vector, end: Vector) -> tuple[Pose, float]:
    """Returns the pose that lays an upright shape from one point to another, and the points' distance."""
    length = float(np.linalg.norm(np.subtract(end, start)))
    return looking_at(start, end) @ Pose((0, 0, -length / 2), from_degrees(x=-90)), length


def rod(start: Vector, end: Vector, thickness: float) -> Mesh:
    pose, length = between(start, end)
    return cylinder(8).transformed(matrix_of(pose, (thickness, length, thickness)))


SHAPES: dict[str, Callable[[], Mesh]] = {
    "sphere": sphere,
    "cube": cube,
    "box": cube,
    "cylinder": cylinder,
    "cone": cone,
    "capsule": capsule,
    "torus": torus,
    "plane": plane,
}


def primitive(name: str) -> Model:
    """Returns the shape that a scene file names."""
    return () if name == "none" else (SHAPES[name](),)
