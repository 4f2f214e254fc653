"""Bundle adjustment's normal equations, with the cloud's points eliminated.

The unknowns that remain are the optics', then each movable marker's, then each keyframe's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.imaging import OPTICS_TERMS
from nreal_observer.calibration.tracking.marker_map import MARKER_TERMS
from nreal_observer.calibration.tracking.scene import Matches, Scene
from nreal_observer.calibration.tracking.sights import Ints, Sights
from nreal_observer.calibration.tracking.view import View, cross

CAUCHY = 2.0**2  # for the cloud, in squared standard deviations
HUBER = 2.5  # for the print, which must be able to pull a drifted map back
POSE = slice(OPTICS_TERMS, OPTICS_TERMS + 6)  # columns of a sight's rows; the miss comes last


@dataclass
class Keyframe:
    view: View
    twist: Floats
    sights: Sights


@dataclass(frozen=True)
class Equations:
    """`matrix @ step = vector`."""

    matrix: Floats
    vector: Floats
    rows: Ints  # of the cloud's points that took part
    coupling: Floats  # of the unknowns, and last the miss, with those points, whitened
    whiten: Floats

    def apply(self, step: Floats, scene: Scene, keyframes: Sequence[Keyframe]) -> None:
        first_pose = len(step) - 6 * len(keyframes)
        scene.optics = scene.optics.moved(step[:OPTICS_TERMS])
        scene.markers.move(step[OPTICS_TERMS:first_pose].reshape(-1, MARKER_TERMS))
        for keyframe, own in zip(keyframes, step[first_pose:].reshape(-1, 6), strict=True):
            keyframe.view = keyframe.view.moved(own)
        left = (self.coupling[:, -1] - self.coupling[:, :-1] @ step).reshape(-1, 3)
        scene.cloud.move(self.rows, np.einsum("nji,nj->ni", self.whiten, left))
        scene.cloud.points["covariance"][self.rows] = self.whiten.transpose(0, 2, 1) @ self.whiten


def linearise(scene: Scene, keyframes: Sequence[Keyframe], leniency: float = 1.0, shared: bool = False) -> Equations:
    """With `shared`, each point counts as one keyframe's share of it."""
    matches = scene.match(Sights.joined(*(keyframe.sights for keyframe in keyframes)))
    frames = np.repeat(np.arange(len(keyframes)), [len(keyframe.sights) for keyframe in keyframes])[matches.kept]
    axes = np.array([keyframe.view.axes for keyframe in keyframes])[frames]
    centres = np.array([keyframe.view.centre for keyframe in keyframes])[frames]
    twists = np.array([keyframe.twist for keyframe in keyframes])[frames]
    projection, by_unknowns = scene.project(matches, axes, centres, twists)
    in_cloud, noise = ~matches.on_print, matches.sights.noise
    point_rows, points, counts = np.unique(matches.cloud_rows, return_inverse=True, return_counts=True)
    shares = 1 / counts if shared else np.ones(len(counts))

    misses = matches.sights.pixels - projection.pixels
    misfit = np.einsum("ni,ni->n", misses, misses) / (noise * leniency) ** 2
    misfit[in_cloud] *= scene.cloud.strictness(matches.cloud_rows)
    weights = np.where(in_cloud, (1 + misfit / CAUCHY / 2) ** -2, HUBER / np.maximum(np.sqrt(misfit), HUBER))
    weights[in_cloud] *= shares[points]
    scale = (np.sqrt(weights) * projection.in_front / noise)[:, None, None]
    rows = np.concatenate([projection.by_optics, projection.by_pose, misses[:, :, None]], axis=2) * scale

    first_pose = OPTICS_TERMS + MARKER_TERMS * len(scene.markers.movable)
    size = first_pose + 6 * len(keyframes)
    columns = np.empty((len(keyframes), rows.shape[2]), np.int64)  # where each keyframe's columns belong
    columns[:, :OPTICS_TERMS], columns[:, -1] = np.arange(OPTICS_TERMS), size
    columns[:, POSE] = np.arange(first_pose, size).reshape(-1, 6)
    flat = rows.reshape(-1, rows.shape[2])
    spans = pairwise(2 * np.searchsorted(frames, np.arange(len(keyframes) + 1)))
    normal = _summed(np.array([flat[a:b].T @ flat[a:b] for a, b in spans]), columns, columns, size + 1, size + 1)
    normal += _of_markers(scene, matches, projection.by_point * scale, rows, columns[frames], size + 1)

    by_unknowns = by_unknowns * scale[in_cloud]
    transposed = np.ascontiguousarray(by_unknowns.transpose(0, 2, 1))
    places, total = 3 * points[:, None] + np.arange(3), 3 * len(point_rows)
    coupling = _summed(transposed @ rows[in_cloud], places, columns[frames[in_cloud]], total, size + 1)
    own = _summed(transposed @ by_unknowns, places, np.arange(3)[None], total, 3).reshape(-1, 3, 3)
    cloud = scene.cloud.points
    firmness = shares / cloud["doubt"][point_rows] ** 2
    own[:, 2, 2] += firmness
    own[:, [0, 1], [0, 1]] += 1.0  # a point whose every sight is an outlier stays where it is
    coupling[2::3, -1] += firmness * (cloud["guess"] - cloud["nearness"])[point_rows]
    whiten = _inverse_cholesky(own)
    coupling = (whiten @ coupling.reshape(-1, 3, size + 1)).reshape(-1, size + 1)
    normal -= coupling.T @ coupling
    return Equations(normal[:-1, :-1], normal[:-1, -1], point_rows, coupling, whiten)


def _summed(blocks: Floats, rows: Ints, columns: Ints, height: int, width: int) -> Floats:
    places = rows[:, :, None] * width + columns[:, None, :]
    sums = np.bincount(places.ravel(), blocks.ravel(), height * width)
    return sums.astype(np.float64, copy=False).reshape(height, width)


def _of_markers(scene: Scene, matches: Matches, by_point: Floats, rows: Floats, columns: Ints, size: int) -> Floats:
    markers = scene.markers
    slots = markers.slots[matches.print_rows]
    which, movable = np.flatnonzero(matches.on_print)[slots >= 0], slots[slots >= 0]
    arms = (markers.points[matches.print_rows[slots >= 0]] - markers.centres[movable])[:, None]
    slopes, axes = by_point[which], markers.axes[movable]
    own = np.concatenate([slopes @ axes, cross(arms, slopes) @ axes, (slopes * arms).sum(2, keepdims=True)], axis=2)
    own = own.reshape(-1, 8, MARKER_TERMS)  # by whole markers
    places = OPTICS_TERMS + MARKER_TERMS * movable[::4, None] + np.arange(MARKER_TERMS)
    both = np.concatenate([own / 2, rows[which].reshape(-1, 8, rows.shape[2])], axis=2)
    half = _summed(own.transpose(0, 2, 1) @ both, places, np.hstack([places, columns[which[::4]]]), size, size)
    return half + half.T


def _inverse_cholesky(blocks: Floats) -> Floats:
    """In closed form, as LAPACK's overhead for each 3 by 3 block would outweigh everything else here."""
    a = np.sqrt(blocks[:, 0, 0])
    b, d = blocks[:, 1, 0] / a, blocks[:, 2, 0] / a
    c = np.sqrt(np.maximum(blocks[:, 1, 1] - b * b, 1e-9))
    e = (blocks[:, 2, 1] - b * d) / c
    f = np.sqrt(np.maximum(blocks[:, 2, 2] - d * d - e * e, 1e-9))
    zero = np.zeros_like(a)
    entries = [1 / a, zero, zero, -b / (a * c), 1 / c, zero, (b * e - c * d) / (a * c * f), -e / (c * f), 1 / f]
    return np.stack(entries, axis=1).reshape(-1, 3, 3)
