"""Finds how fast each item moves, for its motion blur, by comparing it with itself a moment later."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from nreal_observer.bridge.models.model import Item, Mesh
from nreal_observer.bridge.world.predictor import Placement

MAX_SPEED = 20.0  # metres a second; a faster change is a jump, which leaves no streak


class Later(NamedTuple):
    """The objects a moment after a frame's time."""

    placements: Mapping[int, Placement]  # by id
    seconds: float


def with_velocities(items: Sequence[Item], later: Sequence[Item], seconds: float) -> list[Item]:
    """Returns one object's items with their velocities. `later` are its items after that many seconds."""
    if len(items) != len(later):
        return list(items)
    with np.errstate(all="ignore"):  # an app may give any scale
        return [_with_velocity(item, other, seconds) for item, other in zip(items, later, strict=True)]


def _with_velocity(item: Item, later: Item, seconds: float) -> Item:
    if not item.model or [mesh.rest or mesh for mesh in item.model] != [mesh.rest or mesh for mesh in later.model]:
        return item
    matrices = item.matrices()
    rates = (later.matrices() - matrices) / seconds
    corners = np.array([mesh.box_corners for mesh in item.model])
    if not np.abs(corners @ rates[:, :3, :3].mT + rates[:, None, :3, 3]).max() < MAX_SPEED:
        return item
    scales = np.linalg.norm(matrices[:, :3, :3], axis=1).max(axis=1)
    meshes = tuple(_deforming(*pair, seconds) for pair in zip(item.model, later.model, scales, strict=True))
    return structs.replace(item, model=meshes, velocity_from_meshes=rates)


def _deforming(mesh: Mesh, later: Mesh, scale: float, seconds: float) -> Mesh:
    if mesh is later:
        return mesh
    velocities = (later.positions - mesh.positions) / seconds
    return replace(mesh, velocities=velocities) if np.abs(velocities).max() * scale < MAX_SPEED else mesh
