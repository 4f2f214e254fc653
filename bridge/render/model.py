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
MAPS = ("texture", "surface_map", "normal_map", "occlusion_map", "emissive_map")  # a material's fields
HULL_CELLS, OUTLINE_CELLS = 16, 20
CORNERS = np.array(list(product((False, True), repeat=3)))


@dataclass(frozen=True, eq=False)
class Texture:
    rgba: NDArray[np.uint8]  # with the top row first, where v is 0; sRGB if it is a colour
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
    metallic: float = 0.0
    surface_map: Texture | None = None  # roughness in green, and metal in blue
    normal_map: Texture | None = None
    normal_scale: float = 1.0
    occlusion_map: Texture | None = None
    occlusion_strength: float = 1.0
    emissive_map: Texture | None = None


@dataclass(frozen=True, eq=False)
class Mesh:
    positions: Floats
    normals: Floats
    triangles: NDArray[np.int64]  # anticlockwise seen from the front
    uvs: Floats | None = None
    colors: Floats | None = None  # linear RGBA
    material: Material = field(default_factory=Material)
    tangents: Floats | None = None  # with the bitangent's sign
    own_uvs: dict[str, Floats] = field(default_factory=dict)  # of the maps that do not go by `uvs`
    rest: "Mesh | None" = None  # the mesh that this is a pose of, whose buffers it shares
    coarse: "Mesh | None" = None  # stands in for it when it is a few pixels across

    def transformed(self, matrix: Floats) -> "Mesh":
        linear = matrix[:3, :3]
        is_mirrored = np.linalg.det(linear) < 0
        tangents = self.tangents
        if tangents is not None:
            tangents = np.column_stack([unit(tangents[:, :3] @ linear.T), tangents[:, 3] * (-1 if is_mirrored else 1)])
        return replace(
            self,
            positions=self.positions @ linear.T + matrix[:3, 3],
            normals=unit(self.normals @ normal_matrices(linear).T),
            triangles=self.triangles[:, ::-1] if is_mirrored else self.triangles,
            tangents=tangents,
            coarse=None,
        )

    def made_of(self, material: Material) -> "Mesh":
        return replace(self, material=material, coarse=self.coarse and self.coarse.made_of(material))

    @cached_property
    def box_corners(self) -> Floats:
        """The eight corners of its bounding box."""
        columns = np.ascontiguousarray(self.positions.T)  # which NumPy reduces ten times as fast
        return np.asarray(np.where(CORNERS, columns.max(axis=1), columns.min(axis=1)))

    @cached_property
    def hull(self) -> Floats:
        """A few hundred points that enclose it, more closely than its box does."""
        if self.rest or len(self.positions) < 8 * HULL_CELLS**2:
            return self.positions
        low, size = self.box_corners[0], np.maximum(self.box_corners[7] - self.box_corners[0], 1e-30)
        x, y = np.minimum((self.positions - low) / size * HULL_CELLS, HULL_CELLS - 1).astype(int).T[:2]
        ends = np.full((2, HULL_CELLS + 1, HULL_CELLS + 1), -np.inf)
        for end, sign in zip(ends, (1, -1), strict=True):
            for right, up in product((0, 1), repeat=2):
                np.maximum.at(end, (x + right, y + up), sign * self.positions[:, 2])
        side, x, y = np.nonzero(np.isfinite(ends))
        across = low[:2] + np.column_stack([x, y]) * size[:2] / HULL_CELLS
        return np.asarray(np.column_stack([across, ends[side, x, y] * (1 - 2 * side)]))

    @cached_property
    def outline_triangles(self) -> NDArray[np.int64]:
        """Fewer triangles of much the same outline, for a soft shadow: vertices that lie close are made one."""
        if len(self.triangles) < 10 * OUTLINE_CELLS**2:
            return self.triangles
        # Cells grow with the triangles, not with the whole, or a large scene would lose its small parts.
        a, b, c = self.positions[self.triangles[:: len(self.triangles) // 1000]].transpose(1, 0, 2)
        usual = np.sqrt(np.median(np.linalg.norm(np.cross(b - a, c - a), axis=1)))
        size = np.maximum(self.box_corners[7] - self.box_corners[0], 1e-30)
        cell = np.clip(3 * usual, size / 200, size / OUTLINE_CELLS)
        cells = ((self.positions - self.box_corners[0]) / cell).astype(np.int64) @ (1, 1 << 8, 1 << 16)
        _, first, group = np.unique(cells, return_index=True, return_inverse=True)
        joined = first[group][self.triangles]
        return np.asarray(joined[(joined != np.roll(joined, 1, axis=1)).all(axis=1)])


Model = tuple[Mesh, ...]


@dataclass(frozen=True)
class Item:
    """A model at its place in one frame."""

    model: Model
    anchor_from_model: Floats  # 4 by 4
    tint: Rgba = WHITE
    unlit: bool = False
    shadow: bool = False
    model_from_meshes: Floats | None = None  # one matrix for each mesh, if they move apart
    is_worn: bool = False  # it lies on the wearer, so their outline does not hide it

    def matrices(self) -> Floats:
        """`anchor_from_mesh` for each mesh."""
        if self.model_from_meshes is None:
            return self.anchor_from_model[None].repeat(len(self.model), axis=0)
        return self.anchor_from_model @ self.model_from_meshes


def unit(vectors: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return np.asarray(vectors / np.maximum(lengths, 1e-30)[..., None])


def normal_matrices(linear: Floats) -> Floats:
    """The inverse transpose but for its size, which a flattened thing has too."""
    wrapped = linear[..., (1, 2, 0, 1), :][..., (1, 2, 0, 1)]
    cofactors = wrapped[..., :3, :3] * wrapped[..., 1:, 1:] - wrapped[..., :3, 1:] * wrapped[..., 1:, :3]
    size = np.maximum(np.abs(cofactors).max(axis=(-2, -1)), 1e-300)
    return np.asarray(cofactors / np.where(np.linalg.det(linear) < 0, -size, size)[..., None, None])


def matrix_of(pose: Pose, scale: float | Vector | Floats = 1.0) -> Floats:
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
    normals = unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    return Mesh(corners.reshape(-1, 3), np.repeat(normals, 3, axis=0), np.arange(triangles.size).reshape(-1, 3))


def merged(meshes: list[Mesh], material: Material) -> Mesh:
    """One mesh, which is one draw call. It has the attributes that they all have."""

    def joined(name: str) -> Floats | None:
        arrays = [getattr(mesh, name) for mesh in meshes]
        return None if any(array is None for array in arrays) else np.concatenate(arrays)

    starts = np.cumsum([0, *(len(mesh.positions) for mesh in meshes[:-1])])
    return Mesh(
        np.concatenate([mesh.positions for mesh in meshes]),
        np.concatenate([mesh.normals for mesh in meshes]),
        np.concatenate([mesh.triangles + start for mesh, start in zip(meshes, starts, strict=True)]),
        joined("uvs"),
        joined("colors"),
        material,
        joined("tangents"),
        {name: np.concatenate([mesh.own_uvs[name] for mesh in meshes]) for name in meshes[0].own_uvs},
    )
