"""Reads a glTF primitive's vertices, indices and morph targets."""

from dataclasses import dataclass, replace

import DracoPy
import numpy as np

from nreal_observer.bridge.models.gltf.document import Document, Json, dequantize, finite
from nreal_observer.bridge.models.gltf.materials import GltfMaterial
from nreal_observer.bridge.models.model import Mesh, flat_shaded, normalized
from nreal_observer.calibration.base.arrays import Floats, Ints

DRACO = "KHR_draco_mesh_compression"
POINTS, LINES, LINE_LOOP, LINE_STRIP, TRIANGLES, STRIP, FAN = range(7)
MORPHED = {"POSITION": "positions", "NORMAL": "normals", "TANGENT": "tangents"}


@dataclass(frozen=True)
class Geometry:
    """A primitive as it was read, before it is bound to a node and a skin."""

    mesh: Mesh
    targets: dict[str, Floats]
    joints: Floats | None
    weights: Floats | None
    is_flat_shaded: bool


def element_count(document: Document, primitive: Json) -> int:
    """Returns how many triangles, lines or points the file declares, which is known before anything is decoded."""
    count = int(document.entry("accessors", primitive.get("indices", primitive["attributes"]["POSITION"]))["count"])
    by_mode = {LINES: count // 2, LINE_STRIP: count - 1, TRIANGLES: count // 3, STRIP: count - 2, FAN: count - 2}
    return max(by_mode.get(primitive.get("mode", TRIANGLES), count), 0)


def rgba_of(colors: Floats) -> Floats:
    """Returns rows of RGB or RGBA as RGBA."""
    return np.pad(colors, ((0, 0), (0, 4 - colors.shape[1])), constant_values=1)


def read_geometry(document: Document, primitive: Json, material: GltfMaterial) -> Geometry | None:
    """Decodes a primitive, and applies its material's UV transforms. Returns None if it is empty."""
    attributes, indices = _decoded(document, primitive)
    if not len(indices):
        return None
    count = len(attributes["POSITION"])
    if indices.min() < 0 or indices.max() >= count or any(len(values) != count for values in attributes.values()):
        raise ValueError("a mesh lacks some of its vertices")
    is_flat_shaded = "NORMAL" not in attributes and indices.shape[1] == 3
    rows = indices.ravel() if is_flat_shaded else np.arange(count)

    def column(name: str, width: int) -> Floats | None:
        return attributes[name].reshape(count, width)[rows] if name in attributes else None

    def columns(prefix: str) -> Floats | None:
        sets = [values for index in range(4) if (values := column(f"{prefix}_{index}", 4)) is not None]
        return np.hstack(sets) if sets else None

    positions = attributes["POSITION"].reshape(count, 3)
    normals = column("NORMAL", 3)
    surface = material.material
    if is_flat_shaded:
        mesh = flat_shaded(positions, indices)
    else:
        mesh = Mesh(positions, np.zeros_like(positions) if normals is None else normals, indices)
    if not mesh.has_faces:
        surface = replace(surface, is_shaded=normals is not None, double_sided=False, transmission=0)
    if (colors := attributes.get("COLOR_0")) is not None:
        colors = rgba_of(colors)[rows]
    uvs = {
        name: found @ transform.matrix[:, :2].T + transform.matrix[:, 2]
        for name, transform in material.uv_transforms.items()
        if (found := column(f"TEXCOORD_{transform.uv_set}", 2)) is not None
    }
    main = next(iter(uvs.values()), None)
    own = {name: values for name, values in uvs.items() if main is not None and not np.array_equal(values, main)}
    tangents = None
    if "normal_map" in uvs:
        tangents = None if is_flat_shaded else column("TANGENT", 4)
        tangents = _tangents(mesh, uvs["normal_map"]) if tangents is None and mesh.has_faces else tangents
    mesh = replace(mesh, uvs=main, map_uvs=own, colors=colors, tangents=tangents, material=surface)

    targets, morphs = {}, primitive.get("targets", [])
    for attribute, name in MORPHED.items():
        if any(attribute in morph for morph in morphs):
            document.count_numbers(3 * len(rows) * len(morphs))
            targets[name] = np.zeros((len(morphs), len(rows), 3))
            for index, morph in enumerate(morphs):
                if attribute in morph:
                    targets[name][index] = document.accessor(morph[attribute]).reshape(count, 3)[rows]
    return Geometry(mesh, targets, columns("JOINTS"), columns("WEIGHTS"), is_flat_shaded)


def _decoded(document: Document, primitive: Json) -> tuple[dict[str, Floats], Ints]:
    draco = primitive.get("extensions", {}).get(DRACO, {})
    packed = draco.get("attributes", {})
    attributes = {name: document.accessor(at) for name, at in primitive["attributes"].items() if name not in packed}
    if not draco:
        indices = primitive.get("indices")
        vertex_order = np.arange(len(attributes["POSITION"])) if indices is None else document.accessor(indices)
        return attributes, _elements(vertex_order.ravel().astype(np.int64), primitive.get("mode", TRIANGLES))
    try:
        decoded = DracoPy.decode(bytes(document.buffer_view(draco["bufferView"])))
    except (DracoPy.FileTypeException, RuntimeError, MemoryError) as error:
        raise ValueError(error) from None
    for name, number in packed.items():
        values = finite(decoded.get_attribute_by_unique_id(number)["data"])
        document.count_numbers(values.size)
        attributes[name] = dequantize(values, document.entry("accessors", primitive["attributes"][name]))
    if primitive.get("mode") == POINTS:
        return attributes, np.arange(len(attributes["POSITION"]))[:, None]
    return attributes, np.asarray(decoded.faces, dtype=np.int64).reshape(-1, 3)


def _elements(vertex_order: Ints, mode: int) -> Ints:
    """Returns a row of vertices for each point, line or triangle."""
    if width := {POINTS: 1, LINES: 2, TRIANGLES: 3}.get(mode):
        return vertex_order[: len(vertex_order) // width * width].reshape(-1, width)
    if mode in (LINE_LOOP, LINE_STRIP):
        lines = np.column_stack([vertex_order, np.roll(vertex_order, -1)])
        return lines if mode == LINE_LOOP else lines[:-1]
    if mode not in (STRIP, FAN):
        raise ValueError(f"a mesh has the unknown mode {mode}")
    index = np.arange(max(len(vertex_order) - 2, 0))
    odd = index % 2
    corners = [index, index + 1 + odd, index + 2 - odd] if mode == STRIP else [index + 1, index + 2, index * 0]
    return np.asarray(vertex_order[np.column_stack(corners)])


def _tangents(mesh: Mesh, uvs: Floats) -> Floats:
    """Computes tangents along +u. Their sign makes the bitangent point to the texture's top, which is along -v."""
    edges = mesh.positions[mesh.indices[:, 1:]] - mesh.positions[mesh.indices[:, :1]]
    (u1, v1), (u2, v2) = (uvs[mesh.indices[:, 1:]] - uvs[mesh.indices[:, :1]]).transpose(1, 2, 0)[..., None]
    winding = np.sign(u1 * v2 - u2 * v1)
    right, up = np.zeros((2, len(uvs), 3))
    np.add.at(right, mesh.indices, (winding * normalized(edges[:, 0] * v2 - edges[:, 1] * v1))[:, None])
    np.add.at(up, mesh.indices, (winding * normalized(edges[:, 0] * u2 - edges[:, 1] * u1))[:, None])
    right = normalized(right - mesh.normals * (right * mesh.normals).sum(axis=1, keepdims=True))
    return np.column_stack([right, np.where((np.cross(mesh.normals, right) * up).sum(axis=1) < 0, -1, 1)])
