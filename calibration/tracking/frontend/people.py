"""Finds the features that may lie on a person whose head is at a known place."""

from collections.abc import Sequence

import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose

# A person is a column of spheres. Each has its drop below the head and its radius, in metres.
SPHERES = ((0.0, 0.2), *((drop, 0.35) for drop in (0.4, 0.6, 0.8, 1.0)), (1.25, 0.25), (1.45, 0.25))


def is_on_people(pixels: Floats, board_from_heads: Sequence[Pose], camera: CameraPose, lens: Lens) -> Flags:
    """Each of `board_from_heads` is at a head, with Y up. A person who carries the camera is left out."""
    is_hit = np.zeros(len(pixels), bool)
    if not (board_from_heads and len(pixels)):
        return is_hit
    rays = np.column_stack([lens.unproject(pixels), np.ones(len(pixels))]) @ camera.axes
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    radii = np.array(SPHERES)[:, 1]
    for head in board_from_heads:
        centres = np.array([head.apply((0.0, -drop, 0.0)) for drop, _ in SPHERES]) - camera.centre
        tangents_squared = (centres**2).sum(axis=1) - radii**2
        if (tangents_squared > 0).all():
            is_hit |= (rays @ centres.T > np.sqrt(tangents_squared)).any(axis=1)
    return is_hit
