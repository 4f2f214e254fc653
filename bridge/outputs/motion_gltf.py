"""The camera's and the objects' motion as an animated glTF. The anchor frame is glTF's own, so nothing is converted."""

import base64
import json
import math
import struct
from array import array
from collections import Counter
from collections.abc import Hashable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from nreal_observer.calibration.errors import UserError, cannot_write
from nreal_observer.calibration.lens import Lens
from nreal_observer.calibration.pose import Pose, Vector

FORMAT_VERSION = 1
FLOAT = 5126
HIDDEN: Vector = (0.0, 0.0, 0.0)  # glTF has no visibility, and a scale of nothing is what importers understand
ROW = 11
# Scale steps, so that an object is either there or not.
CHANNELS = {
    "translation": (slice(1, 4), "LINEAR"),
    "rotation": (slice(4, 8), "LINEAR"),
    "scale": (slice(8, 11), "STEP"),
}


class _Track:
    def __init__(self, name: str) -> None:
        self.name = name
        self.rows = array("f")  # time, position, rotation, scale
        self.last: tuple[int, Pose] | None = None  # the frame in which it was last seen

    def add(self, t_s: float, pose: Pose, scale: Vector) -> None:
        row = array("f", (t_s, *pose.position, *pose.rotation, *scale))
        # Of a quaternion's two signs, the one near the last: Blender blends each number by itself.
        if sum(a * b for a, b in zip(row[4:8], self.rows[-7:-3], strict=False)) < 0:
            row[4:8] = array("f", (-number for number in pose.rotation))
        is_still = len(self.rows) >= 2 * ROW and row[1:] == self.rows[-10:] == self.rows[-21:-11]
        if is_still or (self.rows and row[0] <= self.rows[-ROW]):
            del self.rows[-ROW:]
        self.rows += row


class MotionExport:
    """Add the frames in order of time, in seconds from the first."""

    def __init__(self) -> None:
        self._times = array("d")
        self._camera = _Track("Camera")
        self._lenses: Counter[Lens] = Counter()
        self._objects: dict[Hashable, _Track] = {}

    def add_frame(self, t_s: float) -> None:
        """Only needed for a frame to which nothing else is added, so that its objects are hidden."""
        if not self._times or t_s > self._times[-1]:
            self._times.append(t_s)

    def add_camera(self, t_s: float, anchor_from_camera: Pose, lens: Lens) -> None:
        self.add_frame(t_s)
        self._camera.add(t_s, anchor_from_camera, (1.0, 1.0, 1.0))
        self._lenses[lens] += 1

    def add_object(self, t_s: float, id: Hashable, name: str, pose: Pose, scale: Vector = (1.0, 1.0, 1.0)) -> None:
        self.add_frame(t_s)
        track = self._objects[id] = self._objects.get(id) or _Track(name)
        frame = len(self._times) - 1
        if track.last is None and frame:
            track.add(self._times[0], pose, HIDDEN)
        self._hide_if_gone(track, frame)
        track.add(t_s, pose, scale)
        track.last = (frame, pose)

    def write(self, path: Path) -> None:
        """As binary glTF, unless the name ends in .gltf."""
        for track in self._objects.values():
            self._hide_if_gone(track, len(self._times))
        tracks = [track for track in (self._camera, *self._objects.values()) if track.rows]
        if not tracks:
            raise UserError(
                f"{path}: there is no motion to write, as the camera was never located and nothing was seen."
            )
        document, data = _animated(tracks)
        if self._lenses:  # glTF cannot change a lens
            document["cameras"] = [_camera(self._lenses.most_common(1)[0][0])]
            document["nodes"][0]["camera"] = 0
        if path.suffix.lower() == ".gltf":
            document["buffers"][0]["uri"] = f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"
            whole = json.dumps(document).encode()
        else:
            text = json.dumps(document).encode()
            text += b" " * (-len(text) % 4)
            chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(data), b"BIN") + data
            whole = struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks
        try:
            path.write_bytes(whole)
        except OSError as error:
            raise cannot_write(path, error) from None

    def _hide_if_gone(self, track: _Track, frame: int) -> None:
        if track.last and track.last[0] + 1 < frame:
            track.add(self._times[track.last[0] + 1], track.last[1], HIDDEN)


def _camera(lens: Lens) -> dict[str, Any]:
    tall, wide = lens.height / lens.fy, lens.width / lens.fx
    perspective = {"yfov": 2 * math.atan(tall / 2), "aspectRatio": wide / tall, "znear": 0.01, "zfar": 1000.0}
    return {"name": "Camera", "type": "perspective", "perspective": perspective, "extras": asdict(lens)}


def _animated(tracks: list[_Track]) -> tuple[dict[str, Any], bytes]:
    data = bytearray()
    tables: dict[str, list[Any]] = {"nodes": [], "accessors": [], "bufferViews": []}
    samplers: list[dict[str, Any]] = []
    channels: list[dict[str, Any]] = []

    def accessor(rows: np.ndarray) -> int:
        index, kind = len(tables["accessors"]), "SCALAR" if rows.shape[1] == 1 else f"VEC{rows.shape[1]}"
        bounds = {"min": rows.min(axis=0).tolist(), "max": rows.max(axis=0).tolist()}
        tables["bufferViews"].append({"buffer": 0, "byteOffset": len(data), "byteLength": rows.nbytes})
        tables["accessors"].append(
            {"bufferView": index, "componentType": FLOAT, "type": kind, "count": len(rows)} | bounds
        )
        data.extend(rows.astype("<f4").tobytes())
        return index

    for node, track in enumerate(tracks):
        rows = np.array(track.rows, np.float32).reshape(-1, ROW)
        shown = rows[rows[:, 8:].any(axis=1).argmax()]
        tables["nodes"].append(
            {"name": track.name} | {path: shown[part].tolist() for path, (part, _) in CHANNELS.items()}
        )
        times = accessor(rows[:, :1])
        for path, (part, interpolation) in CHANNELS.items():
            channels.append({"sampler": len(samplers), "target": {"node": node, "path": path}})
            samplers.append({"input": times, "output": accessor(rows[:, part]), "interpolation": interpolation})
    return tables | {
        "asset": {"version": "2.0", "generator": "nreal-observer", "extras": {"format_version": FORMAT_VERSION}},
        "scene": 0,
        "scenes": [{"nodes": list(range(len(tracks)))}],
        "animations": [{"name": "Take", "samplers": samplers, "channels": channels}],
        "buffers": [{"byteLength": len(data)}],
    }, bytes(data)
