"""Reads a glTF file's scene as a rig."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from nreal_observer.bridge.models.clips import Clip
from nreal_observer.bridge.models.gltf.document import MALFORMED, MESHOPT, Document, Json, finite
from nreal_observer.bridge.models.gltf.geometry import DRACO, Geometry, element_count, read_geometry
from nreal_observer.bridge.models.gltf.instances import INSTANCING, instance_count, instanced, read_instances
from nreal_observer.bridge.models.gltf.materials import IMAGE_EXTENSIONS, MaterialReader
from nreal_observer.bridge.models.gltf.nodes import read_clip, read_skeleton, visible_nodes
from nreal_observer.bridge.models.rig import NodeRig, Part, Rig, Skin
from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.user_files import error_context

SUPPORTED = {
    DRACO,
    INSTANCING,
    *IMAGE_EXTENSIONS,
    *MESHOPT,
    "KHR_materials_emissive_strength",
    "KHR_materials_ior",
    "KHR_materials_transmission",
    "KHR_materials_unlit",
    "KHR_materials_volume",
    "KHR_mesh_quantization",
    "KHR_node_visibility",
    "KHR_texture_transform",
}
MAX_ELEMENTS, MAX_PARTS = 2_000_000, 20_000
MAX_WARNINGS = 20


def load_rig(path: Path) -> tuple[Rig, list[str]]:
    """Returns a file's model, in glTF's own axes, and a warning for each part of it that is not drawn."""
    with error_context(path), np.errstate(all="ignore"):
        try:
            loader = _Loader(Document(path))
            rig = loader.rig()
        except MALFORMED as error:
            reason = printable(f"{type(error).__name__}: {error}")
            raise UserError(f"is damaged ({reason}). Export the model again.") from None
    return rig, [f"{path.name} {warning}" for warning in dict.fromkeys(loader.warnings)][:MAX_WARNINGS]


class _Loader:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._unsupported_required, used = (
            [printable(name) for name in document.json.get(key, []) if name not in SUPPORTED]
            for key in ("extensionsRequired", "extensionsUsed")
        )
        unsupported = self._unsupported_required + used
        self.warnings = [f"uses {name}, which is not supported, so it may look different." for name in unsupported]
        self._materials = MaterialReader(document, self.warnings.append)
        self._skeleton = read_skeleton(document)
        self._rest_matrices = self._skeleton.matrices(self._skeleton.rest)

    def rig(self) -> Rig:
        parts = list(self._parts())
        if not parts and self._unsupported_required:
            raise UserError(
                f"needs {', '.join(self._unsupported_required)}, which is not supported. Export it again without that."
            )
        if not parts:
            raise UserError("has nothing to draw in its scene. Export it again with its meshes.")
        rig = NodeRig(self._skeleton, parts, tuple(self._clips()))
        for mesh in rig.posed()[0]:
            finite(mesh.box_corners)
        return rig

    def _primitives(self) -> Iterator[tuple[int, Json, Json]]:
        document, elements, parts = self._document, 0, 0
        for index in visible_nodes(document, self._skeleton):
            node = document.entry("nodes", index)
            for primitive in document.entry("meshes", node["mesh"])["primitives"] if "mesh" in node else ():
                if (parts := parts + 1) > MAX_PARTS:
                    raise UserError(f"has over {MAX_PARTS:,} parts. Join some of them.")
                if "POSITION" not in primitive["attributes"] or not (copies := instance_count(document, node)):
                    continue  # glTF says to skip it
                if (elements := elements + copies * element_count(document, primitive)) > MAX_ELEMENTS:
                    raise UserError(f"has over {MAX_ELEMENTS:,} triangles, lines and points. Simplify it.")
                yield index, node, primitive

    def _parts(self) -> Iterator[Part]:
        read: dict[int, Geometry | None] = {}
        for index, node, primitive in list(self._primitives()):
            if id(primitive) not in read:
                read[id(primitive)] = self._geometry(primitive)
            if (geometry := read[id(primitive)]) is None:
                continue
            # Each node and instance that uses it gets a copy.
            copies = instance_count(self._document, node)
            self._document.count_numbers(copies * (geometry.mesh.positions.size + len(geometry.mesh.indices)))
            if instances := read_instances(self._document, node):
                geometry = instanced(self._document, geometry, instances)
            mesh, skin = geometry.mesh, self._skin(node, geometry)
            if any(len(targets) != self._skeleton.rest[index].size for targets in geometry.targets.values()):
                raise ValueError("a mesh's parts differ in their morph targets")
            if skin and self._is_mirrored(skin):
                yield Part(replace(mesh, indices=mesh.indices[:, ::-1]), index, skin, geometry.targets)
            else:
                yield Part(mesh, index, skin, geometry.targets, geometry.is_flat_shaded)

    def _is_mirrored(self, skin: Skin) -> bool:
        """Tells whether the joint that moves the first vertex most is mirrored in the rest pose."""
        joint = skin.joints[0, skin.weights[0].argmax()]
        return bool(np.linalg.det(skin.joint_matrices(self._rest_matrices)[joint]) < 0)

    def _geometry(self, primitive: Json) -> Geometry | None:
        try:
            return read_geometry(self._document, primitive, self._materials.material(primitive.get("material")))
        except MALFORMED:
            if self._unsupported_required:  # that extension is the likely cause, and has been warned of
                return None
            raise

    def _skin(self, node: Json, geometry: Geometry) -> Skin | None:
        if "skin" not in node or geometry.joints is None or geometry.weights is None:
            return None
        entry, weights = self._document.entry("skins", node["skin"]), geometry.weights
        nodes = finite(entry["joints"], -1).astype(np.int64)
        self._document.count_numbers(16 * len(nodes) + weights.size)
        inverse_binds = np.tile(np.eye(4), (len(nodes), 1, 1))
        if "inverseBindMatrices" in entry:
            inverse_binds[:] = self._document.accessor(entry["inverseBindMatrices"])[: len(nodes)].reshape(-1, 4, 4).mT
        joints = np.where(weights != 0, geometry.joints, 0).astype(np.int64)
        if min(joints.min(), nodes.min()) < 0 or joints.max() >= len(nodes) or nodes.max() >= len(self._rest_matrices):
            raise ValueError("a skin lacks some of its joints")
        totals = weights.sum(axis=1, keepdims=True)
        weights = np.where(totals > 0, weights / totals, np.arange(weights.shape[1]) == 0)
        return Skin(nodes, inverse_binds, joints, weights)

    def _clips(self) -> Iterator[Clip]:
        for number, entry in enumerate(self._document.json.get("animations", []), 1):
            try:
                yield read_clip(self._document, entry, self._skeleton.rest)
            except (UserError, *MALFORMED) as error:
                self.warnings.append(
                    f"has a damaged clip, number {number}, which is not played ({printable(str(error))})."
                )
                yield Clip(str(entry.get("name", "")), (), 0)
