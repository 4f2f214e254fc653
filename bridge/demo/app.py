"""The app that the demo's wearer runs: a small solar system over the table. It gives what a user would give."""

import math
from pathlib import Path

import numpy as np

from nreal_observer.bridge.demo import textures
from nreal_observer.bridge.demo.room import FLOOR, HEAD
from nreal_observer.bridge.render import primitives
from nreal_observer.bridge.render.gltf.writer import write_gltf
from nreal_observer.bridge.render.model import Material, Mesh, Model, linear_color, matrix_of, merged
from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.pose import Pose, Vector, from_degrees, lerp, looking_at
from nreal_observer.devices.simulator import Motion

CENTRE: Vector = (0.0, 0.36, 0.0)
ORBIT_PLANE = Pose(CENTRE, from_degrees(x=6, z=-9))
MOON_ORBIT, GIANT_ORBIT = 0.29, 0.55
STARTED_AT = Pose((0.5, 0.0, 1.0), from_degrees(y=90))

SCENE = f"""
floor = {FLOOR}

[object.Projector]
model = "projector.gltf"

[object.Earth]
model = "earth.gltf"
scale = 0.34

[object.Moon]
model = "sphere"
scale = 0.065
color = "#e4e2da"

[object.Giant]
model = "giant.gltf"
scale = 0.13

[object.Rocket]
model = "rocket.gltf"
scale = 0.19
"""


def write_scene(folder: Path) -> Path:
    models = {"projector": _projector(), "earth": (_globe(textures.earth()),), "giant": _giant(), "rocket": _rocket()}
    for name, model in models.items():
        write_gltf(folder / f"{name}.gltf", model)
    (folder / "scene.toml").write_text(SCENE)
    return folder / "scene.toml"


def motions() -> dict[str, Motion]:
    def orbit(radius: float, angle: float) -> Vector:
        return ORBIT_PLANE.apply((radius * math.cos(angle), 0.0, -radius * math.sin(angle)))

    def flight(t: float) -> Vector:
        return (
            0.42 * math.sin(0.9 * t + 2),
            CENTRE[1] + 0.2 + 0.1 * math.sin(0.9 * t + 2.6),
            0.3 * math.cos(0.9 * t + 2),
        )

    in_anchor_frame: dict[str, Motion] = {
        "head": lambda t: looking_at(HEAD, lerp(CENTRE, flight(t - 0.3), 0.25)),
        "Projector": lambda t: Pose(),
        "Earth": lambda t: Pose(CENTRE, from_degrees(z=-20)) @ Pose(rotation=from_degrees(y=25 * t)),
        "Moon": lambda t: Pose(orbit(MOON_ORBIT, 0.8 * t + 1.2)),
        "Giant": lambda t: Pose(orbit(GIANT_ORBIT, 0.3 * t - 1.0), from_degrees(x=24, z=14)),
        "Rocket": lambda t: looking_at(flight(t), flight(t + 0.01)),
    }

    def in_own_world(motion: Motion) -> Motion:
        return lambda t: STARTED_AT.inverse() @ motion(t)

    return {key: in_own_world(motion) for key, motion in in_anchor_frame.items()}


def _globe(surface: Floats) -> Mesh:
    return primitives.sphere().made_of(Material(texture=textures.texture(surface), roughness=0.7))


def _glow(color: str, alpha: float) -> Material:
    return Material(linear_color(color, alpha), unlit=True, alpha_mode="BLEND", double_sided=True)


def _placed(mesh: Mesh, position: Vector, size: float | Vector) -> Mesh:
    return mesh.transformed(matrix_of(Pose(position), size))


def _projector() -> Model:
    def ring(pose: Pose, radius: float, thickness: float) -> Mesh:
        return primitives.torus(thickness / radius / 2).transformed(matrix_of(pose, 2 * radius))

    beam = primitives.lathe([(0.06, 0.03, 1, 0), (0.15, 0.26, 1, 0)])
    fading = np.ones((len(beam.positions), 4))
    fading[beam.positions[:, 1] > 0.1, 3] = 0
    # The loader gives a model half a turn, as for one exported from Unity, so the tilted rings get one here.
    plane = Pose(rotation=from_degrees(y=180)) @ ORBIT_PLANE
    return (
        _placed(primitives.cylinder(), (0, 0.014, 0), (0.22, 0.028, 0.22)).made_of(Material(linear_color("#252b36"))),
        _placed(primitives.cylinder(), (0, 0.029, 0), (0.12, 0.002, 0.12)).made_of(_glow("#c8f6ff", 1)),
        ring(Pose((0, 0.028, 0)), 0.105, 0.008).made_of(_glow("#4fd8ff", 1)),
        Mesh(beam.positions, beam.normals, beam.triangles, colors=fading, material=_glow("#7fe4ff", 0.4)),
        *(ring(plane, radius, 0.003).made_of(_glow("#d8f4ff", 0.6)) for radius in (MOON_ORBIT, GIANT_ORBIT)),
    )


def _giant() -> Model:
    bands = ((0.64, 0.84, "#e8cfa0"), (0.88, 1.05, "#c9a878"))
    rings = (
        primitives.lathe([(outer, 0, 0, 1), (inner, 0, 0, 1)]).made_of(Material(linear_color(color), double_sided=True))
        for inner, outer, color in bands
    )
    return (_globe(textures.gas_giant()), *rings)


def _rocket() -> Model:
    fins = [_placed(primitives.cone(), (0, -0.2, 0), size) for size in ((0.5, 0.36, 0.03), (0.03, 0.36, 0.5))]
    nose = _placed(primitives.cone(), (0, 0.39, 0), (0.2, 0.24, 0.2))
    parts = (
        primitives.capsule(0.74, 0.11).made_of(Material(linear_color("#f4f4f4"), roughness=0.3)),
        merged([nose, *fins], Material(linear_color("#e63b2e"), roughness=0.4)),
        _placed(primitives.cone(), (0, -0.55, 0), (0.14, -0.34, 0.14)).made_of(_glow("#ffb43c", 0.9)),
    )
    return tuple(part.transformed(matrix_of(Pose(rotation=from_degrees(x=90)))) for part in parts)  # its nose to +Z
