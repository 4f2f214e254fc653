"""A model that can move: its nodes, skins and morph targets.

Vertices are moved here and not in a shader. In software that is no slower, a shadow does not pay for it again, and
the rectangle to draw is known exactly.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.render.clips import Clip, Playing, Posture, posture_of
from nreal_observer.bridge.render.model import Mesh, Model, faceted, merged, unit
from nreal_observer.calibration.lens import Floats

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Skeleton:
    parents: Indices
    generations: list[Indices]  # the nodes at each depth below the roots
    rest: Posture
    fixed: dict[int, Floats]  # the nodes that have a matrix, and so never move

    def matrices(self, posture: Posture) -> Floats:
        """`model_from_node` for each node."""
        x, y, z, w = unit(posture["rotation"]).T
        turns = [
            [0.5 - y * y - z * z, x * y - z * w, x * z + y * w],
            [x * y + z * w, 0.5 - x * x - z * z, y * z - x * w],
            [x * z - y * w, y * z + x * w, 0.5 - x * x - y * y],
        ]
        matrices = np.zeros((len(self.parents), 4, 4))
        matrices[:, :3, :3] = 2 * np.array(turns).transpose(2, 0, 1) * posture["scale"][:, None]
        matrices[:, :3, 3], matrices[:, 3, 3] = posture["translation"], 1
        for node, matrix in self.fixed.items():
            matrices[node] = matrix
        for nodes in self.generations:
            matrices[nodes] = matrices[self.parents[nodes]] @ matrices[nodes]
        return matrices


@dataclass(frozen=True)
class Skin:
    nodes: Indices
    node_from_mesh: Floats
    joints: Indices  # a few for each vertex
    weights: Floats

    def bones(self, matrices: Floats) -> Floats:
        return np.asarray(matrices[self.nodes] @ self.node_from_mesh)


@dataclass(frozen=True)
class Part:
    mesh: Mesh
    node: int
    skin: Skin | None = None
    targets: dict[str, Floats] = field(default_factory=dict)  # by the mesh's field: what each morph target adds
    is_faceted: bool = False

    def deformed(self, posture: Posture, matrices: Floats) -> Mesh:
        mesh = self.mesh
        if not (self.skin or self.targets):
            return mesh
        arrays = {"positions": mesh.positions, "normals": mesh.normals}
        if mesh.tangents is not None:
            arrays["tangents"] = mesh.tangents[:, :3]
        for name in self.targets.keys() & arrays.keys():
            weights = posture[self.node][0]
            used = np.flatnonzero(weights)
            arrays[name] = arrays[name] + np.einsum("t,tvi->vi", weights[used], self.targets[name][used])
        if skin := self.skin:
            bones = skin.bones(matrices)[:, :3].reshape(-1, 12).take(skin.joints, axis=0)
            each = np.einsum("vj,vjm->vm", skin.weights, bones).reshape(-1, 3, 4)
            arrays = {name: np.einsum("vij,vj->vi", each[..., :3], values) for name, values in arrays.items()}
            arrays["positions"] += each[..., 3]
        normals = faceted(arrays["positions"], mesh.triangles).normals if self.is_faceted else arrays["normals"]
        tangents = None if mesh.tangents is None else np.column_stack([arrays["tangents"], mesh.tangents[:, 3]])
        return replace(mesh, positions=arrays["positions"], normals=normals, tangents=tangents, rest=mesh)


class Rig:
    def __init__(self, still: Model) -> None:
        self.still = still
        self.clips: tuple[Clip, ...] = ()

    def posed(self, playing: tuple[Playing, ...] = ()) -> tuple[Model, Floats | None]:
        """The meshes, and `model_from_mesh` for each if they need one."""
        return self.still, None

    def at_rest(self) -> Model:
        meshes, matrices = self.posed()
        return meshes if matrices is None else tuple(map(_baked, meshes, matrices))


class NodeRig(Rig):
    """What no clip moves is put in its place once, and joined by material, to be drawn in few calls."""

    def __init__(self, skeleton: Skeleton, parts: list[Part], clips: tuple[Clip, ...]) -> None:
        targets = {target for clip in clips for target in clip.targets}
        moves = np.zeros(len(skeleton.parents), bool)
        moves[[row for target, row in targets if isinstance(target, str)]] = True
        for nodes in skeleton.generations:
            moves[nodes] |= moves[skeleton.parents[nodes]]
        self._skeleton = skeleton
        self._moving: list[Part] = []
        self._last: tuple[tuple[Playing, ...], Model, Floats] | None = None
        matrices = skeleton.matrices(skeleton.rest)
        alike: dict[object, list[Mesh]] = defaultdict(list)
        for part in parts:
            if moves[part.skin.nodes if part.skin else part.node].any() or (part.node, 0) in targets:
                self._moving.append(part)
            else:
                mesh = _baked(part.deformed(skeleton.rest, matrices), _placing(part, matrices))
                has = (mesh.uvs is None, mesh.colors is None, mesh.tangents is None, *mesh.own_uvs)
                # See-through parts stay apart, to be sorted.
                alike[mesh if mesh.material.alpha_mode == "BLEND" else (mesh.material, has)].append(mesh)
        super().__init__(tuple(merged(meshes, meshes[0].material) for meshes in alike.values()))
        self.clips = clips

    def posed(self, playing: tuple[Playing, ...] = ()) -> tuple[Model, Floats | None]:
        if not self._moving:
            return self.still, None
        if self._last is None or self._last[0] != playing:
            with np.errstate(all="ignore"):  # what overflows is not drawn
                posture = posture_of(self._skeleton.rest, playing)
                matrices = self._skeleton.matrices(posture)
                meshes = tuple(part.deformed(posture, matrices) for part in self._moving)
            placings = [np.eye(4)] * len(self.still) + [_placing(part, matrices) for part in self._moving]
            self._last = (playing, self.still + meshes, np.array(placings))
        return self._last[1:]


def _placing(part: Part, matrices: Floats) -> Floats:
    """A skinned mesh is placed by its skeleton, not by its own node."""
    return np.eye(4) if part.skin else np.asarray(matrices[part.node])


def _baked(mesh: Mesh, matrix: Floats) -> Mesh:
    return replace(mesh.transformed(matrix), rest=None)
