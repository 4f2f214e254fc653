"""The meshes of one picture, with their matrices worked out together, so that each costs little Python."""

from collections.abc import Sequence

import numpy as np

from nreal_observer.bridge.render.layer import Rectangle
from nreal_observer.bridge.render.model import Item, normal_matrices
from nreal_observer.bridge.render.view import View, pixels_in

MAX_REACH = 1e12  # metres; beyond it, OpenGL's floats overflow
WORTH_TIGHTENING = 100 * 100  # pixels


class Batch:
    def __init__(self, items: Sequence[Item]) -> None:
        items = [item for item in items if item.model and item.tint[3] > 0]
        pairs = [(item, mesh) for item in items for mesh in item.model]
        with np.errstate(all="ignore"):  # an app or an animation may give any scale
            matrices = np.concatenate([np.empty((0, 4, 4)), *(item.matrices() for item in items)])
            boxes = np.array([mesh.box_corners for _, mesh in pairs]).reshape(-1, 8, 3)
            corners = boxes @ matrices[:, :3, :3].transpose(0, 2, 1) + matrices[:, None, :3, 3]
        sizes = np.abs(matrices[:, :3, :3]).max(axis=(1, 2))
        kept = np.flatnonzero((np.abs(corners) < MAX_REACH).all(axis=(1, 2)) & (sizes > 0) & (sizes < MAX_REACH))
        self.items = [pairs[index][0] for index in kept]
        self.meshes = [pairs[index][1] for index in kept]
        self.matrices, self.corners = matrices[kept], corners[kept]  # in the anchor frame
        self.is_mirrored: list[bool] = (np.linalg.det(self.matrices[:, :3, :3]) < 0).tolist()

        # The shaders' `anchor_from_model` and `instance`, a column at a time.
        self.uniforms = np.zeros((len(kept), 2, 4, 4), np.float32)
        self.uniforms[:, 0] = self.matrices.transpose(0, 2, 1)
        self.uniforms[:, 1, :3, :3] = normal_matrices(self.matrices[:, :3, :3]).transpose(0, 2, 1)
        self.uniforms[:, 1, 3] = np.reshape([item.tint for item in self.items], (-1, 4))

    def __len__(self) -> int:
        return len(self.meshes)

    def areas(self, view: View) -> list[Rectangle | None]:
        return [
            view.tightened(area, matrix, mesh.hull) if area and pixels_in(area) > WORTH_TIGHTENING else area
            for area, matrix, mesh in zip(view.areas_of(self.corners), self.matrices, self.meshes, strict=True)
        ]
