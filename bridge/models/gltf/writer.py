"""Writes a model as one self-contained glTF file, for the demo and the benchmarks."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from nreal_observer.bridge.models.gltf.builder import GltfBuilder
from nreal_observer.bridge.models.gltf.document import Json
from nreal_observer.bridge.models.model import Material, Mesh, Model

KEYS = 25


def write_gltf(path: Path, model: Model, poses: Sequence[Model] = (), seconds: float = 1.0) -> None:
    """Writes a model. Its other `poses` become morph targets, with a clip that cycles through them in `seconds`."""
    gltf = GltfBuilder()
    primitives = [_primitive(gltf, part, others) for part, *others in zip(model, *poses, strict=True)]
    node = gltf.add("nodes", {"mesh": gltf.add("meshes", {"primitives": primitives})})
    if poses:
        phases = np.linspace(0, 1, KEYS)[:, None]
        weights = np.cos(2 * np.pi * phases - np.pi * np.arange(len(poses)) / len(poses))
        sampler = {"input": gltf.add_accessor(phases * seconds), "output": gltf.add_accessor(weights.reshape(-1, 1))}
        channel = {"sampler": 0, "target": {"node": node, "path": "weights"}}
        gltf.add("animations", {"samplers": [sampler], "channels": [channel]})
    gltf.write(path, {"asset": {"version": "2.0"}, "extensionsUsed": ["KHR_materials_unlit"]})


def _primitive(gltf: GltfBuilder, mesh: Mesh, poses: Sequence[Mesh]) -> Json:
    def accessors(**arrays: np.ndarray | None) -> Json:
        return {name: gltf.add_accessor(rows) for name, rows in arrays.items() if rows is not None}

    targets = [accessors(POSITION=one.positions - mesh.positions, NORMAL=one.normals - mesh.normals) for one in poses]
    return {
        "attributes": accessors(POSITION=mesh.positions, NORMAL=mesh.normals, TEXCOORD_0=mesh.uvs, COLOR_0=mesh.colors),
        "indices": gltf.add_accessor(mesh.indices.reshape(-1, 1), is_indices=True),
        "material": gltf.add("materials", _material(gltf, mesh.material)),
    } | ({"targets": targets} if targets else {})


def _material(gltf: GltfBuilder, material: Material) -> Json:
    pbr: Json = {"baseColorFactor": material.color, "metallicFactor": 0, "roughnessFactor": material.roughness}
    if material.texture:
        png = io.BytesIO()
        Image.fromarray(material.texture.rgba).save(png, "PNG", compress_level=1)
        image = gltf.add("images", {"bufferView": gltf.add_buffer_view(png.getvalue()), "mimeType": "image/png"})
        pbr["baseColorTexture"] = {"index": gltf.add("textures", {"source": image})}
    return {
        "pbrMetallicRoughness": pbr,
        "emissiveFactor": material.emissive,
        "alphaMode": material.alpha_mode,
        "doubleSided": material.double_sided,
        "extensions": {"KHR_materials_unlit": {}} if material.unlit else {},
    }
