"""The model of a humpback whale, 1 m long, with its nose toward +Z."""

import math
from dataclasses import replace

import numpy as np

from nreal_observer.bridge.demo import textures
from nreal_observer.bridge.models import primitives
from nreal_observer.bridge.models.model import Material, Mesh, Model, linear_color, matrix_of, merged, normalized
from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.pose import Pose, Vector, from_degrees

STROKE_S = 1.6


def build() -> Model:
    along = np.linspace(0, 1, 33)
    height = np.sin(along * math.pi / 2)  # the rings crowd toward the nose, where it curves most
    girth = np.cos(along * math.pi / 2).clip(0) * (0.016 + 0.205 * height**1.5 * (1.55 - 0.55 * height))
    girth[0] = 0
    normals = normalized(np.column_stack([np.gradient(height), -np.gradient(girth)]))
    body = primitives.lathe(np.column_stack([girth, 0.94 * height - 0.44, normals]).tolist(), 24)
    assert body.uvs is not None
    body = replace(body, uvs=np.column_stack([body.uvs[:, 0], (0.5 - body.positions[:, 1]) / 0.94]))
    skin = Material(texture=textures.texture(textures.whale()), roughness=0.38)

    fins = [_ellipsoid((0, 0.085, -0.11), (0.016, 0.075, 0.11), x=25)]
    eyes = []
    for side in (-1, 1):
        fins.append(_ellipsoid((side * 0.085, 0, -0.455), (0.23, 0.016, 0.095), y=side * 28))
        fins.append(_ellipsoid((side * 0.19, -0.085, 0.14), (0.27, 0.02, 0.085), y=side * 35, z=side * -24))
        eyes.append(_ellipsoid((side * 0.103, 0.002, 0.35), (0.018, 0.02, 0.02)))
    return (
        body.transformed(matrix_of(Pose(rotation=from_degrees(x=90)), (1, 1, 0.92))).made_of(skin),
        merged(fins, Material(linear_color("#2878c8"), roughness=0.4)),
        merged(eyes, Material(linear_color("#080c14"), roughness=0.15)),
    )


def swimming(model: Model, stroke_share: float) -> Model:
    """Returns the whale at one point of its stroke. A wave runs along it, and grows toward the tail and fin tips."""

    def lift(x: Floats, z: Floats) -> Floats:
        phase = 2 * math.pi * stroke_share + 4.5 * z
        return np.asarray(0.13 * (0.35 - z) ** 2 * np.sin(phase) + 0.55 * x**2 * np.cos(phase))

    def bent(mesh: Mesh) -> Mesh:
        (x, _, z), step = mesh.positions.T, 1e-4
        slopes = np.column_stack([lift(x + step, z), lift(x, z), lift(x, z + step)]) - lift(x, z)[:, None]
        normals = normalized(mesh.normals - slopes / step * mesh.normals[:, 1:2])
        return replace(mesh, positions=mesh.positions + lift(x, z)[:, None] * (0, 1, 0), normals=normals)

    return tuple(map(bent, model))


def _ellipsoid(centre: Vector, size: Vector, **degrees: float) -> Mesh:
    ball = primitives.lathe(primitives.arc(0.5, (0, 0), -90, 90, 6), 16)
    return ball.transformed(matrix_of(Pose(centre, from_degrees(**degrees)), size))
