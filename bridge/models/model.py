"""Meshes, materials and textures as plain arrays, with no tie to OpenGL."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Literal

import msgspec
import numpy as np

from nreal_observer.calibration.base.arrays import Floats, Image, Ints
from nreal_observer.calibration.geometry.pose import Pose, Vector

Rgba = tuple[float, float, float, float]  # linear light, not premultiplied
AlphaMode = Literal["OPAQUE", "MASK", "BLEND"]
WHITE: Rgba = (1.0, 1.0, 1.0, 1.0)
UvArea = tuple[float, float, float, float]  # a part of a texture: its least u and v, and its size
WHOLE_TEXTURE: UvArea = (0.0, 0.0, 1.0, 1.0)
# A material's texture fields.
MAPS = ("texture", "metallic_roughness_map", "normal_map", "occlusion_map", "emissive_map", "transmission_map")
HULL_CELLS, SHADOW_CELLS = 16, 20
CORNERS = np.array(list(product((False, True), repeat=3)))  # for each corner of a box, whether it is high on each axis


@dataclass(frozen=True, eq=False)
class Texture:
    """An RGBA image and its sampler's settings."""

    rgba: Image  # with the top row first, where v is 0; sRGB if it is a colour
    repeats: tuple[bool, bool] = (True, True)  # along u and v; otherwise it is clamped
    smooth: bool = True  # linear magnification, and not nearest


@dataclass(frozen=True)
class Material:
    """A metallic-roughness material, as glTF defines it. `color` and `texture` are its base colour."""

    color: Rgba = WHITE
    texture: Texture | None = None
    emissive: Vector = (0.0, 0.0, 0.0)
    roughness: float = 0.5
    unlit: bool = False
    alpha_mode: AlphaMode = "OPAQUE"
    alpha_cutoff: float = 0.5
    double_sided: bool = False
    metallic: float = 0.0
    metallic_roughness_map: Texture | None = None  # roughness in green, and metalness in blue
    normal_map: Texture | None = None
    normal_scale: float = 1.0
    occlusion_map: Texture | None = None
    occlusion_strength: float = 1.0
    emissive_map: Texture | None = None
    is_additive: bool = False  # it adds its light, and hides nothing
    is_black_clear: bool = False  # the real world shows through where its base colour is dark, as on the glasses
    is_shaded: bool = True  # otherwise it takes the same light from every side, as points with no normals do
    ior: float = 1.5  # the index of refraction, which sets how much a surface that is not metal reflects
    transmission: float = 0.0  # the share of the light that passes through, as through glass
    transmission_map: Texture | None = None  # in red
    transmittance: Vector = (1.0, 1.0, 1.0)  # what the volume behind the surface leaves of that light

    @cached_property
    def is_transparent(self) -> bool:
        return self.alpha_mode == "BLEND" or self.is_additive or self.transmission > 0


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles, lines or points with one material. It is compared by identity, so that it can be a cache's key."""

    positions: Floats
    normals: Floats
    indices: Ints  # a row for each triangle, line or point; a triangle is anticlockwise seen from the front
    uvs: Floats | None = None
    colors: Floats | None = None  # linear RGBA
    material: Material = field(default_factory=Material)
    tangents: Floats | None = None  # with the bitangent's sign
    map_uvs: dict[str, Floats] = field(default_factory=dict)  # for each map that does not use `uvs`
    rest: "Mesh | None" = None  # if it is skinned or morphed: its rest pose, whose GPU buffers it shares
    coarse: "Mesh | None" = None  # a lower level of detail, for when it is a few pixels across
    velocities: Floats | None = None  # of its vertices, if it is being deformed and its motion is blurred

    @cached_property
    def has_faces(self) -> bool:
        return bool(self.indices.shape[1] == 3)

    def transformed(self, matrix: Floats) -> "Mesh":
        """Returns the mesh with a 4 by 4 matrix applied. If that mirrors it, its faces still point outward."""
        linear = matrix[:3, :3]
        is_mirrored = np.linalg.det(linear) < 0
        tangents = self.tangents
        if tangents is not None:
            tangents = np.column_stack(
                [normalized(tangents[:, :3] @ linear.T), tangents[:, 3] * (-1 if is_mirrored else 1)]
            )
        return replace(
            self,
            positions=self.positions @ linear.T + matrix[:3, 3],
            normals=normalized(self.normals @ normal_matrices(linear).T),
            indices=self.indices[:, ::-1] if is_mirrored else self.indices,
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
        """A few hundred points that enclose the mesh more tightly than its bounding box does."""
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
    def shadow_indices(self) -> Ints:
        """Fewer triangles with much the same silhouette, for a soft shadow. They are made by vertex clustering."""
        if not self.has_faces or len(self.indices) < 10 * SHADOW_CELLS**2:
            return self.indices
        # Cells are sized by the triangles, not by the whole mesh, or a large scene would lose its small parts.
        a, b, c = self.positions[self.indices[:: len(self.indices) // 1000]].transpose(1, 0, 2)
        usual_edge = np.sqrt(np.median(np.linalg.norm(np.cross(b - a, c - a), axis=1)))
        size = np.maximum(self.box_corners[7] - self.box_corners[0], 1e-30)
        cell = np.clip(3 * usual_edge, size / 200, size / SHADOW_CELLS)
        cells = ((self.positions - self.box_corners[0]) / cell).astype(np.int64) @ (1, 1 << 8, 1 << 16)
        _, first, group = np.unique(cells, return_index=True, return_inverse=True)
        joined = first[group][self.indices]
        return np.asarray(joined[(joined != np.roll(joined, 1, axis=1)).all(axis=1)])


Model = tuple[Mesh, ...]


class Item(msgspec.Struct, frozen=True):  # there may be thousands in a frame, and a dataclass is far slower to make
    """One instance of a model to draw in a frame."""

    model: Model
    anchor_from_model: Floats  # 4 by 4
    tint: Rgba = WHITE
    unlit: bool = False
    shadow: bool = False  # whether it casts one
    model_from_meshes: Floats | None = None  # one matrix for each mesh, if they move apart
    is_worn: bool = False  # it is on the wearer's body, so their matte does not hide it
    velocity_from_meshes: Floats | None = None  # the change of `matrices()` in a second, if its motion is blurred
    uv_area: UvArea = WHOLE_TEXTURE  # the part of an atlas that it shows

    def matrices(self) -> Floats:
        """Returns `anchor_from_mesh` for each mesh."""
        if self.model_from_meshes is None:
            return self.anchor_from_model[None].repeat(len(self.model), axis=0)
        return self.anchor_from_model @ self.model_from_meshes


def normalized(vectors: Floats) -> Floats:
    """Scales vectors to a length of 1 along the last axis. A zero vector stays zero."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return np.asarray(vectors / np.maximum(lengths, 1e-30)[..., None])


def normal_matrices(linear: Floats) -> Floats:
    """Returns the inverse transposes, up to scale. It uses cofactors, which also exist for a singular matrix."""
    wrapped = linear[..., (1, 2, 0, 1), :][..., (1, 2, 0, 1)]
    cofactors = wrapped[..., :3, :3] * wrapped[..., 1:, 1:] - wrapped[..., :3, 1:] * wrapped[..., 1:, :3]
    size = np.maximum(np.abs(cofactors).max(axis=(-2, -1)), 1e-300)
    return np.asarray(cofactors / np.where(np.linalg.det(linear) < 0, -size, size)[..., None, None])


def matrix_of(pose: Pose, scale: float | Vector | Floats = (1, 1, 1)) -> Floats:
    """Returns the 4 by 4 matrix that scales, then rotates, then translates."""
    matrix = np.array(pose.rows(), dtype=np.float64)
    if not isinstance(scale, tuple) or scale != (1, 1, 1):
        matrix[:3, :3] *= scale
    return matrix


def linear_color(code: str, alpha: float = 1.0) -> Rgba:
    """Converts the sRGB colour `#rgb` or `#rrggbb` to linear light."""
    digits = code[1:] if len(code) == 7 else "".join(digit * 2 for digit in code[1:])
    red, green, blue = (
        level / 12.92 if level <= 0.04045 else ((level + 0.055) / 1.055) ** 2.4
        for level in (byte / 255 for byte in bytes.fromhex(digits))
    )
    return (red, green, blue, alpha)


def flat_shaded(positions: Floats, triangles: Ints) -> Mesh:
    """Returns a mesh with a normal for each face. Its vertex `i` is vertex `triangles.flat[i]` of the input."""
    corners = positions[triangles]
    normals = normalized(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    return Mesh(corners.reshape(-1, 3), np.repeat(normals, 3, axis=0), np.arange(triangles.size).reshape(-1, 3))


def merged(meshes: list[Mesh], material: Material) -> Mesh:
    """Joins meshes into one, which takes one draw call. It keeps only the attributes that all of them have."""

    def joined(name: str) -> Floats | None:
        arrays = [getattr(mesh, name) for mesh in meshes]
        return None if any(array is None for array in arrays) else np.concatenate(arrays)

    starts = np.cumsum([0, *(len(mesh.positions) for mesh in meshes[:-1])])
    return Mesh(
        np.concatenate([mesh.positions for mesh in meshes]),
        np.concatenate([mesh.normals for mesh in meshes]),
        np.concatenate([mesh.indices + start for mesh, start in zip(meshes, starts, strict=True)]),
        joined("uvs"),
        joined("colors"),
        material,
        joined("tangents"),
        {name: np.concatenate([mesh.map_uvs[name] for mesh in meshes]) for name in meshes[0].map_uvs},
    )
