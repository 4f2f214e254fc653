"""The model of the demo's room, which stands in for the real world. It has a table with the printed anchor."""

import cv2
import numpy as np

from nreal_observer.bridge.demo import textures
from nreal_observer.bridge.models import primitives
from nreal_observer.bridge.models.model import Material, Mesh, Model, linear_color, matrix_of, merged
from nreal_observer.bridge.printing.picture import printed_picture
from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.pose import Pose, from_degrees
from nreal_observer.calibration.markers.board import (
    DEFAULT_MARKER_CENTRES,
    DEFAULT_MARKER_SIZE,
    default_anchor,
    marker_cells,
)

FLOOR = -0.75
TO_LIGHT = (0.28, 1.0, 0.0)
TABLE = (1.3, 0.85)
BACK_WALL_Z, SIDE_WALL_X = -2.3, -2.6
FLAT, FACING_RIGHT = from_degrees(x=-90), from_degrees(y=90)


def build_room() -> Model:
    return (*_floor_and_walls(), *table(), *_printed_anchor(), *_shelf())


def _panel(picture: Floats, pose: Pose, size: tuple[float, float]) -> Mesh:
    material = Material(texture=textures.texture(picture), unlit=True)
    return primitives.quad().transformed(matrix_of(pose, (*size, 1))).made_of(material)


def _solid(meshes: list[Mesh], color: str) -> Mesh:
    return merged(meshes, Material(linear_color(color), roughness=1))


def _floor_and_walls() -> list[Mesh]:
    width, depth, height = 6.0, 5.0, 3.2
    x, z = np.meshgrid(np.linspace(0, width, 1200) + SIDE_WALL_X, np.linspace(0, depth, 1000) + BACK_WALL_Z)
    # The lighting is baked into the texture: darker by the walls and under the table.
    shaded = (np.abs(x + 0.2) < TABLE[0] / 2) & (np.abs(z) < TABLE[1] / 2)
    light = 1 - 0.5 * cv2.blur(cv2.blur(shaded.astype(np.float64), (45, 45)), (45, 45))
    light *= 1 - 0.4 * np.exp(-np.minimum(x - SIDE_WALL_X, z - BACK_WALL_Z) / 0.35)
    floor = textures.planks(1, (1200, 1000), 32, (150, 116, 84)) * light[..., None]

    across, up = np.meshgrid(np.linspace(0, 1, 1200), np.linspace(1, 0, 640))
    glow = ((1 - 0.35 * np.exp(-up / 0.05)) * (0.62 + 0.4 * np.exp(-(((across - 0.4) / 0.3) ** 2))))[..., None]
    plaster = (1 + 0.015 * textures.noise(3, (1200, 640), (20, 10), 5))[..., None] * np.array((70, 92, 104))
    middle_x, middle_y, middle_z = SIDE_WALL_X + width / 2, FLOOR + height / 2, BACK_WALL_Z + depth / 2
    skirting = [
        primitives.box((middle_x, FLOOR + 0.05, BACK_WALL_Z), (width, 0.1, 0.04)),
        primitives.box((SIDE_WALL_X, FLOOR + 0.05, middle_z), (0.04, 0.1, depth)),
    ]
    return [
        _panel(floor, Pose((middle_x, FLOOR, middle_z), FLAT), (width, depth)),
        _panel(
            textures.bricks(2, (1200, 640), (46, 15)) * glow, Pose((middle_x, middle_y, BACK_WALL_Z)), (width, height)
        ),
        _panel(plaster * glow, Pose((SIDE_WALL_X, middle_y, middle_z), FACING_RIGHT), (depth, height)),
        _panel(textures.painting(4), Pose((SIDE_WALL_X + 0.04, 0.55, -1.3), FACING_RIGHT), (0.9, 0.7)),
        _solid([*skirting, primitives.box((SIDE_WALL_X, 0.55, -1.3), (0.06, 0.78, 0.98))], "#e8e4dc"),
    ]


def table() -> Model:
    width, depth = TABLE
    corners = [(x * (width / 2 - 0.07), z * (depth / 2 - 0.07)) for x in (-1, 1) for z in (-1, 1)]
    return (
        _panel(textures.planks(8, (900, 570), 6, (206, 170, 124)), Pose((0, -0.002, 0), FLAT), TABLE),
        _solid([primitives.box((0, -0.024, 0), (width, 0.04, depth))], "#b08a5c"),
        _solid([primitives.box((x, FLOOR / 2 - 0.02, z), (0.05, -FLOOR - 0.04, 0.05)) for x, z in corners], "#26282c"),
    )


def _printed_anchor() -> list[Mesh]:
    dictionary, cell_px, border_px = default_anchor().dictionary, 32, 30
    picture, size = printed_picture()
    sheets = [
        _panel(
            26 + 0.83 * cv2.resize(picture, None, fx=0.2, fy=0.2, interpolation=cv2.INTER_AREA),
            Pose(rotation=FLAT),
            size,
        )
    ]
    for marker, centre in DEFAULT_MARKER_CENTRES.items():
        ink = np.kron(marker_cells(dictionary, marker), np.ones((cell_px, cell_px)))
        sheet = 238 - 212 * np.pad(ink, ((2 * border_px,) * 2, (border_px,) * 2))
        height, width = np.array(sheet.shape) * DEFAULT_MARKER_SIZE / len(ink)
        sheets.append(_panel(np.dstack([sheet] * 3), Pose(centre, FLAT), (width, height)))
    return sheets


def _shelf() -> list[Mesh]:
    generator = np.random.default_rng(9)
    x, z, width, levels = 0.35, BACK_WALL_Z + 0.17, 1.3, FLOOR + 0.08 + 0.4 * np.arange(5)
    boards = [primitives.box((x, y, z), (width, 0.03, 0.3)) for y in levels]
    boards += [primitives.box((x + side * width / 2, FLOOR + 0.85, z), (0.03, 1.7, 0.3)) for side in (-1, 1)]
    books: dict[str, list[Mesh]] = {color: [] for color in ("#9c3b34", "#2f5d7c", "#d9b44a", "#3f6b4f", "#ddd6c4")}
    for y in levels[:-1]:
        for slot in np.flatnonzero(generator.random(24) < 0.72):
            tall = generator.uniform(0.19, 0.3)
            book = primitives.box((x - 0.58 + 0.05 * slot, y + tall / 2, z), (0.044, tall, 0.2))
            books[str(generator.choice(list(books)))].append(book)
    back = primitives.box((x, FLOOR + 0.85, z - 0.15), (width, 1.7, 0.01))
    return [_solid(boards, "#6b4a32"), _solid([back], "#2e2018"), *(_solid(row, color) for color, row in books.items())]
