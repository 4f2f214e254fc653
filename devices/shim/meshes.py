"""Encodes and decodes the mesh asset."""

import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nreal_observer.devices.shim.asset_sizes import MESH_HEAD as HEAD
from nreal_observer.devices.shim.frames import MalformedError

OPTIONAL_ARRAYS = {"normals": (1, "<f4", 3), "uvs": (2, "<f4", 2), "colors": (4, "u1", 4)}
HAS_CUTOFF, USUAL_CUTOFF = 8, 0.5


@dataclass(frozen=True)
class UnityMesh:
    """A mesh in Unity's conventions: its axes, clockwise faces, and UVs from the bottom left."""

    positions: NDArray[np.float64]
    triangles: NDArray[np.int64]
    normals: NDArray[np.float64] | None = None
    uvs: NDArray[np.float64] | None = None
    colors: NDArray[np.float64] | None = None  # from 0 to 255
    alpha_cutoff: float = USUAL_CUTOFF

    def encode(self) -> bytes:
        present = {name: layout for name, layout in OPTIONAL_ARRAYS.items() if getattr(self, name) is not None}
        arrays = [getattr(self, name).astype(kind) for name, (_, kind, _) in present.items()]
        cutoff = np.array([self.alpha_cutoff] if self.alpha_cutoff != USUAL_CUTOFF else [], "<f4")
        contents = sum(bit for bit, _, _ in present.values()) | HAS_CUTOFF * len(cutoff)
        return HEAD.pack(len(self.positions), self.triangles.size, contents) + b"".join(
            rows.tobytes() for rows in (self.positions.astype("<f4"), *arrays, self.triangles.astype("<u4"), cutoff)
        )

    @staticmethod
    def decode(data: bytes) -> "UnityMesh":
        at = HEAD.size

        def read(kind: str, rows: int, columns: int) -> NDArray[np.float64]:
            nonlocal at
            values = np.frombuffer(data, kind, rows * columns, at)
            at += values.nbytes
            if not np.isfinite(values).all():
                raise MalformedError("it holds NaN or infinity")
            return values.reshape(rows, columns).astype(np.float64)

        try:
            vertices, indices, contents = HEAD.unpack_from(data)
            positions = read("<f4", vertices, 3)
            arrays = {
                name: read(kind, vertices, size)
                for name, (bit, kind, size) in OPTIONAL_ARRAYS.items()
                if contents & bit
            }
            triangles = read("<u4", indices // 3, 3).astype(np.int64)
            cutoff = read("<f4", 1, 1).item() if contents & HAS_CUTOFF else USUAL_CUTOFF
        except (struct.error, ValueError):
            raise MalformedError("it is cut short") from None
        if not len(triangles) or triangles.max() >= vertices:
            raise MalformedError("it has no triangles, or they refer to vertices that are not there")
        return UnityMesh(positions, triangles, **arrays, alpha_cutoff=cutoff)
