"""A glTF primitive's vertices and triangles."""

from dataclasses import dataclass, replace

import DracoPy
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.render.gltf.document import Document, Json, finite, normalise
from nreal_observer.bridge.render.gltf.materials import Finish
from nreal_observer.bridge.render.model import Mesh, faceted, unit
from nreal_observer.calibration.lens import Floats

DRACO = "KHR_draco_mesh_compression"
TRIANGLES, STRIP, FAN = 4, 5, 6
MORPHED = {"POSITION": "positions", "NORMAL": "normals", "TANGENT": "tangents"}


@dataclass(frozen=True)
class Geometry:
    mesh: Mesh
    targets: dict[str, Floats]
    joints: Floats | None
    weights: Floats | None
    is_faceted: bool


def is_drawable(primitive: Json) -> bool:
    return primitive.get("mode", TRIANGLES) in (TRIANGLES, STRIP, FAN) and "POSITION" in primitive["attributes"]


def triangle_count(document: Document, primitive: Json) -> int:
    """As the file says, which is known before anything is decoded."""
    count = int(document.entry("accessors", primitive.get("indices", primitive["attributes"]["POSITION"]))["count"])
    return max(count // 3 if primitive.get("mode", TRIANGLES) == TRIANGLES else count - 2, 0)


def read_geometry(document: Document, primitive: Json, finish: Finish) -> Geometry | None:
    attributes, triangles = _decoded(document, primitive)
    if not len(triangles):
        return None
    count = len(attributes["POSITION"])
    if triangles.min() < 0 or triangles.max() >= count or any(len(values) != count for values in attributes.values()):
        raise ValueError("a mesh lacks some of its vertices")
    is_faceted = "NORMAL" not in attributes
    rows = triangles.ravel() if is_faceted else np.arange(count)

    def column(name: str, width: int) -> Floats | None:
        return attributes[name].reshape(count, width)[rows] if name in attributes else None

    def columns(prefix: str) -> Floats | None:
        sets = [values for index in range(4) if (values := column(f"{prefix}_{index}", 4)) is not None]
        return np.hstack(sets) if sets else None

    positions = attributes["POSITION"].reshape(count, 3)
    mesh = (
        faceted(positions, triangles)
        if is_faceted
        else Mesh(positions, attributes["NORMAL"].reshape(count, 3), triangles)
    )
    if (colors := attributes.get("COLOR_0")) is not None:
        colors = np.pad(colors, ((0, 0), (0, 4 - colors.shape[1])), constant_values=1)[rows]
    uvs = {
        name: found @ placing.matrix[:, :2].T + placing.matrix[:, 2]
        for name, placing in finish.placings.items()
        if (found := column(f"TEXCOORD_{placing.uv_set}", 2)) is not None
    }
    main = next(iter(uvs.values()), None)
    own = {name: values for name, values in uvs.items() if main is not None and not np.array_equal(values, main)}
    tangents = None
    if "normal_map" in uvs:
        tangents = None if is_faceted else column("TANGENT", 4)
        tangents = _tangents(mesh, uvs["normal_map"]) if tangents is None else tangents
    mesh = replace(mesh, uvs=main, own_uvs=own, colors=colors, tangents=tangents, material=finish.material)

    targets, morphs = {}, primitive.get("targets", [])
    for attribute, name in MORPHED.items():
        if any(attribute in morph for morph in morphs):
            document.spend(3 * len(rows) * len(morphs))
            targets[name] = np.zeros((len(morphs), len(rows), 3))
            for index, morph in enumerate(morphs):
                if attribute in morph:
                    targets[name][index] = document.accessor(morph[attribute]).reshape(count, 3)[rows]
    return Geometry(mesh, targets, columns("JOINTS"), columns("WEIGHTS"), is_faceted)


def _decoded(document: Document, primitive: Json) -> tuple[dict[str, Floats], NDArray[np.int64]]:
    draco = primitive.get("extensions", {}).get(DRACO, {})
    packed = draco.get("attributes", {})
    attributes = {name: document.accessor(at) for name, at in primitive["attributes"].items() if name not in packed}
    if not draco:
        indices = primitive.get("indices")
        order = np.arange(len(attributes["POSITION"])) if indices is None else document.accessor(indices)
        return attributes, _triangles(order.ravel().astype(np.int64), primitive.get("mode", TRIANGLES))
    try:
        decoded = DracoPy.decode(bytes(document.view(draco["bufferView"])))
    except (DracoPy.FileTypeException, RuntimeError, MemoryError) as error:
        raise ValueError(error) from None
    for name, number in packed.items():
        values = finite(decoded.get_attribute_by_unique_id(number)["data"])
        document.spend(values.size)
        attributes[name] = normalise(values, document.entry("accessors", primitive["attributes"][name]))
    return attributes, np.asarray(decoded.faces, dtype=np.int64).reshape(-1, 3)


def _triangles(order: NDArray[np.int64], mode: int) -> NDArray[np.int64]:
    if mode == TRIANGLES:
        return order[: len(order) // 3 * 3].reshape(-1, 3)
    index = np.arange(max(len(order) - 2, 0))
    odd = index % 2
    corners = [index, index + 1 + odd, index + 2 - odd] if mode == STRIP else [index + 1, index + 2, index * 0]
    return np.asarray(order[np.column_stack(corners)])


def _tangents(mesh: Mesh, uvs: Floats) -> Floats:
    """Along the texture's right, with the sign that makes the bitangent its up, where v falls."""
    sides = mesh.positions[mesh.triangles[:, 1:]] - mesh.positions[mesh.triangles[:, :1]]
    (u1, v1), (u2, v2) = (uvs[mesh.triangles[:, 1:]] - uvs[mesh.triangles[:, :1]]).transpose(1, 2, 0)[..., None]
    facing = np.sign(u1 * v2 - u2 * v1)
    right, up = np.zeros((2, len(uvs), 3))
    np.add.at(right, mesh.triangles, (facing * unit(sides[:, 0] * v2 - sides[:, 1] * v1))[:, None])
    np.add.at(up, mesh.triangles, (facing * unit(sides[:, 0] * u2 - sides[:, 1] * u1))[:, None])
    right = unit(right - mesh.normals * (right * mesh.normals).sum(axis=1, keepdims=True))
    return np.column_stack([right, np.where((np.cross(mesh.normals, right) * up).sum(axis=1) < 0, -1, 1)])
