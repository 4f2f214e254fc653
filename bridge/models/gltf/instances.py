"""Reads `EXT_mesh_gpu_instancing`, and makes one mesh of all the instances, which takes one draw call."""

from dataclasses import dataclass, replace

import numpy as np

from nreal_observer.bridge.models.gltf.document import Document, Json
from nreal_observer.bridge.models.gltf.geometry import Geometry, rgba_of
from nreal_observer.bridge.models.gltf.nodes import DEFAULT_TRS
from nreal_observer.bridge.models.model import normal_matrices, normalized
from nreal_observer.bridge.models.rig import local_matrices
from nreal_observer.calibration.base.arrays import Floats

INSTANCING = "EXT_mesh_gpu_instancing"


@dataclass(frozen=True)
class Instances:
    """Where a node draws its mesh."""

    node_from_instances: Floats  # a 4 by 4 matrix for each
    colors: Floats | None  # from `_COLOR_0`, which gltfpack and three.js write


def instance_count(document: Document, node: Json) -> int:
    """Returns how often a node draws its mesh, as the file declares it."""
    counts = {int(document.entry("accessors", index)["count"]) for index in _attributes(node).values()}
    if len(counts) > 1 or min(counts, default=0) < 0:
        raise ValueError("a node's instance attributes differ in length")
    return counts.pop() if counts else 1


def read_instances(document: Document, node: Json) -> Instances | None:
    """Returns a node's instances, or None if it has only the usual one."""
    if not (attributes := _attributes(node)):
        return None
    count = instance_count(document, node)
    document.count_numbers(16 * count)
    translations, rotations, scales = (
        document.accessor(attributes[name.upper()]).reshape(count, len(default))
        if name.upper() in attributes
        else np.tile(np.array(default, np.float64), (count, 1))
        for name, default in DEFAULT_TRS.items()
    )
    colors = rgba_of(document.accessor(attributes["_COLOR_0"])) if "_COLOR_0" in attributes else None
    return Instances(local_matrices(translations, rotations, scales), colors)


def instanced(document: Document, geometry: Geometry, instances: Instances) -> Geometry:
    """Returns the geometry with a copy of each vertex for each instance."""
    mesh, matrices = geometry.mesh, instances.node_from_instances
    count, vertices, linear = len(matrices), len(mesh.positions), matrices[:, :3, :3]
    document.count_numbers(count * sum(targets.size for targets in geometry.targets.values()))
    signs = np.where(np.linalg.det(linear) < 0, -1, 1)
    turns = {"positions": linear, "normals": normal_matrices(linear), "tangents": linear}

    def turned(name: str, vectors: Floats) -> Floats:
        copies = vectors[..., None, :, :] @ turns[name].mT
        return np.asarray(copies.reshape(*vectors.shape[:-2], -1, 3))

    def repeated(values: Floats | None) -> Floats | None:
        return None if values is None else np.tile(values, (count, 1))

    tangents, colors = mesh.tangents, repeated(mesh.colors)
    if tangents is not None:
        bitangent_signs = np.outer(signs, tangents[:, 3]).ravel()
        tangents = np.column_stack([normalized(turned("tangents", tangents[:, :3])), bitangent_signs])
    if instances.colors is not None:
        colors = instances.colors.repeat(vertices, axis=0) * (1 if colors is None else colors)
    indices = np.where(signs[:, None, None] < 0, mesh.indices[:, ::-1], mesh.indices)
    copies = replace(
        mesh,
        positions=turned("positions", mesh.positions) + matrices[:, :3, 3].repeat(vertices, axis=0),
        normals=turned("normals", mesh.normals),
        indices=(indices + vertices * np.arange(count)[:, None, None]).reshape(-1, mesh.indices.shape[1]),
        uvs=repeated(mesh.uvs),
        colors=colors,
        tangents=tangents,
        map_uvs={name: np.tile(uvs, (count, 1)) for name, uvs in mesh.map_uvs.items()},
    )
    targets = {name: turned(name, values) for name, values in geometry.targets.items()}
    return Geometry(copies, targets, repeated(geometry.joints), repeated(geometry.weights), geometry.is_flat_shaded)


def _attributes(node: Json) -> Json:
    return dict(node.get("extensions", {}).get(INSTANCING, {}).get("attributes", {}))
