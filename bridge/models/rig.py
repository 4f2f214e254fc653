"""Animated models: their node hierarchy, skinning and morph targets.

Vertices are deformed on the CPU and not in a shader. With software OpenGL that is no slower, the shadow pass does not
pay for it again, and the rectangle to draw is known exactly.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from nreal_observer.bridge.models.clips import Clip, LocalPose, PlayingClip, blend_clips
from nreal_observer.bridge.models.model import Mesh, Model, flat_shaded, merged, normalized
from nreal_observer.calibration.base.arrays import Floats, Ints


@dataclass(frozen=True)
class Skeleton:
    """A model's node hierarchy and its rest pose."""

    parents: Ints
    levels: list[Ints]  # the nodes at each depth below the roots
    rest: LocalPose
    fixed_matrices: dict[int, Floats]  # of the nodes that are given as a matrix, which glTF cannot animate

    def matrices(self, local_pose: LocalPose) -> Floats:
        """Returns `model_from_node` for each node."""
        matrices = local_matrices(local_pose["translation"], local_pose["rotation"], local_pose["scale"])
        for node, matrix in self.fixed_matrices.items():
            matrices[node] = matrix
        for nodes in self.levels:
            matrices[nodes] = matrices[self.parents[nodes]] @ matrices[nodes]
        return matrices


@dataclass(frozen=True)
class Skin:
    """The joints of a skinned mesh, and each vertex's weights for them."""

    nodes: Ints
    inverse_bind_matrices: Floats
    joints: Ints  # a few indices into `nodes` for each vertex
    weights: Floats

    def joint_matrices(self, matrices: Floats) -> Floats:
        return np.asarray(matrices[self.nodes] @ self.inverse_bind_matrices)


@dataclass(frozen=True)
class Part:
    """One glTF primitive on one node."""

    mesh: Mesh
    node: int
    skin: Skin | None = None
    # What each morph target adds, by the name of the mesh's field.
    targets: dict[str, Floats] = field(default_factory=dict)
    is_flat_shaded: bool = False

    def deformed(self, local_pose: LocalPose, matrices: Floats) -> Mesh:
        """Returns the mesh with its morph targets and then linear blend skinning applied."""
        mesh = self.mesh
        if not (self.skin or self.targets):
            return mesh
        arrays = {"positions": mesh.positions, "normals": mesh.normals}
        if mesh.tangents is not None:
            arrays["tangents"] = mesh.tangents[:, :3]
        for name in self.targets.keys() & arrays.keys():
            weights = local_pose[self.node][0]
            used = np.flatnonzero(weights)
            arrays[name] = arrays[name] + np.einsum("t,tvi->vi", weights[used], self.targets[name][used])
        if skin := self.skin:
            joint_matrices = skin.joint_matrices(matrices)[:, :3].reshape(-1, 12).take(skin.joints, axis=0)
            skin_matrices = np.einsum("vj,vjm->vm", skin.weights, joint_matrices).reshape(-1, 3, 4)
            arrays = {name: np.einsum("vij,vj->vi", skin_matrices[..., :3], values) for name, values in arrays.items()}
            arrays["positions"] += skin_matrices[..., 3]
        normals = flat_shaded(arrays["positions"], mesh.indices).normals if self.is_flat_shaded else arrays["normals"]
        tangents = None if mesh.tangents is None else np.column_stack([arrays["tangents"], mesh.tangents[:, 3]])
        return replace(mesh, positions=arrays["positions"], normals=normals, tangents=tangents, rest=mesh)


class Rig:
    """A model and its clips. This base class is for a model that cannot move."""

    def __init__(self, static_meshes: Model) -> None:
        self.static_meshes = static_meshes
        self.clips: tuple[Clip, ...] = ()

    def posed(self, playing: tuple[PlayingClip, ...] = ()) -> tuple[Model, Floats | None]:
        """Returns the meshes as the clips pose them, and `model_from_mesh` for each, or None if no part can move."""
        return self.static_meshes, None


class NodeRig(Rig):
    """A model with nodes. The parts that no clip moves are baked and merged by material, to save draw calls."""

    def __init__(self, skeleton: Skeleton, parts: list[Part], clips: tuple[Clip, ...]) -> None:
        targets = {target for clip in clips for target in clip.targets}
        is_animated = np.zeros(len(skeleton.parents), bool)
        is_animated[[row for target, row in targets if isinstance(target, str)]] = True
        for nodes in skeleton.levels:
            is_animated[nodes] |= is_animated[skeleton.parents[nodes]]
        self._skeleton = skeleton
        self._animated_parts: list[Part] = []
        self._last: tuple[tuple[PlayingClip, ...], Model, Floats] | None = None
        matrices = skeleton.matrices(skeleton.rest)
        batches: dict[object, list[Mesh]] = defaultdict(list)
        for part in parts:
            if is_animated[part.skin.nodes if part.skin else part.node].any() or (part.node, 0) in targets:
                self._animated_parts.append(part)
            else:
                mesh = part.deformed(skeleton.rest, matrices).transformed(_model_from_mesh(part, matrices))
                absent = (mesh.uvs is None, mesh.colors is None, mesh.tangents is None)
                layout = (mesh.indices.shape[1], *absent, *mesh.map_uvs)
                # Transparent parts stay separate, so that they can be sorted by depth.
                batches[mesh if mesh.material.is_transparent else (mesh.material, layout)].append(mesh)
        super().__init__(tuple(merged(meshes, meshes[0].material) for meshes in batches.values()))
        self.clips = clips

    def posed(self, playing: tuple[PlayingClip, ...] = ()) -> tuple[Model, Floats | None]:
        if not self._animated_parts:
            return self.static_meshes, None
        if self._last is None or self._last[0] != playing:
            with np.errstate(all="ignore"):  # what overflows is not drawn
                local_pose = blend_clips(self._skeleton.rest, playing)
                matrices = self._skeleton.matrices(local_pose)
                meshes = tuple(part.deformed(local_pose, matrices) for part in self._animated_parts)
            model_from_meshes = [np.eye(4)] * len(self.static_meshes) + [
                _model_from_mesh(part, matrices) for part in self._animated_parts
            ]
            self._last = (playing, self.static_meshes + meshes, np.array(model_from_meshes))
        return self._last[1:]


def local_matrices(translations: Floats, quaternions: Floats, scales: Floats) -> Floats:
    """Returns for each row the 4 by 4 matrix that scales, then rotates, then translates."""
    x, y, z, w = normalized(quaternions).T
    rotations = [
        [0.5 - y * y - z * z, x * y - z * w, x * z + y * w],
        [x * y + z * w, 0.5 - x * x - z * z, y * z - x * w],
        [x * z - y * w, y * z + x * w, 0.5 - x * x - y * y],
    ]
    matrices = np.zeros((len(translations), 4, 4))
    matrices[:, :3, :3] = 2 * np.array(rotations).transpose(2, 0, 1) * scales[:, None]
    matrices[:, :3, 3], matrices[:, 3, 3] = translations, 1
    return matrices


def _model_from_mesh(part: Part, matrices: Floats) -> Floats:
    """Returns the matrix of the part's node, or the identity for a skinned part, which its joints place."""
    return np.eye(4) if part.skin else np.asarray(matrices[part.node])
