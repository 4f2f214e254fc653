"""Writes a model as one .gltf file."""

import base64
import io
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from nreal_observer.bridge.render.gltf.document import Json
from nreal_observer.bridge.render.model import Material, Mesh, Model

FLOAT, UNSIGNED_INT = 5126, 5125
KEYS = 25


def write_gltf(path: Path, model: Model, poses: Sequence[Model] = (), seconds: float = 1.0) -> None:
    """The model's other `poses` become morph targets, and a clip that swings through them in turn."""
    tables = _Tables()
    primitives = [tables.primitive(part, others) for part, *others in zip(model, *poses, strict=True)]
    node = tables.add("nodes", {"mesh": tables.add("meshes", {"primitives": primitives})})
    if poses:
        turns = np.linspace(0, 1, KEYS)[:, None]
        weights = np.cos(2 * np.pi * turns - np.pi * np.arange(len(poses)) / len(poses))
        sampler = {"input": tables.floats(turns * seconds), "output": tables.floats(weights.reshape(-1, 1))}
        channel = {"sampler": 0, "target": {"node": node, "path": "weights"}}
        tables.add("animations", {"samplers": [sampler], "channels": [channel]})
    scene = tables.add("scenes", {"nodes": [node]})
    header = {"asset": {"version": "2.0"}, "scene": scene, "extensionsUsed": ["KHR_materials_unlit"]}
    path.write_text(json.dumps(header | tables.entries), encoding="utf-8")


class _Tables:
    def __init__(self) -> None:
        self.entries: dict[str, list[Json]] = defaultdict(list)

    def add(self, table: str, entry: Json) -> int:
        self.entries[table].append(entry)
        return len(self.entries[table]) - 1

    def primitive(self, mesh: Mesh, poses: Sequence[Mesh]) -> Json:
        arrays = {"POSITION": mesh.positions, "NORMAL": mesh.normals, "TEXCOORD_0": mesh.uvs, "COLOR_0": mesh.colors}
        targets = [
            {"POSITION": self.floats(one.positions - mesh.positions), "NORMAL": self.floats(one.normals - mesh.normals)}
            for one in poses
        ]
        return {
            "attributes": {name: self.floats(rows) for name, rows in arrays.items() if rows is not None},
            "indices": self._accessor(mesh.triangles.reshape(-1, 1).astype("<u4")),
            "material": self._material(mesh.material),
        } | ({"targets": targets} if targets else {})

    def floats(self, rows: np.ndarray) -> int:
        return self._accessor(rows.astype("<f4"))

    def _accessor(self, rows: np.ndarray) -> int:
        buffer = self.add(
            "buffers", {"byteLength": rows.nbytes, "uri": _embedded("application/octet-stream", rows.tobytes())}
        )
        accessor = {
            "bufferView": self.add("bufferViews", {"buffer": buffer, "byteLength": rows.nbytes}),
            "componentType": FLOAT if rows.dtype.kind == "f" else UNSIGNED_INT,
            "type": "SCALAR" if rows.shape[1] == 1 else f"VEC{rows.shape[1]}",
            "count": len(rows),
            "min": rows.min(axis=0).tolist(),
            "max": rows.max(axis=0).tolist(),
        }
        return self.add("accessors", accessor)

    def _material(self, material: Material) -> int:
        surface: Json = {"baseColorFactor": material.color, "metallicFactor": 0, "roughnessFactor": material.roughness}
        if material.texture:
            png = io.BytesIO()
            Image.fromarray(material.texture.rgba).save(png, "PNG", compress_level=1)
            image = self.add("images", {"uri": _embedded("image/png", png.getvalue())})
            surface["baseColorTexture"] = {"index": self.add("textures", {"source": image})}
        entry = {
            "pbrMetallicRoughness": surface,
            "emissiveFactor": material.emissive,
            "alphaMode": material.alpha_mode,
            "doubleSided": material.double_sided,
            "extensions": {"KHR_materials_unlit": {}} if material.unlit else {},
        }
        return self.add("materials", entry)


def _embedded(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
