"""The list of meshes that one picture draws."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from nreal_observer.bridge.graphics.view import PinholeView
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.models.model import Item, normal_matrices
from nreal_observer.calibration.base.arrays import Floats

MAX_COORDINATE = 1e12  # metres; beyond it, OpenGL's floats overflow
MIN_PIXELS_FOR_HULL = 100 * 100  # in a smaller area, a tighter fit saves less than it costs


class DrawList:
    """The visible meshes of some items, with their matrices, bounding boxes and uniforms.

    All of these are computed together in NumPy, so that each mesh costs little Python.
    """

    def __init__(self, items: Sequence[Item]) -> None:
        items = [item for item in items if item.model and item.tint[3] > 0]
        pairs = [(item, mesh) for item in items for mesh in item.model]
        with np.errstate(all="ignore"):  # an app or an animation may give any scale
            matrices = np.concatenate([np.empty((0, 4, 4)), *(item.matrices() for item in items)])
            boxes = np.array([mesh.box_corners for _, mesh in pairs]).reshape(-1, 8, 3)
            corners = boxes @ matrices[:, :3, :3].transpose(0, 2, 1) + matrices[:, None, :3, 3]
        sizes = np.abs(matrices[:, :3, :3]).max(axis=(1, 2))
        is_in_range = (np.abs(corners) < MAX_COORDINATE).all(axis=(1, 2))
        kept = np.flatnonzero(is_in_range & (sizes > 0) & (sizes < MAX_COORDINATE))
        self._all_items, self._kept = items, kept
        self.items = [pairs[index][0] for index in kept]
        self.meshes = [pairs[index][1] for index in kept]
        self.matrices, self.corners = matrices[kept], corners[kept]  # in the anchor frame
        self.is_mirrored: list[bool] = (np.linalg.det(self.matrices[:, :3, :3]) < 0).tolist()

        # The uniforms `anchor_from_model` and `instance` of each mesh, in column-major order.
        self.uniforms = np.zeros((len(kept), 2, 4, 4), np.float32)
        self.uniforms[:, 0] = self.matrices.transpose(0, 2, 1)
        self.uniforms[:, 1, :3, :3] = normal_matrices(self.matrices[:, :3, :3]).transpose(0, 2, 1)
        self.uniforms[:, 1, 3] = np.reshape([item.tint for item in self.items], (-1, 4))

    def __len__(self) -> int:
        return len(self.meshes)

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

    def areas(self, view: PinholeView, reaches_px: Floats | None = None) -> list[Rectangle | None]:
        """Returns the rectangle that each mesh covers in the ideal image, or None for one that is out of view.

        `reaches_px` says how far from its place each may show because it moves.
        """
        areas = [
            view.hull_area(area, matrix, mesh.hull) if area and math.prod(area.size) > MIN_PIXELS_FOR_HULL else area
            for area, matrix, mesh in zip(view.screen_areas(self.corners), self.matrices, self.meshes, strict=True)
        ]
        margins = np.array([0 if mesh.has_faces else view.point_px / 2 for mesh in self.meshes])
        margins = np.ceil(margins if reaches_px is None else margins + reaches_px).astype(int)
        return [
            area.grown(margin).within(view.warp.field) if area and margin else area
            for area, margin in zip(areas, margins.tolist(), strict=True)
        ]
