"""Things to draw, as plain arrays."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.pose import Pose, Vector

Rgba = tuple[float, float, float, float]  # linear light, not premultiplied
WHITE: Rgba = (1.0, 1.0, 1.0, 1.0)


@dataclass(frozen=True, eq=False)
class Texture:
    rgba: NDArray[np.uint8]  # sRGB, with the top row first, where v is 0
    repeats: tuple[bool, bool] = (True, True)
    smooth: bool = True


@dataclass(frozen=True)
class Material:
    color: Rgba = WHITE
    texture: Texture | None = None
    emissive: Vector = (0.0, 0.0, 0.0)
    roughness: float = 0.5
    unlit: bool = False
    alpha_mode: Literal["OPAQUE", "MASK", "BLEND"] = "OPAQUE"
    alpha_cutoff: float = 0.5
    double_sided: bool = False


@dataclass(frozen=True, eq=False)
class Mesh:
    positions: Floats
    normals: Floats
    triangles: NDArray[np.int64]  # anticlockwise seen from the front
    uvs: Floats | None = None
    colors: Floats | None = None  # linear RGBA
    material: Material = field(default_factory=Material)

    def transformed(self, matrix: Floats) -> "Mesh":
        linear = matrix[:3, :3]
        normals = self.normals @ np.linalg.pinv(linear)
        return replace(
            self,
            positions=self.positions @ linear.T + matrix[:3, 3],
            normals=normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30),
            triangles=self.triangles[:, ::-1] if np.linalg.det(linear) < 0 else self.triangles,
        )

    def made_of(self, material: Material) -> "Mesh":
        return replace(self, material=material)

    @cached_property
    def box_corners(self) -> Floats:
        """The eight corners of its bounding box."""
        return np.array(list(product(*zip(self.positions.min(axis=0), self.positions.max(axis=0), strict=True))))


Model = tuple[Mesh, ...]


@dataclass(frozen=True)
class Item:
    """A model at its place in one frame."""

    model: Model
    anchor_from_model: Floats  # 4 by 4
    tint: Rgba = WHITE
    unlit: bool = False


def matrix_of(pose: Pose, scale: float | Vector = 1.0) -> Floats:
    """Scales, then turns, then moves."""
    matrix = np.array(pose.rows(), dtype=np.float64)
    matrix[:3, :3] *= scale
    return matrix


def linear_color(code: str, alpha: float = 1.0) -> Rgba:
    """Reads the sRGB colour `#rgb` or `#rrggbb`."""
    digits = code[1:] if len(code) == 7 else "".join(digit * 2 for digit in code[1:])
    red, green, blue = (
        level / 12.92 if level <= 0.04045 else ((level + 0.055) / 1.055) ** 2.4
        for level in (byte / 255 for byte in bytes.fromhex(digits))
    )
    return (red, green, blue, alpha)


def faceted(positions: Floats, triangles: NDArray[np.int64]) -> Mesh:
    """A mesh with flat faces. Vertex `i` of it is vertex `triangles.flat[i]` of the input."""
    corners = positions[triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    return Mesh(corners.reshape(-1, 3), np.repeat(normals, 3, axis=0), np.arange(triangles.size).reshape(-1, 3))


def merged(meshes: list[Mesh], material: Material) -> Mesh:
    """One untextured mesh, which is one draw call."""
    starts = np.cumsum([0, *(len(mesh.positions) for mesh in meshes[:-1])])
    return Mesh(
        np.concatenate([mesh.positions for mesh in meshes]),
        np.concatenate([mesh.normals for mesh in meshes]),
        np.concatenate([mesh.triangles + start for mesh, start in zip(meshes, starts, strict=True)]),
        material=material,
    )
