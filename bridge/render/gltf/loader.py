"""Flattens a glTF scene into meshes, as it stands before any animation."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import DracoPy
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.render.gltf.document import Document, Json, normalise
from nreal_observer.bridge.render.gltf.materials import Materials, transformed_uvs
from nreal_observer.bridge.render.model import Mesh, Model, faceted, matrix_of
from nreal_observer.calibration.errors import UserError, printable
from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.pose import NO_ROTATION, ORIGIN, Pose, normalised
from nreal_observer.calibration.user_files import blaming

DRACO = "KHR_draco_mesh_compression"
SUPPORTED = {DRACO, "KHR_materials_unlit", "KHR_mesh_quantization", "KHR_texture_transform"}
TRIANGLES, STRIP, FAN = 4, 5, 6
# What a file with the wrong kind of value somewhere in its JSON raises.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def load_gltf(path: Path) -> tuple[Model, list[str]]:
    """The model in glTF's own axes, and a warning for each part of it that is not drawn."""
    with blaming(path):
        try:
            loader = _Loader(Document(path))
            model = tuple(loader.meshes())
        except (*MALFORMED, DracoPy.FileTypeException) as error:
            raise UserError(f"is damaged ({type(error).__name__}: {error}). Export the model again.") from None
        if not model:
            raise UserError("has no triangles in its scene. Export it again with its meshes.")
    return model, [f"{path.name} {warning}" for warning in dict.fromkeys(loader.warnings)]


class _Loader:
    def __init__(self, document: Document) -> None:
        self._document = document
        self.warnings: list[str] = [
            f"uses {printable(name)}, which is not supported, so it may look different."
            for name in document.json.get("extensionsUsed", [])
            if name not in SUPPORTED
        ]
        if document.json.get("animations"):
            self.warnings.append("has animations, which are not played.")
        self._materials = Materials(document, self.warnings.append)

    def meshes(self) -> Iterator[Mesh]:
        placed = self._placed_nodes()
        for index, matrix in placed.items():
            node = self._document.entry("nodes", index)
            if "skin" in node:
                matrix = self._bind_pose(node["skin"], placed)
            for part in self._document.entry("meshes", node["mesh"])["primitives"] if "mesh" in node else ():
                if mesh := self._mesh(part):
                    yield mesh.transformed(matrix)

    def _placed_nodes(self) -> dict[int, Floats]:
        document = self._document
        if document.json.get("scenes"):
            roots = document.entry("scenes", document.json.get("scene", 0)).get("nodes", [])
        else:
            nodes = document.json.get("nodes", [])
            roots = sorted(set(range(len(nodes))) - {child for node in nodes for child in node.get("children", [])})
        placed: dict[int, Floats] = {}
        waiting = [(root, np.eye(4)) for root in roots]
        while waiting:
            index, parent = waiting.pop()
            if index in placed:
                raise UserError(f"has node {index} under two parents, or under itself. Export the model again.")
            node = document.entry("nodes", index)
            placed[index] = parent @ _local_matrix(node)
            waiting += [(child, placed[index]) for child in node.get("children", [])]
        return placed

    def _bind_pose(self, index: int, placed: dict[int, Floats]) -> Floats:
        """A skinned mesh is placed by its skeleton, not by its own node."""
        skin = self._document.entry("skins", index)
        root = placed.get(skin["joints"][0], np.eye(4))
        if "inverseBindMatrices" not in skin:
            return root
        return np.asarray(root @ self._document.accessor(skin["inverseBindMatrices"])[0].reshape(4, 4).T)

    def _mesh(self, part: Json) -> Mesh | None:
        if part.get("mode", TRIANGLES) not in (TRIANGLES, STRIP, FAN) or "POSITION" not in part["attributes"]:
            self.warnings.append("has points or lines, which are not drawn.")
            return None
        attributes, triangles = self._geometry(part)
        positions = attributes["POSITION"].reshape(-1, 3)
        if not len(triangles):
            return None
        if not np.isfinite(positions).all() or triangles.min() < 0 or triangles.max() >= len(positions):
            raise ValueError("a mesh has vertices that are missing or not numbers")
        if any(len(values) != len(positions) for values in attributes.values()):
            raise ValueError("a mesh's attributes differ in length")
        if "NORMAL" in attributes:
            mesh = Mesh(positions, attributes["NORMAL"].reshape(len(positions), 3), triangles)
        else:
            mesh = faceted(positions, triangles)
            attributes = {name: values[triangles.ravel()] for name, values in attributes.items()}

        reference = self._materials.texture_reference(part.get("material"))
        uvs, colors = attributes.get(f"TEXCOORD_{reference.get('texCoord', 0)}"), attributes.get("COLOR_0")
        return replace(
            mesh,
            uvs=None if uvs is None else transformed_uvs(uvs.reshape(len(mesh.positions), 2), reference),
            colors=None if colors is None else np.pad(colors, ((0, 0), (0, 4 - colors.shape[1])), constant_values=1),
            material=self._materials.material(part.get("material")),
        )

    def _geometry(self, part: Json) -> tuple[dict[str, Floats], NDArray[np.int64]]:
        document = self._document
        if draco := part.get("extensions", {}).get(DRACO):
            decoded = DracoPy.decode(bytes(document.view(draco["bufferView"])))
            attributes = {
                name: normalise(
                    np.asarray(decoded.get_attribute_by_unique_id(number)["data"], dtype=np.float64),
                    document.entry("accessors", part["attributes"][name]),
                )
                for name, number in draco["attributes"].items()
            }
            return attributes, np.asarray(decoded.faces, dtype=np.int64).reshape(-1, 3)
        attributes = {name: document.accessor(index) for name, index in part["attributes"].items()}
        order = document.accessor(part["indices"]) if "indices" in part else np.arange(len(attributes["POSITION"]))
        return attributes, _triangles(order.ravel().astype(np.int64), part.get("mode", TRIANGLES))


def _triangles(order: NDArray[np.int64], mode: int) -> NDArray[np.int64]:
    if mode == TRIANGLES:
        return order[: len(order) // 3 * 3].reshape(-1, 3)
    index = np.arange(max(len(order) - 2, 0))
    odd = index % 2
    corners = [index, index + 1 + odd, index + 2 - odd] if mode == STRIP else [index + 1, index + 2, index * 0]
    return np.asarray(order[np.column_stack(corners)])


def _local_matrix(node: Json) -> Floats:
    if "matrix" in node:
        return np.array(node["matrix"], dtype=np.float64).reshape(4, 4).T
    pose = Pose(tuple(node.get("translation", ORIGIN)), normalised(node.get("rotation", NO_ROTATION)))
    return matrix_of(pose, tuple(node.get("scale", (1, 1, 1))))
