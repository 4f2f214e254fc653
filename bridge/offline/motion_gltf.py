"""Writes the camera's and the objects' motion as an animated glTF. The anchor frame has glTF's axes already."""

import math
from array import array
from collections import Counter
from collections.abc import Hashable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from nreal_observer.bridge.models.gltf.builder import GltfBuilder
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, Vector

FORMAT_VERSION = 1
HIDDEN: Vector = (0.0, 0.0, 0.0)  # glTF has no visibility, but importers understand a scale of zero
ROW = 11  # the numbers in a key: time, position, rotation and scale
# The scale is not interpolated, so that an object appears and disappears at once.
CHANNELS = {
    "translation": (slice(1, 4), "LINEAR"),
    "rotation": (slice(4, 8), "LINEAR"),
    "scale": (slice(8, 11), "STEP"),
}


class _Track:
    def __init__(self, name: str) -> None:
        self.name = name
        self.rows = array("f")
        self.last: tuple[int, Pose] | None = None  # the frame in which it was last seen

    def add(self, t_s: float, pose: Pose, scale: Vector) -> None:
        row = array("f", (t_s, *pose.position, *pose.rotation, *scale))
        # Blender interpolates each component by itself, so the quaternion gets the sign that is nearer to the last.
        if sum(a * b for a, b in zip(row[4:8], self.rows[-7:-3], strict=False)) < 0:
            row[4:8] = array("f", (-number for number in pose.rotation))
        is_still = len(self.rows) >= 2 * ROW and row[1:] == self.rows[-10:] == self.rows[-21:-11]
        if is_still or (self.rows and row[0] <= self.rows[-ROW]):
            del self.rows[-ROW:]
        self.rows += row


class MotionExport:
    """Collects the motion and writes it. Add the frames in time order, in seconds from the first."""

    def __init__(self) -> None:
        self._times = array("d")
        self._camera = _Track("Camera")
        self._lenses: Counter[Lens] = Counter()
        self._objects: dict[Hashable, _Track] = {}

    def add_frame(self, t_s: float) -> None:
        """Starts a frame. An object that is not added to it is hidden there."""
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
        """Writes binary glTF, unless the name ends in .gltf."""
        for track in self._objects.values():
            self._hide_if_gone(track, len(self._times))
        tracks = [track for track in (self._camera, *self._objects.values()) if track.rows]
        if not tracks:
            reason = "the camera was never located and nothing was seen"
            raise UserError(f"{path}: there is no motion to write, as {reason}.")
        gltf = GltfBuilder()
        nodes = _add_animated_nodes(gltf, tracks)
        if self._lenses:  # glTF cannot animate a lens, so the most common one is used
            nodes[0]["camera"] = gltf.add("cameras", _camera(self._lenses.most_common(1)[0][0]))
        asset = {"version": "2.0", "generator": "nreal-observer", "extras": {"format_version": FORMAT_VERSION}}
        gltf.write(path, {"asset": asset})

    def _hide_if_gone(self, track: _Track, frame: int) -> None:
        if track.last and track.last[0] + 1 < frame:
            track.add(self._times[track.last[0] + 1], track.last[1], HIDDEN)


def _camera(lens: Lens) -> dict[str, Any]:
    tall, wide = lens.height / lens.fy, lens.width / lens.fx
    perspective = {"yfov": 2 * math.atan(tall / 2), "aspectRatio": wide / tall, "znear": 0.01, "zfar": 1000.0}
    return {"name": "Camera", "type": "perspective", "perspective": perspective, "extras": asdict(lens)}


def _add_animated_nodes(gltf: GltfBuilder, tracks: list[_Track]) -> list[dict[str, Any]]:
    nodes: list[dict[str, Any]] = []
    samplers: list[dict[str, Any]] = []
    channels: list[dict[str, Any]] = []
    for track in tracks:
        rows = np.array(track.rows, np.float32).reshape(-1, ROW)
        shown = rows[rows[:, 8:].any(axis=1).argmax()]
        nodes.append({"name": track.name} | {path: shown[part].tolist() for path, (part, _) in CHANNELS.items()})
        node, times = gltf.add("nodes", nodes[-1]), gltf.add_accessor(rows[:, :1])
        for path, (part, interpolation) in CHANNELS.items():
            channels.append({"sampler": len(samplers), "target": {"node": node, "path": path}})
            samplers.append(
                {"input": times, "output": gltf.add_accessor(rows[:, part]), "interpolation": interpolation}
            )
    gltf.add("animations", {"name": "Take", "samplers": samplers, "channels": channels})
    return nodes
