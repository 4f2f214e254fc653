"""What we draw of our own: the wearer's glasses and view cone, and the labelled placeholder."""

import math
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nreal_observer.bridge.render.model import Material, Mesh, Model, Texture, faceted, linear_color, matrix_of, merged
from nreal_observer.bridge.render.primitives import box, quad, rod
from nreal_observer.calibration.errors import printable
from nreal_observer.calibration.pose import ORIGIN, Pose, Vector

DIAGONAL_FOV_DEGREES = 52.0  # of Nreal Light's 16:9 displays
CONE_LENGTH = 0.6
PLACEHOLDER_SIZE = 0.05
LABEL_HEIGHT_PX = 48


def glasses() -> Model:
    """At true size, with the origin between the eyes."""
    frame = [box((0, 0.019, -0.03), (0.146, 0.014, 0.022)), box((0, 0.004, -0.035), (0.016, 0.02, 0.008))]
    frame += [box((side * 0.073, 0.017, 0.03), (0.007, 0.014, 0.13)) for side in (-1, 1)]
    lenses = [box((side * 0.038, -0.006, -0.036), (0.06, 0.038, 0.006)) for side in (-1, 1)]
    return (
        merged(frame, Material(linear_color("#20242c"), roughness=0.35)),
        merged(lenses, Material(linear_color("#123c52"), emissive=(0.0, 0.08, 0.14), roughness=0.2)),
    )


def view_cone() -> Model:
    unit = CONE_LENGTH * math.tan(math.radians(DIAGONAL_FOV_DEGREES) / 2) / math.hypot(16, 9)
    far: list[Vector] = [(x * 16 * unit, y * 9 * unit, -CONE_LENGTH) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    edges = [rod(start, corner, 0.003) for index, corner in enumerate(far) for start in (ORIGIN, far[index - 1])]
    sides = faceted(np.array([ORIGIN, *far]), np.array([(0, 1, 2), (0, 2, 3), (0, 3, 4), (0, 4, 1)]))
    return (
        merged(edges, Material(linear_color("#6fe0ff", 0.8), unlit=True, alpha_mode="BLEND")),
        sides.made_of(Material(linear_color("#6fe0ff", 0.08), unlit=True, alpha_mode="BLEND", double_sided=True)),
    )


def placeholder() -> Model:
    """A small cube with Unity's own gizmo: red to the right, green up and blue forward."""
    size = PLACEHOLDER_SIZE
    axes: dict[str, Vector] = {"#ff4040": (size, 0, 0), "#40e040": (0, size, 0), "#4080ff": (0, 0, -size)}
    gizmo = [
        rod(ORIGIN, tip, size / 12).made_of(Material(linear_color(color), unlit=True)) for color, tip in axes.items()
    ]
    return (box(ORIGIN, (size, size, size)).made_of(Material(linear_color("#ffb020"))), *gizmo)


@lru_cache(maxsize=256)
def label(text: str) -> Mesh:
    """Text on a dark plate 1 m high, which faces +Z and stands on the origin."""
    text = printable(text, 40) or "?"
    font = ImageFont.load_default(LABEL_HEIGHT_PX * 0.68)
    width = math.ceil(font.getlength(text)) + LABEL_HEIGHT_PX * 2 // 3
    image = Image.new("RGBA", (width, LABEL_HEIGHT_PX), (16, 18, 24, 0))
    pen = ImageDraw.Draw(image)
    pen.rounded_rectangle((1, 1, width - 2, LABEL_HEIGHT_PX - 2), LABEL_HEIGHT_PX // 4, fill=(16, 18, 24, 210))
    pen.text((width / 2, LABEL_HEIGHT_PX / 2), text, font=font, fill="white", anchor="mm")
    material = Material(texture=Texture(np.asarray(image), repeats=(False, False)), unlit=True, alpha_mode="BLEND")
    return quad().transformed(matrix_of(Pose((0, 0.5, 0)), (width / LABEL_HEIGHT_PX, 1, 1))).made_of(material)
