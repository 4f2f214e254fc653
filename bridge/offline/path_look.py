"""Gives each frame of a render its camera's look, and the motion that this look makes visible."""

import math
from dataclasses import replace

import numpy as np

from nreal_observer.bridge.look.camera_look import CameraLook, FrameLook
from nreal_observer.bridge.models.model import matrix_of
from nreal_observer.bridge.offline.camera_path import CameraPath
from nreal_observer.bridge.world.predictor import WorldPredictor, WorldSample
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.pose import angle_between
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.devices.media.frames import CameraFrame

MOMENT_NS = MILLISECOND  # objects are sampled again this much later, which is too soon for most jumps to fall between
MAX_GAP_NS = 250 * MILLISECOND
MAX_SPEED = 6.0  # in radians or metres a second; faster motion between two frames is a cut


class PathLook:
    """The `LookSource` of a render. It takes the camera's velocity from its solved path."""

    def __init__(self, path: CameraPath, world: WorldState) -> None:
        self._path, self._predictor = path, WorldPredictor(world)
        self._looks: dict[int, CameraLook] = {}  # by the longer side of the pictures

    def at(self, frame: CameraFrame, scene_ns: int, *, is_upside_down: bool) -> tuple[FrameLook, WorldSample | None]:
        path, side = self._path, max(frame.size)
        if side not in self._looks:
            self._looks[side] = path.look.look.scaled(side / path.look.side) if path.look else CameraLook()
        index, sign = path.index_at(frame.t_ns), -1 if is_upside_down else 1
        across_s, down_s = path.readout_s(index)
        look = replace(self._looks[side], readout_s=(sign * across_s, sign * down_s))
        later = self._predictor.sample(scene_ns + MOMENT_NS) if look.shows_motion else None
        return FrameLook(look, self._velocity_from_anchor(index), seed=abs(frame.t_ns)), later

    def _velocity_from_anchor(self, index: int) -> Floats:
        """Takes the difference between the neighbouring frames, or between this one and its only usable neighbour."""
        path, here = self._path, self._path.location(index)
        assert isinstance(here, Located)
        change, seconds = np.zeros((4, 4)), 0.0
        for side in (-1, 1):
            if not (
                0 <= index + side < len(path.times_ns) and isinstance(other := path.location(index + side), Located)
            ):
                continue
            gap_ns, pose, own = (
                abs(path.times_ns[index + side] - path.times_ns[index]),
                other.anchor_from_camera,
                here.anchor_from_camera,
            )
            step = max(angle_between(pose.rotation, own.rotation), math.dist(pose.position, own.position))
            if gap_ns <= MAX_GAP_NS and step < MAX_SPEED * gap_ns / SECOND:
                change += side * (matrix_of(own @ pose.inverse()) - np.eye(4))
                seconds += gap_ns / SECOND
        return change / seconds if seconds else change
