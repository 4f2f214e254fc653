"""Reads a glTF file's JSON, buffers and accessors, within limits on their size."""

import base64
import json
import os
import struct
from pathlib import Path
from typing import Any

import meshopt
import numpy as np
from numpy.typing import ArrayLike

from nreal_observer.bridge.scene.files import MAX_MODEL_BYTES, resource_path
from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.text_files import read_bytes
from nreal_observer.calibration.base.user_files import error_context

MAX_NUMBERS = 50_000_000  # in all of a model's vertices and clips

MESHOPT = ("EXT_meshopt_compression", "KHR_meshopt_compression")
COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}

# The exceptions that come from a value of the wrong kind somewhere in a file's JSON.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)

Json = dict[str, Any]


class Document:
    """An open .gltf or .glb file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._numbers = self._bytes = 0
        self._accessors: dict[int, Floats] = {}
        self._decompressed: dict[int, bytes] = {}  # by buffer view
        data = read_bytes(path, MAX_MODEL_BYTES)
        chunks = _glb_chunks(data) if data.startswith(b"glTF") else {b"JSON": data}
        try:
            self.json: Json = json.loads(chunks[b"JSON"], parse_float=_number)
            version = str(self.json["asset"]["version"])
        except MALFORMED:
            raise UserError("is not a glTF file. Export the model again as .glb or .gltf.") from None
        if version.partition(".")[0] != "2":
            raise UserError(f"is glTF {printable(version)}. Export the model again as glTF 2.0.")
        self._buffers: dict[int, bytes] = {0: chunks[b"BIN\0"]} if b"BIN\0" in chunks else {}

    def entry(self, table: str, index: int) -> Json:
        """Returns an element of a top-level array, such as "nodes". Raises UserError for a wrong index."""
        entries = self.json.get(table, [])
        if not 0 <= index < len(entries):
            raise UserError(f"refers to {table}[{index}], which is not there. Export the model again.")
        return dict(entries[index])

    def resource(self, uri: str) -> bytes:
        """Returns the bytes of a data URI, or of a file in the model's own folder. Nothing else is ever fetched."""
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        with error_context(f"'{printable(uri)}'"):
            path = resource_path(self._path, uri)
            if os.path.exists(path) and not path.is_file():  # noqa: PTH110  (which does not raise)
                raise UserError("is not a file. Export the model again.")
            data = read_bytes(path, MAX_MODEL_BYTES)
            self._bytes += len(data)
            if self._bytes > MAX_MODEL_BYTES:
                raise UserError(f"takes the model's files past {MAX_MODEL_BYTES >> 20} MB. Simplify it.")
            return data

    def count_numbers(self, numbers: int) -> None:
        """Counts an array against `MAX_NUMBERS`. Call it before making any array whose size the file chooses."""
        self._numbers += max(numbers, 0)
        if self._numbers > MAX_NUMBERS:
            raise UserError(f"has over {MAX_NUMBERS:,} numbers in its vertices and clips. Simplify it.")

    def buffer_view(self, index: int) -> memoryview:
        """Returns a buffer view's bytes, decompressed if meshopt has compressed them."""
        view = self.entry("bufferViews", index)
        extensions = view.get("extensions", {})
        if not (packed := next((extensions[name] for name in MESHOPT if name in extensions), None)):
            return self._stored(view)
        if index not in self._decompressed:
            count, stride = int(packed["count"]), int(packed["byteStride"])
            self.count_numbers(count * stride // 8)  # it takes as much memory as this many numbers
            data = bytes(self._stored(packed))
            try:
                rows = meshopt.decode_gltf_buffer(data, count, stride, packed["mode"], packed.get("filter"))
            except RuntimeError as error:
                raise ValueError(error) from None
            self._decompressed[index] = rows.tobytes()
        return memoryview(self._decompressed[index])

    def _stored(self, view: Json) -> memoryview:
        if view["buffer"] not in self._buffers:
            self._buffers[view["buffer"]] = self.resource(self.entry("buffers", view["buffer"])["uri"])
        start = view.get("byteOffset", 0)
        return memoryview(self._buffers[view["buffer"]])[start : start + view["byteLength"]]

    def accessor(self, index: int) -> Floats:
        """Returns an accessor's values, one row for each element. The array is cached, so do not change it."""
        if index not in self._accessors:
            self._accessors[index] = finite(self._read_accessor(index))
        return self._accessors[index]

    def _read_accessor(self, index: int) -> Floats:
        accessor = self.entry("accessors", index)
        shape = (accessor["count"], COMPONENT_COUNTS[accessor["type"]])
        self.count_numbers(int(shape[0]) * shape[1])
        kind = accessor["componentType"]
        values = self._elements(accessor, kind, shape) if "bufferView" in accessor else np.zeros(shape)
        if sparse := accessor.get("sparse"):
            self.count_numbers(int(sparse["count"]) * (shape[1] + 1))
            rows = self._elements(sparse["indices"], sparse["indices"]["componentType"], (sparse["count"], 1))
            values[rows.ravel().astype(np.int64)] = self._elements(sparse["values"], kind, (sparse["count"], shape[1]))
        return dequantize(values, accessor)

    def _elements(self, source: Json, component_type: int, shape: tuple[int, int]) -> Floats:
        dtype = np.dtype(COMPONENT_TYPES[component_type])
        stride = self.entry("bufferViews", source["bufferView"]).get("byteStride") or dtype.itemsize * shape[1]
        data, offset = self.buffer_view(source["bufferView"]), source.get("byteOffset", 0)
        if min(offset, stride) < 0 or offset + stride * (shape[0] - 1) + dtype.itemsize * shape[1] > len(data):
            raise UserError("is cut short: a mesh runs past the end of its data. Export or copy the model again.")
        return np.ndarray(shape, dtype, data, offset, (stride, dtype.itemsize)).astype(np.float64)


def finite(values: ArrayLike, *shape: int) -> Floats:
    """Returns values from the file as an array. Raises ValueError if one is missing, huge or not finite."""
    array = np.asarray(values, dtype=np.float64)
    if not (np.abs(array) < 1e30).all():
        raise ValueError("a number is missing or not finite")
    return array.reshape(shape) if shape else array


def dequantize(values: Floats, accessor: Json) -> Floats:
    """Scales the integers of a normalized accessor to the fractions that they stand for."""
    if not accessor.get("normalized"):
        return values
    return np.asarray(np.maximum(values / np.iinfo(COMPONENT_TYPES[accessor["componentType"]]).max, -1.0))


def _number(text: str) -> float:
    """Parses a JSON float, as an int if it is whole: glTF allows a count or an index to be written as 1225.0."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _glb_chunks(data: bytes) -> dict[bytes, bytes]:
    chunks: dict[bytes, bytes] = {}
    at = 12
    while at + 8 <= len(data):
        length, kind = struct.unpack_from("<I4s", data, at)
        chunks.setdefault(kind, data[at + 8 : at + 8 + length])
        at += 8 + length
    return chunks
