"""Places a marker of unknown size, once its corners have been followed as points from far enough apart."""

import math

import numpy as np

from nreal_observer.calibration.board import flat_marker
from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.bundle import Keyframe
from nreal_observer.calibration.tracking.detection import Sighting
from nreal_observer.calibration.tracking.imaging import image_of
from nreal_observer.calibration.tracking.scene import Scene
from nreal_observer.calibration.tracking.sights import among, corner_ids, side_lengths
from nreal_observer.calibration.tracking.solve import possible_poses
from nreal_observer.calibration.tracking.view import View

SQUARE = flat_marker((0, 0, 0), 1.0)
DEPTH_DOUBT = 0.02
FEWEST_KEYFRAMES = 4
SIZES = (0.005, 1.5)  # metres; the largest is also a board file's


def place(marker: int, scene: Scene, keyframes: list[Keyframe]) -> Floats | None:
    """Its corners, or None while its distance or tilt is open, or it is seen to move."""
    ids = corner_ids([marker])
    rows = scene.cloud.rows(ids)
    seen = [(one, one.sights.pixels[among(one.sights.ids, ids)]) for one in keyframes]
    seen = [(one, quad) for one, quad in seen if len(quad) == 4]
    if (rows < 0).any() or len(seen) < FEWEST_KEYFRAMES or scene.cloud.relative_doubt(rows).max() > DEPTH_DOUBT:
        return None
    latest, quad = seen[-1]
    towards, nearness, _ = scene.cloud.seen_from(rows, latest.view.centre)
    distance = np.linalg.norm((towards / nearness[:, None]).mean(axis=0))
    options = []
    for _, pose in possible_poses([Sighting(SQUARE, quad)], scene.optics.lens):
        own = View.of(pose)
        size = distance / np.linalg.norm(own.centre)
        corners = latest.view.centre + size * (SQUARE - own.centre) @ own.axes.T @ latest.view.axes
        if SIZES[0] < size < SIZES[1]:
            options.append((_error(corners, scene, seen), size, corners))
    if not options:
        return None
    error, size, corners = min(options, key=lambda option: option[0])
    rivals = [other for other, _, theirs in options if np.abs(theirs - corners).max() > 0.1 * size]
    tolerance = max(1.5 * scene.optics.unit_px, 0.02 * side_lengths(quad[None]).max())
    return corners if error < tolerance and min(rivals, default=math.inf) > 1.5 * error else None


def _error(corners: Floats, scene: Scene, seen: list[tuple[Keyframe, Floats]]) -> float:
    axes = np.array([one.view.axes for one, _ in seen]).repeat(4, axis=0)
    twists = np.array([one.twist for one, _ in seen]).repeat(4, axis=0)
    towards = np.concatenate([corners - one.view.centre for one, _ in seen])
    pixels = image_of(scene.optics, axes, towards, np.ones(len(towards)), twists).pixels
    return float(np.sqrt(2 * np.mean((pixels - np.concatenate([quad for _, quad in seen])) ** 2)))
