"""The list of meshes that one picture draws."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from nreal_observer.bridge.graphics.view import PinholeView, box_bounds
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.models.model import Item, normal_matrices
from nreal_observer.calibration.base.arrays import Flags, Floats, Ints

MAX_COORDINATE = 1e12  # metres; beyond it, OpenGL's floats overflow
MIN_PIXELS_FOR_HULL = 100 * 100  # in a smaller area, a tighter fit saves less than it costs


class DrawList:
    """The visible meshes of some items, with their matrices, bounding boxes and uniforms.

    All of these are computed together in NumPy, so that each mesh costs little Python.
    """

    def __init__(self, items: Sequence[Item]) -> None:
        meshes = [mesh for item in items for mesh in item.model]
        item_numbers = np.repeat(np.arange(len(items)), np.array([len(item.model) for item in items], int))
        tints = _stacked([item.tint for item in items], 4)[item_numbers]
        with np.errstate(all="ignore"):  # an app or an animation may give any scale
            matrices = _stacked([item.anchor_from_model for item in items], 4, 4)[item_numbers]
            for number, item in enumerate(items):
                if item.model_from_meshes is not None:
                    first = np.searchsorted(item_numbers, number)
                    matrices[first : first + len(item.model)] = item.matrices()
            numbers = {mesh: number for number, mesh in enumerate(dict.fromkeys(meshes))}
            boxes = _stacked([mesh.box_corners for mesh in numbers], 8, 3)[list(map(numbers.__getitem__, meshes))]
            corners = boxes @ np.ascontiguousarray(matrices[:, :3, :3].mT) + matrices[:, None, :3, 3]
        lows, highs = box_bounds(corners)
        sizes = np.abs(matrices[:, :3, :3]).reshape(-1, 9).max(axis=1)
        is_in_range = (np.maximum(-lows, highs) < MAX_COORDINATE).all(axis=1)
        kept = np.flatnonzero(is_in_range & (sizes > 0) & (sizes < MAX_COORDINATE) & (tints[:, 3] > 0))
        self._all_items, self._kept = items, kept
        self.item_numbers: Ints = item_numbers[kept]  # for each mesh, the place of its item in `items`
        self.items = [items[number] for number in self.item_numbers.tolist()]
        self.meshes = [meshes[index] for index in kept.tolist()]
        self.tints: Floats = tints[kept]
        self.matrices, self.corners = matrices[kept], corners[kept]  # in the anchor frame
        self.lows, self.highs = lows[kept], highs[kept]  # the least and the greatest of each mesh's corners

    def __len__(self) -> int:
        return len(self.meshes)

    @cached_property
    def is_mirrored(self) -> list[bool]:
        is_mirrored: Flags = np.linalg.det(self.matrices[:, :3, :3]) < 0
        return list(is_mirrored.tolist())

    @cached_property
    def uniforms(self) -> Floats:
        """Each mesh's entry in the shaders' `Instances`, in column-major order."""
        uniforms = np.zeros((len(self), 13, 4), np.float32)
        uniforms[:, :4] = self.matrices.mT
        uniforms[:, 4:7, :3] = normal_matrices(self.matrices[:, :3, :3]).mT
        uniforms[:, 7] = self.tints
        uniforms[:, 12] = _stacked([item.uv_area for item in self._all_items], 4)[self.item_numbers]
        if any(item.velocity_from_meshes is not None for item in self._all_items):
            uniforms[:, 8:12] = self.velocity_from_meshes.mT
        return np.asarray(uniforms)

    @cached_property
    def velocity_from_meshes(self) -> Floats:
        """For each mesh, the 4 by 4 matrix that gives the velocity of its points in the anchor frame."""
        rates = (
            np.zeros((len(item.model), 4, 4)) if item.velocity_from_meshes is None else item.velocity_from_meshes
            for item in self._all_items
        )
        return np.asarray(np.concatenate([np.empty((0, 4, 4)), *rates])[self._kept])

    @property
    def corner_velocities(self) -> Floats:
        boxes, rates = np.reshape([mesh.box_corners for mesh in self.meshes], (-1, 8, 3)), self.velocity_from_meshes
        return np.asarray(boxes @ rates[:, :3, :3].mT + rates[:, None, :3, 3])

    @property
    def deformation_speeds(self) -> Floats:
        """For each mesh, the greatest speed that skinning or morphing gives to a vertex, in the anchor frame."""
        own = [0 if mesh.velocities is None else np.linalg.norm(mesh.velocities, axis=1).max() for mesh in self.meshes]
        return np.asarray(own * np.linalg.norm(self.matrices[:, :3, :3], axis=1).max(axis=1))

    def areas(self, view: PinholeView, reaches_px: Floats | None = None) -> Ints:
        """Returns the area that each mesh covers in the ideal image, as `PinholeView.screen_areas` does.

        `reaches_px` says how far from its place each may show because it moves.
        """
        areas = view.screen_areas(self.corners)
        sizes = (areas[:, 2:] - areas[:, :2]).clip(0).prod(axis=1)
        for at in np.flatnonzero(sizes > MIN_PIXELS_FOR_HULL):
            areas[at] = view.hull_area(Rectangle(*areas[at]), self.matrices[at], self.meshes[at].hull) or 0
        margins = np.array([0 if mesh.has_faces else 0.5 for mesh in self.meshes]) * view.point_px
        margins = np.ceil(margins if reaches_px is None else margins + reaches_px).astype(int)
        is_in_view = (areas[:, :2] < areas[:, 2:]).all(axis=1)
        return view.clipped(areas + np.outer(margins * is_in_view, (-1, -1, 1, 1)))


def _stacked(rows: Sequence[Floats] | Sequence[tuple[float, ...]], *shape: int) -> Floats:
    """Does what `np.array` would, in a fraction of its time."""
    if rows and isinstance(rows[0], np.ndarray):
        return np.concatenate(rows, dtype=np.float64).reshape(-1, *shape)
    return np.fromiter(chain.from_iterable(rows), np.float64).reshape(-1, *shape)
