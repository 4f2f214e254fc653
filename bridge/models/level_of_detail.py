"""Levels of detail: simpler versions of meshes that have more triangles than their size on screen can show."""

import math
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from nreal_observer.bridge.models.model import Mesh, Model

COARSE_SIDE = 44  # pixels; up to this size, a mesh's own `coarse` version is drawn
MIN_CELLS, MAX_CELLS = 16, 256
TRIANGLES_PER_CELL = 8  # for each cell of one side of the grid; with fewer, there is little to gain

_cache: WeakKeyDictionary[Mesh, dict[int, Mesh]] = WeakKeyDictionary()


def simplified(mesh: Mesh, side_px: float, error_px: float) -> Mesh:
    """Returns a version of a mesh that is `side_px` across on screen, which may lose `error_px` of detail.

    Points, lines, and skinned or morphed meshes are not simplified.
    """
    if mesh.coarse and side_px <= COARSE_SIDE * max(error_px / 4, 1):
        return mesh.coarse
    if not error_px or len(mesh.indices) < TRIANGLES_PER_CELL * MIN_CELLS**2 or mesh.rest or not mesh.has_faces:
        return mesh
    cells = max(1 << math.ceil(math.log2(max(side_px / error_px, 1))), MIN_CELLS)
    if cells > MAX_CELLS or len(mesh.indices) < TRIANGLES_PER_CELL * cells**2:
        return mesh
    levels = _cache.setdefault(mesh, {})
    if cells not in levels:
        levels[cells] = _clustered(mesh, cells)
    return levels[cells]


def precompute(model: Model) -> None:
    """Fills the caches that drawing a model uses, which for a dense one takes as long as many frames."""
    for mesh in model:
        _ = mesh.hull, mesh.rest or mesh.shadow_indices
        for doublings in range((MAX_CELLS // MIN_CELLS).bit_length()):
            simplified(mesh, MIN_CELLS << doublings, error_px=1)


def _clustered(mesh: Mesh, cells: int) -> Mesh:
    """Simplifies a mesh by vertex clustering. At a UV seam or a crease, the vertices keep their own attributes."""
    low, high = mesh.box_corners[[0, 7]]
    # The grid is offset, because a seam in the mesh's middle would otherwise lie between two cells, and crack open.
    grid_points = ((mesh.positions - low) * (cells / max((high - low).max(), 1e-30)) + 0.37).astype(np.int64)
    _, cell = np.unique(grid_points @ (1, 1 << 9, 1 << 18), return_inverse=True)
    centres = np.column_stack([np.bincount(cell, axis) for axis in mesh.positions.T]) / np.bincount(cell)[:, None]
    attributes = np.rint(mesh.normals).clip(-1, 1).astype(np.int64) @ (1, 3, 9) + 13
    if mesh.uvs is not None:
        attributes += 27 * (np.floor(mesh.uvs * 16) % 64).astype(np.int64) @ (1, 64)
    _, first, new_index = np.unique(cell << 17 | attributes, return_index=True, return_inverse=True)
    corners = cell[mesh.indices]
    kept = mesh.indices[(corners != np.roll(corners, 1, axis=1)).all(axis=1)]
    if not len(kept):
        return replace(mesh)  # a copy, as the mesh itself would keep its own weak cache entry alive
    arrays = {name: getattr(mesh, name) for name in ("normals", "uvs", "colors", "tangents")}
    return replace(
        mesh,
        positions=centres[cell[first]],
        indices=new_index[kept],
        map_uvs={name: uvs[first] for name, uvs in mesh.map_uvs.items()},
        **{name: values[first] for name, values in arrays.items() if values is not None},
    )
