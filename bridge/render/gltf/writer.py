"""Writes a model as one .gltf file."""

import base64
import io
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from nreal_observer.bridge.render.gltf.document import Json
from nreal_observer.bridge.render.model import Material, Mesh, Model

FLOAT, UNSIGNED_INT = 5126, 5125


def write_gltf(path: Path, model: Model) -> None:
    tables = _Tables()
    mesh = tables.add("meshes", {"primitives": [tables.primitive(part) for part in model]})
    scene = tables.add("scenes", {"nodes": [tables.add("nodes", {"mesh": mesh})]})
    header = {"asset": {"version": "2.0"}, "scene": scene, "extensionsUsed": ["KHR_materials_unlit"]}
    path.write_text(json.dumps(header | tables.entries))


class _Tables:
    def __init__(self) -> None:
        self.entries: dict[str, list[Json]] = defaultdict(list)

    def add(self, table: str, entry: Json) -> int:
        self.entries[table].append(entry)
        return len(self.entries[table]) - 1

    def primitive(self, mesh: Mesh) -> Json:
        arrays = {"POSITION": mesh.positions, "NORMAL": mesh.normals, "TEXCOORD_0": mesh.uvs, "COLOR_0": mesh.colors}
        return {
            "attributes": {
                name: self._accessor(rows.astype("<f4")) for name, rows in arrays.items() if rows is not None
            },
            "indices": self._accessor(mesh.triangles.reshape(-1, 1).astype("<u4")),
            "material": self._material(mesh.material),
        }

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
