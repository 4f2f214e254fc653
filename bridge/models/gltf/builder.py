"""Collects the tables and arrays of a glTF file, and writes it."""

import base64
import json
import struct
from collections import defaultdict
from pathlib import Path

import numpy as np

from nreal_observer.bridge.models.gltf.document import Json
from nreal_observer.calibration.base.errors import write_errors

FLOAT, UNSIGNED_INT = 5126, 5125


class GltfBuilder:
    """A glTF file under construction. Each `add` method returns the new element's index."""

    def __init__(self) -> None:
        self._tables: dict[str, list[Json]] = defaultdict(list)
        self._data = bytearray()

    def add(self, table: str, entry: Json) -> int:
        self._tables[table].append(entry)
        return len(self._tables[table]) - 1

    def add_buffer_view(self, data: bytes) -> int:
        view = {"buffer": 0, "byteOffset": len(self._data), "byteLength": len(data)}
        self._data += data + bytes(-len(data) % 4)
        return self.add("bufferViews", view)

    def add_accessor(self, rows: np.ndarray, is_indices: bool = False) -> int:
        rows = rows.astype("<u4" if is_indices else "<f4")
        accessor = {
            "bufferView": self.add_buffer_view(rows.tobytes()),
            "componentType": UNSIGNED_INT if is_indices else FLOAT,
            "type": "SCALAR" if rows.shape[1] == 1 else f"VEC{rows.shape[1]}",
            "count": len(rows),
            "min": rows.min(axis=0).tolist(),
            "max": rows.max(axis=0).tolist(),
        }
        return self.add("accessors", accessor)

    def write(self, path: Path, header: Json) -> None:
        """Writes one scene of all the nodes, as binary glTF unless the name ends in .gltf."""
        data, is_text = self._data, path.suffix.lower() == ".gltf"
        buffer: Json = {"byteLength": len(data)}
        if is_text:
            buffer["uri"] = f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"
        scene = {"nodes": list(range(len(self._tables["nodes"])))}
        whole = json.dumps(header | self._tables | {"scene": 0, "scenes": [scene], "buffers": [buffer]}).encode()
        if not is_text:
            whole += b" " * (-len(whole) % 4)
            chunks = struct.pack("<I4s", len(whole), b"JSON") + whole + struct.pack("<I4s", len(data), b"BIN") + data
            whole = struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks
        with write_errors(path):
            path.write_bytes(whole)
