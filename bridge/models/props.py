"""The built-in models: the wearer's glasses, view cone and ray, and the placeholder for an object with no model."""

import math
from dataclasses import replace

import numpy as np

from nreal_observer.bridge.models.model import Material, Model, flat_shaded, linear_color, merged
from nreal_observer.bridge.models.primitives import box, rod
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import ORIGIN, Vector, lerp

DIAGONAL_FOV_DEGREES = 52.0  # of Nreal Light's 16:9 displays
CONE_LENGTH = 0.6
PLACEHOLDER_SIZE = 0.05
RAY_LENGTH = 1.5


def glasses() -> Model:
    """Returns the glasses at their true size, with the origin between the eyes."""
    frame = [box((0, 0.019, -0.03), (0.146, 0.014, 0.022)), box((0, 0.004, -0.035), (0.016, 0.02, 0.008))]
    frame += [box((side * 0.073, 0.017, 0.03), (0.007, 0.014, 0.13)) for side in (-1, 1)]
    lenses = [box((side * 0.038, -0.006, -0.036), (0.06, 0.038, 0.006)) for side in (-1, 1)]
    return (
        merged(frame, Material(linear_color("#20242c"), roughness=0.35)),
        merged(lenses, Material(linear_color("#123c52"), emissive=(0.0, 0.08, 0.14), roughness=0.2)),
    )


def wearer_lens(size: tuple[int, int]) -> Lens:
    """Returns the lens of the wearer's view, which has the displays' field of view across the picture's diagonal."""
    return Lens.centred(*size, math.hypot(*size) / 2 / math.tan(math.radians(DIAGONAL_FOV_DEGREES) / 2))


def view_cone() -> Model:
    """Returns the frustum of the displays' field of view, along -Z."""
    step = CONE_LENGTH * math.tan(math.radians(DIAGONAL_FOV_DEGREES) / 2) / math.hypot(16, 9)
    far: list[Vector] = [(x * 16 * step, y * 9 * step, -CONE_LENGTH) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    edges = [rod(start, corner, 0.003) for index, corner in enumerate(far) for start in (ORIGIN, far[index - 1])]
    sides = flat_shaded(np.array([ORIGIN, *far]), np.array([(0, 1, 2), (0, 2, 3), (0, 3, 4), (0, 4, 1)]))
    return (
        merged(edges, Material(linear_color("#6fe0ff", 0.8), unlit=True, alpha_mode="BLEND")),
        sides.made_of(Material(linear_color("#6fe0ff", 0.08), unlit=True, alpha_mode="BLEND", double_sided=True)),
    )


def placeholder() -> Model:
    """Returns a small cube with Unity's axis gizmo: red to the right, green up and blue forward."""
    size = PLACEHOLDER_SIZE
    axes: dict[str, Vector] = {"#ff4040": (size, 0, 0), "#40e040": (0, size, 0), "#4080ff": (0, 0, -size)}
    # An app may have hundreds of objects with no model, so this has few meshes and few triangles.
    bars = {color: box(lerp(ORIGIN, tip, 0.75), _bar_size(tip)) for color, tip in axes.items()}
    painted = [
        replace(bar, colors=np.tile(linear_color(color), (len(bar.positions), 1))) for color, bar in bars.items()
    ]
    cube = box(ORIGIN, (size, size, size)).made_of(Material(linear_color("#ffb020")))
    return (cube, merged(painted, Material(unlit=True)))


def _bar_size(tip: Vector) -> Vector:
    x, y, z = (abs(length) / 2 or PLACEHOLDER_SIZE / 13 for length in tip)
    return x, y, z


def ray() -> Model:
    """Returns a controller's pointer ray, which runs along -Z and fades out."""
    beam = rod(ORIGIN, (0, 0, -RAY_LENGTH), 0.005)
    colors = np.ones((len(beam.positions), 4))
    colors[:, 3] = 1 + beam.positions[:, 2] / RAY_LENGTH
    return (replace(beam, colors=colors, material=Material(unlit=True, alpha_mode="BLEND")),)
