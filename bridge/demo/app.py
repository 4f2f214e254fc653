"""The demo's simulated app: a globe over the table, and a whale that swims round the wearer.

It supplies what a user would: model files, a scene file, and poses from a headset.
"""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from nreal_observer.bridge.demo import textures, wearer, whale
from nreal_observer.bridge.demo.room import FLOOR, TABLE, TO_LIGHT
from nreal_observer.bridge.models import primitives
from nreal_observer.bridge.models.gltf.writer import write_gltf
from nreal_observer.bridge.models.model import Material, Mesh, Model, linear_color, matrix_of
from nreal_observer.calibration.geometry.pose import Pose, Vector, from_degrees, looking_at
from nreal_observer.devices.simulator.stock import Motion

ORBIT_PLANE = Pose(wearer.WATCHED, from_degrees(x=6, z=-9))
MOON_ORBIT = 0.28
WHALE_ORBIT, WHALE_LAP_S = 0.68, 7.0
STARTED_AT = Pose((0.5, 0.0, 1.0), from_degrees(y=90))  # the origin of the headset's own world, in the anchor frame

SCENE = f"""
floor = {FLOOR}

[head]
glasses = false  # they are in the footage
cone = false

[light]
direction = {list(TO_LIGHT)}
brightness = 1.3
shadow = 0.7
softness = 0.035

[[furniture]]
position = [0, -0.022, 0]
size = [{TABLE[0]}, 0.044, {TABLE[1]}]

[object.Projector]
shadow = false

[object.Earth]
scale = 0.34

[object.Moon]
model = "sphere"
scale = 0.065
color = "#e4e2da"

[object.Whale]
scale = 1.35
"""


def write_scene(folder: Path) -> Path:
    """Writes the scene file and the models, which are picked up by their names. Returns the scene file's path."""
    surface = Material(texture=textures.texture(textures.earth()), roughness=0.6)
    write_gltf(folder / "Earth.gltf", (primitives.sphere().made_of(surface),))
    write_gltf(folder / "Projector.gltf", _projector())
    body = whale.build()
    write_gltf(folder / "Whale.gltf", body, [whale.swimming(body, turn) for turn in (0, 0.25)], whale.STROKE_S)
    (folder / "scene.toml").write_text(SCENE, encoding="utf-8")
    return folder / "scene.toml"


def in_anchor_frame() -> dict[str, Motion]:
    """Returns each object's pose in the anchor frame, as a function of the footage's time in seconds."""

    def whale_position(t: float) -> Vector:
        angle, (x, _, z) = 2 * math.pi * t / WHALE_LAP_S - 1.3, wearer.STANDS_AT
        return (x + WHALE_ORBIT * math.sin(angle), 0.17 + 0.17 * math.sin(angle), z + WHALE_ORBIT * math.cos(angle))

    def moon(t: float) -> Pose:
        return ORBIT_PLANE @ Pose(rotation=from_degrees(y=45 * t + 70)) @ Pose((MOON_ORBIT, 0, 0))

    return {
        "head": wearer.head_at,
        "Projector": lambda t: Pose(),
        "Earth": lambda t: Pose(wearer.WATCHED, from_degrees(z=-20)) @ Pose(rotation=from_degrees(y=25 * t)),
        "Moon": moon,
        "Whale": lambda t: looking_at(whale_position(t), whale_position(t + 0.01)) @ Pose(rotation=from_degrees(z=10)),
    }


def motions(footage_time: Callable[[], float]) -> dict[str, Motion]:
    """Returns each object's motion in the headset's own world, in step with the footage whenever that starts."""

    def in_own_world(motion: Motion) -> Motion:
        return lambda _: STARTED_AT.inverse() @ motion(footage_time())

    return {key: in_own_world(motion) for key, motion in in_anchor_frame().items()}


def _glow(color: str, alpha: float) -> Material:
    return Material(linear_color(color, alpha), unlit=True, alpha_mode="BLEND", double_sided=True)


def _placed(mesh: Mesh, position: Vector, size: float | Vector) -> Mesh:
    return mesh.transformed(matrix_of(Pose(position), size))


def _projector() -> Model:
    def ring(pose: Pose, radius: float, thickness: float) -> Mesh:
        return primitives.lathe(primitives.arc(thickness / 2, (radius, 0), -180, 180, 4)).transformed(matrix_of(pose))

    beam = primitives.lathe([(0.04, 0.03, 1, 0), (0.15, 0.26, 1, 0)])
    colors = np.ones((len(beam.positions), 4))
    colors[beam.positions[:, 1] > 0.1, 3] = 0
    # The loader gives a model half a turn, as for one exported from Unity, so the tilted ring gets one here.
    plane = Pose(rotation=from_degrees(y=180)) @ ORBIT_PLANE
    return (
        _placed(primitives.cylinder(), (0, 0.014, 0), (0.12, 0.028, 0.12)).made_of(Material(linear_color("#252b36"))),
        _placed(primitives.cylinder(), (0, 0.029, 0), (0.08, 0.002, 0.08)).made_of(_glow("#c8f6ff", 1)),
        ring(Pose((0, 0.028, 0)), 0.058, 0.008).made_of(_glow("#4fd8ff", 1)),
        Mesh(beam.positions, beam.normals, beam.indices, colors=colors, material=_glow("#7fe4ff", 0.4)),
        ring(plane, MOON_ORBIT, 0.005).made_of(_glow("#d8f4ff", 0.6)),
    )
