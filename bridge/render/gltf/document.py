"""A glTF file's JSON and the bytes behind it."""

import base64
import json
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.errors import UserError, printable
from nreal_observer.calibration.user_files import blaming, read_bytes

MAX_MODEL_BYTES = 512 << 20
MAX_ELEMENTS = 20_000_000

COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}

Json = dict[str, Any]


class Document:
    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        data = read_bytes(path, MAX_MODEL_BYTES)
        chunks = _glb_chunks(data) if data.startswith(b"glTF") else {b"JSON": data}
        try:
            self.json: Json = json.loads(chunks[b"JSON"])
            version = str(self.json["asset"]["version"])
        except (KeyError, TypeError, ValueError):
            raise UserError("is not a glTF file. Export the model again as .glb or .gltf.") from None
        if not version.startswith("2."):
            raise UserError(f"is glTF {printable(version)}. Export the model again as glTF 2.0.")
        self._buffers: dict[int, bytes] = {0: chunks[b"BIN\0"]} if b"BIN\0" in chunks else {}

    def entry(self, table: str, index: int) -> Json:
        entries = self.json.get(table, [])
        if not 0 <= index < len(entries):
            raise UserError(f"refers to {table}[{index}], which is not there. Export the model again.")
        return dict(entries[index])

    def resource(self, uri: str) -> bytes:
        """Embedded bytes, or a file from the model's own folder. Nothing else is ever fetched."""
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        path = (self._folder / unquote(uri).replace("\\", "/")).resolve()
        with blaming(f"'{printable(uri)}'"):
            if "://" in uri or not path.is_relative_to(self._folder.resolve()):
                raise UserError("lies outside the model's folder. Export the model as one .glb file.")
            return read_bytes(path, MAX_MODEL_BYTES)

    def view(self, index: int) -> memoryview:
        view = self.entry("bufferViews", index)
        if view["buffer"] not in self._buffers:
            self._buffers[view["buffer"]] = self.resource(self.entry("buffers", view["buffer"])["uri"])
        start = view.get("byteOffset", 0)
        return memoryview(self._buffers[view["buffer"]])[start : start + view["byteLength"]]

    def accessor(self, index: int) -> NDArray[np.float64]:
        """One row for each element."""
        accessor = self.entry("accessors", index)
        shape = (accessor["count"], COMPONENT_COUNTS[accessor["type"]])
        if shape[0] > MAX_ELEMENTS:
            raise UserError(f"has a mesh of {shape[0]:,} elements, and the limit is {MAX_ELEMENTS:,}. Simplify it.")
        kind = accessor["componentType"]
        values = self._elements(accessor, kind, shape) if "bufferView" in accessor else np.zeros(shape)
        if sparse := accessor.get("sparse"):
            rows = self._elements(sparse["indices"], sparse["indices"]["componentType"], (sparse["count"], 1))
            values[rows.ravel().astype(np.int64)] = self._elements(sparse["values"], kind, (sparse["count"], shape[1]))
        return normalise(values, accessor)

    def _elements(self, source: Json, component_type: int, shape: tuple[int, int]) -> NDArray[np.float64]:
        dtype = np.dtype(COMPONENT_TYPES[component_type])
        stride = self.entry("bufferViews", source["bufferView"]).get("byteStride") or dtype.itemsize * shape[1]
        data, offset = self.view(source["bufferView"]), source.get("byteOffset", 0)
        if min(offset, stride) < 0 or offset + stride * (shape[0] - 1) + dtype.itemsize * shape[1] > len(data):
            raise UserError("is cut short: a mesh runs past the end of its data. Export or copy the model again.")
        return np.ndarray(shape, dtype, data, offset, (stride, dtype.itemsize)).astype(np.float64)


def normalise(values: NDArray[np.float64], accessor: Json) -> NDArray[np.float64]:
    """Scales integers that stand for fractions."""
    if not accessor.get("normalized"):
        return values
    return np.asarray(np.maximum(values / np.iinfo(COMPONENT_TYPES[accessor["componentType"]]).max, -1.0))


def _glb_chunks(data: bytes) -> dict[bytes, bytes]:
    chunks: dict[bytes, bytes] = {}
    at = 12
    while at + 8 <= len(data):
        length, kind = struct.unpack_from("<I4s", data, at)
        chunks.setdefault(kind, data[at + 8 : at + 8 + length])
        at += 8 + length
    return chunks
