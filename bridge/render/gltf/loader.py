"""Reads a glTF file's scene as a rig."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from nreal_observer.bridge.render.clips import Clip
from nreal_observer.bridge.render.gltf.document import MALFORMED, Document, Json, finite
from nreal_observer.bridge.render.gltf.geometry import DRACO, Geometry, is_drawable, read_geometry, triangle_count
from nreal_observer.bridge.render.gltf.materials import Materials
from nreal_observer.bridge.render.gltf.nodes import read_clip, read_skeleton, shown_nodes
from nreal_observer.bridge.render.model import Model
from nreal_observer.bridge.render.rig import NodeRig, Part, Rig, Skin
from nreal_observer.calibration.errors import UserError, printable
from nreal_observer.calibration.user_files import blaming

SUPPORTED = {
    DRACO,
    "EXT_texture_webp",
    "KHR_materials_emissive_strength",
    "KHR_materials_unlit",
    "KHR_mesh_quantization",
    "KHR_node_visibility",
    "KHR_texture_transform",
}
MAX_TRIANGLES, MAX_PARTS = 2_000_000, 20_000
MAX_WARNINGS = 20


def load_rig(path: Path) -> tuple[Rig, list[str]]:
    """The model in glTF's own axes, and a warning for each part of it that is not drawn."""
    with blaming(path), np.errstate(all="ignore"):
        try:
            loader = _Loader(Document(path))
            rig = loader.rig()
        except MALFORMED as error:
            fault = printable(f"{type(error).__name__}: {error}")
            raise UserError(f"is damaged ({fault}). Export the model again.") from None
    return rig, [f"{path.name} {warning}" for warning in dict.fromkeys(loader.warnings)][:MAX_WARNINGS]


def load_gltf(path: Path) -> tuple[Model, list[str]]:
    """The same, as it stands before any clip."""
    rig, warnings = load_rig(path)
    return rig.at_rest(), warnings


class _Loader:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._needed = [
            printable(name) for name in document.json.get("extensionsRequired", []) if name not in SUPPORTED
        ]
        used = [printable(name) for name in document.json.get("extensionsUsed", []) if name not in SUPPORTED]
        self.warnings = [
            f"uses {name}, which is not supported, so it may look different." for name in self._needed + used
        ]
        self._materials = Materials(document, self.warnings.append)
        self._skeleton = read_skeleton(document)
        self._at_rest = self._skeleton.matrices(self._skeleton.rest)

    def rig(self) -> Rig:
        parts = list(self._parts())
        if not parts and self._needed:
            raise UserError(f"needs {', '.join(self._needed)}, which is not supported. Export it again without that.")
        if not parts:
            raise UserError("has no triangles in its scene. Export it again with its meshes.")
        rig = NodeRig(self._skeleton, parts, tuple(self._clips()))
        for mesh in rig.posed()[0]:
            finite(mesh.box_corners)
        return rig

    def _primitives(self) -> Iterator[tuple[int, Json, Json]]:
        document, triangles, parts = self._document, 0, 0
        for index in shown_nodes(document, self._skeleton):
            node = document.entry("nodes", index)
            for primitive in document.entry("meshes", node["mesh"])["primitives"] if "mesh" in node else ():
                if (parts := parts + 1) > MAX_PARTS:
                    raise UserError(f"has over {MAX_PARTS:,} parts. Join some of them.")
                if not is_drawable(primitive):
                    self.warnings.append("has points or lines, which are not drawn.")
                elif (triangles := triangles + triangle_count(document, primitive)) > MAX_TRIANGLES:
                    raise UserError(f"has over {MAX_TRIANGLES:,} triangles. Simplify it.")
                else:
                    yield index, node, primitive

    def _parts(self) -> Iterator[Part]:
        read: dict[int, Geometry | None] = {}
        for index, node, primitive in list(self._primitives()):
            if id(primitive) not in read:
                read[id(primitive)] = self._geometry(primitive)
            if (geometry := read[id(primitive)]) is None:
                continue
            mesh, skin = geometry.mesh, self._skin(node, geometry)
            self._document.spend(mesh.positions.size + mesh.triangles.size // 3)  # each use of it is a copy
            if any(len(targets) != self._skeleton.rest[index].size for targets in geometry.targets.values()):
                raise ValueError("a mesh's parts differ in their morph targets")
            if skin and np.linalg.det(skin.bones(self._at_rest)[skin.joints[0, skin.weights[0].argmax()]]) < 0:
                yield Part(replace(mesh, triangles=mesh.triangles[:, ::-1]), index, skin, geometry.targets)  # mirrored
            else:
                yield Part(mesh, index, skin, geometry.targets, geometry.is_faceted)

    def _geometry(self, primitive: Json) -> Geometry | None:
        try:
            return read_geometry(self._document, primitive, self._materials.finish(primitive.get("material")))
        except MALFORMED:
            if self._needed:  # which is the likely cause, and has been warned of
                return None
            raise

    def _skin(self, node: Json, geometry: Geometry) -> Skin | None:
        if "skin" not in node or geometry.joints is None or geometry.weights is None:
            return None
        entry, weights = self._document.entry("skins", node["skin"]), geometry.weights
        nodes = finite(entry["joints"], -1).astype(np.int64)
        self._document.spend(16 * len(nodes) + weights.size)
        binds = np.tile(np.eye(4), (len(nodes), 1, 1))
        if "inverseBindMatrices" in entry:
            binds[:] = self._document.accessor(entry["inverseBindMatrices"])[: len(nodes)].reshape(-1, 4, 4).mT
        joints = np.where(weights != 0, geometry.joints, 0).astype(np.int64)
        if min(joints.min(), nodes.min()) < 0 or joints.max() >= len(nodes) or nodes.max() >= len(self._at_rest):
            raise ValueError("a skin lacks some of its joints")
        totals = weights.sum(axis=1, keepdims=True)
        return Skin(nodes, binds, joints, np.where(totals > 0, weights / totals, np.arange(weights.shape[1]) == 0))

    def _clips(self) -> Iterator[Clip]:
        for number, entry in enumerate(self._document.json.get("animations", []), 1):
            try:
                yield read_clip(self._document, entry, self._skeleton.rest)
            except (UserError, *MALFORMED) as error:
                self.warnings.append(
                    f"has a damaged clip, number {number}, which is not played ({printable(str(error))})."
                )
                yield Clip(str(entry.get("name", "")), (), 0)
