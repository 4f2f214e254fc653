"""The demo's wearer: a mannequin in glasses, who walks round the table and stops beside it."""

import math

import numpy as np

from nreal_observer.bridge.demo.room import FLOOR
from nreal_observer.bridge.models import primitives, props
from nreal_observer.bridge.models.model import Item, Material, Mesh, linear_color, matrix_of
from nreal_observer.calibration.geometry.pose import Pose, Vector, from_degrees, lerp, looking_at

STARTS_AT: Vector = (-0.15, FLOOR, -1.3)
PASSES: Vector = (-1.3, FLOOR, -1.2)
STANDS_AT: Vector = (-1.25, FLOOR, -0.15)
WATCHED: Vector = (0.0, 0.36, 0.0)
WALK_S, STRIDES = 2.8, 2
NECK: Vector = (0.0, 1.48, 0.0)
EYES: Vector = (0.0, 0.11, -0.065)  # from the neck
SKIN, HAIR, SHIRT, TROUSERS, SHOES = "#dcb496", "#30221c", "#ecc23c", "#26344e", "#f0eee8"


def head_at(t: float) -> Pose:
    """Returns the pose of the glasses in the anchor frame, `t` seconds into the footage."""
    body, swing = _body_at(t)
    neck = body.apply(NECK)
    watching = looking_at(neck, (WATCHED[0], WATCHED[1] + 0.15, WATCHED[2] + 0.35 + 0.2 * math.sin(0.9 * t)))
    return Pose(neck, body.rotation).towards(watching, 1 - 0.8 * swing) @ Pose(EYES)


def _body_at(t: float) -> tuple[Pose, float]:
    """Returns the pose of the point between the feet, and the stride's amplitude, which falls from 1 to 0."""
    time_share = min(max(t / WALK_S, 0), 1)
    progress = math.sin(time_share * math.pi / 2)
    back, ahead = lerp(STARTS_AT, PASSES, progress), lerp(PASSES, STANDS_AT, progress)
    turned = 90 + 145 * (0.4 * progress**2 + 0.6 * time_share**2 * (3 - 2 * time_share))
    return Pose(lerp(back, ahead, progress), from_degrees(y=turned)), math.sqrt(max(1 - progress**2, 0))


class Mannequin:
    """The wearer's body, as rigid parts with a walk cycle."""

    def __init__(self) -> None:
        self._head = [
            _ball((0, -0.015, 0.06), (0.15, 0.215, 0.185), SKIN),
            _ball((0, 0.03, 0.082), (0.165, 0.17, 0.195), HAIR),
            _ball((0, -0.035, -0.03), (0.026, 0.045, 0.035), SKIN),
            *props.glasses(),
        ]
        chest = _limb(0.32, 0.17, SHIRT).transformed(matrix_of(Pose((0, 1.3, 0)), (1, 1, 0.62)))
        shoulders = _limb(0.3, 0.05, SHIRT).transformed(matrix_of(Pose((-0.15, 1.385, 0), from_degrees(z=90))))
        neck = _limb(0.1, 0.042, SKIN).transformed(matrix_of(Pose((0, 1.53, 0))))
        self._torso = [chest, shoulders, neck, _ball((0, 0.88, 0), (0.33, 0.3, 0.17), TROUSERS)]
        self._arm = [
            _limb(0.27, 0.05, SHIRT),
            _limb(0.24, 0.034, SKIN),
            _ball((0, -0.05, 0), (0.04, 0.12, 0.075), SKIN),
        ]
        shoe = _ball((0, -0.02, -0.05), (0.1, 0.08, 0.25), SHOES)
        self._leg = [_limb(0.41, 0.075, TROUSERS), _limb(0.38, 0.055, TROUSERS), shoe]

    def at(self, t: float) -> Item:
        """Returns the body as it is `t` seconds into the footage."""
        body, swing = _body_at(t)
        poses = [head_at(t)] * len(self._head) + [body] * len(self._torso)
        for side in (-1, 1):
            phase = 2 * math.pi * STRIDES * min(t / WALK_S, 1) + math.pi * (side > 0)
            stride, knee = swing * math.sin(phase), swing * max(math.cos(phase), 0)
            shoulder = body @ Pose((side * 0.19, 1.37, 0), from_degrees(x=-22 * stride, z=side * 7))
            elbow = shoulder @ Pose((0, -0.27, 0), from_degrees(x=18))
            hip = body @ Pose((side * 0.085, 0.85, 0), from_degrees(x=24 * stride + 10 * knee, z=side * 2))
            shin = hip @ Pose((0, -0.41, 0), from_degrees(x=-45 * knee))
            poses += [shoulder, elbow, elbow @ Pose((0, -0.24, 0)), hip, shin, shin @ Pose((0, -0.38, 0))]
        meshes = (*self._head, *self._torso, *(self._arm + self._leg) * 2)
        return Item(meshes, np.eye(4), shadow=True, model_from_meshes=np.array([matrix_of(pose) for pose in poses]))


def _limb(length: float, radius: float, color: str) -> Mesh:
    """Returns a capsule that hangs from the origin."""
    ends = [*primitives.arc(radius, (0, -length), -90, 0, 4), *primitives.arc(radius, (0, 0), 0, 90, 4)]
    return primitives.lathe(ends, 16).made_of(Material(linear_color(color), roughness=1))


def _ball(centre: Vector, size: Vector, color: str) -> Mesh:
    return _limb(0, 0.5, color).transformed(matrix_of(Pose(centre), size))
