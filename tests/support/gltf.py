"""Writes small glTF files by the specification, with no help from the product."""

import base64
import io
import json

import numpy as np
from PIL import Image

TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
COMPONENTS = {"u1": 5121, "u2": 5123, "f4": 5126}
SQUARE = [(-0.5, 0.5, 0), (-0.5, -0.5, 0), (0.5, 0.5, 0), (0.5, -0.5, 0)]  # a strip, 1 m across, that faces +Z
SQUARE_UVS = [(0, 0), (0, 1), (1, 0), (1, 1)]


class Gltf:
    """A glTF document that a test builds one element at a time."""

    def __init__(self):
        self.json = {"asset": {"version": "2.0"}}

    def add(self, table, **entry):
        self.json.setdefault(table, []).append(entry)
        return len(self.json[table]) - 1

    def view(self, rows, dtype="f4"):
        data = np.array(rows, dtype).tobytes()
        buffer = self.add("buffers", uri=f"data:;base64,{base64.b64encode(data).decode()}", byteLength=len(data))
        return self.add("bufferViews", buffer=buffer, byteLength=len(data))

    def accessor(self, rows, dtype="f4", **more):
        kind, view = TYPES[np.size(rows[0])], self.view(rows, dtype)
        return self.add(
            "accessors", bufferView=view, componentType=COMPONENTS[dtype], count=len(rows), type=kind, **more
        )

    def texture(self, pixels, zoom=16, **sampler):
        png = io.BytesIO()
        Image.fromarray(np.array(pixels, np.uint8).repeat(zoom, 0).repeat(zoom, 1)).save(png, "PNG")
        image = self.add("images", uri=f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}")
        return {"index": self.add("textures", source=image, sampler=self.add("samplers", **sampler))}

    def square(self, material=None, node=None, targets=(), **attributes):
        """Adds a mesh of one square, and returns its node's index."""
        own = {"POSITION": SQUARE, "NORMAL": [(0, 0, 1)] * 4, "TEXCOORD_0": SQUARE_UVS}
        primitive = {"attributes": {name: self.accessor(rows) for name, rows in own.items()} | attributes, "mode": 5}
        primitive |= {"material": self.add("materials", **(material or {})), "targets": list(targets)}
        return self.add("nodes", mesh=self.add("meshes", primitives=[primitive]), **(node or {}))

    def clip(self, name, node, path, times, values, interpolation="LINEAR"):
        sampler = {"input": self.accessor(times), "output": self.accessor(values), "interpolation": interpolation}
        channel = {"sampler": 0, "target": {"node": node, "path": path}}
        self.add("animations", name=name, samplers=[sampler], channels=[channel])

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(self.json), encoding="utf-8")
        return path


def write_card(path, color):
    """Writes a double-sided square of one unlit colour."""
    gltf = Gltf()
    surface = {"baseColorFactor": [*color, 1]}
    gltf.square({"pbrMetallicRoughness": surface, "doubleSided": True, "extensions": {"KHR_materials_unlit": {}}})
    return gltf.write(path)
