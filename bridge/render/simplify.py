"""Stand-ins of fewer triangles, for meshes that have more than their size in the picture can show."""

import math
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from nreal_observer.bridge.render.model import Mesh

COARSE_SIDE = 44  # pixels, up to which a mesh's own coarse form is drawn
MIN_CELLS, MAX_CELLS = 16, 256
TRIANGLES_PER_CELL = 8  # of a grid's face; with fewer there is little to gain

_made: WeakKeyDictionary[Mesh, dict[int, Mesh]] = WeakKeyDictionary()


def stand_in(mesh: Mesh, side_px: float, detail_px: float) -> Mesh:
    """It may lose detail of up to `detail_px`. A mesh that bends is kept whole."""
    if mesh.coarse and side_px <= COARSE_SIDE * max(detail_px / 4, 1):
        return mesh.coarse
    if not detail_px or mesh.rest:
        return mesh
    cells = max(1 << math.ceil(math.log2(max(side_px / detail_px, 1))), MIN_CELLS)
    if cells > MAX_CELLS or len(mesh.triangles) < TRIANGLES_PER_CELL * cells**2:
        return mesh
    made = _made.setdefault(mesh, {})
    if cells not in made:
        made[cells] = _clustered(mesh, cells)
    return made[cells]


def _clustered(mesh: Mesh, cells: int) -> Mesh:
    """The vertices in each cell of a grid move to one place. Across a seam or a crease they keep their own looks."""
    low, high = mesh.box_corners[[0, 7]]
    # The grid is set off, or a seam in the middle would lie between two cells, and open.
    places = ((mesh.positions - low) * (cells / max((high - low).max(), 1e-30)) + 0.37).astype(np.int64)
    _, cell = np.unique(places @ (1, 1 << 9, 1 << 18), return_inverse=True)
    centres = np.column_stack([np.bincount(cell, axis) for axis in mesh.positions.T]) / np.bincount(cell)[:, None]
    looks = np.rint(mesh.normals).clip(-1, 1).astype(np.int64) @ (1, 3, 9) + 13
    if mesh.uvs is not None:
        looks += 27 * (np.floor(mesh.uvs * 16) % 64).astype(np.int64) @ (1, 64)
    _, first, alike = np.unique(cell << 17 | looks, return_index=True, return_inverse=True)
    corners = cell[mesh.triangles]
    kept = mesh.triangles[(corners != np.roll(corners, 1, axis=1)).all(axis=1)]
    if not len(kept):
        return replace(mesh)  # a copy, as the mesh itself would keep its own entry alive
    arrays = {name: getattr(mesh, name) for name in ("normals", "uvs", "colors", "tangents")}
    return replace(
        mesh,
        positions=centres[cell[first]],
        triangles=alike[kept],
        own_uvs={name: uvs[first] for name, uvs in mesh.own_uvs.items()},
        **{name: values[first] for name, values in arrays.items() if values is not None},
    )
