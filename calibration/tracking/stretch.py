"""Adjusts all the keyframes of a stretch of a recording at once, against a finished marker map and lens."""

import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.bundle import Keyframe, linearise
from nreal_observer.calibration.tracking.imaging import LENS_TERMS, OPTICS_TERMS
from nreal_observer.calibration.tracking.jury import mapped_part, tolerances
from nreal_observer.calibration.tracking.lens_learning import READOUT_DOUBT
from nreal_observer.calibration.tracking.scene import Scene
from nreal_observer.calibration.tracking.sights import Sights
from nreal_observer.calibration.tracking.view import cross
from nreal_observer.calibration.tracking.window import LONGEST_TURN

LENIENCIES = (16, 8, 4, 2, 1.5, 1, 1, 1)  # the first poses have every jump of the live map in them


def adjust(scene: Scene, keyframes: list[Keyframe], held: int) -> Floats:
    """Fills the scene's cloud and moves all but the first `held` keyframes. Returns each one's covariance."""
    for keyframe in keyframes:
        keyframe.sights = without_strays(scene, keyframe, rough=True)
    distance = _triangulate(scene, keyframes)
    free = np.r_[LENS_TERMS:OPTICS_TERMS, OPTICS_TERMS + 6 * held : OPTICS_TERMS + 6 * len(keyframes)]
    steadying = np.r_[READOUT_DOUBT, READOUT_DOUBT, np.tile(np.repeat([0.3, 0.3 * distance], 3), len(keyframes) - held)]
    step = np.zeros(OPTICS_TERMS + 6 * len(keyframes))
    for number, leniency in enumerate(LENIENCIES):
        equations = linearise(scene, keyframes, leniency)
        matrix, vector = equations.matrix[np.ix_(free, free)] + np.diag(steadying**-2), equations.vector[free]
        vector[:2] -= scene.optics.readout / READOUT_DOUBT**2
        step[free] = np.linalg.solve(matrix, vector)
        turns = np.abs(step[OPTICS_TERMS:].reshape(-1, 6)[:, :3]).max()
        equations.apply(step * LONGEST_TURN / max(LONGEST_TURN, turns), scene, keyframes)
        scene.cloud.settle(narrow=False)
        if number == len(LENIENCIES) - 3:
            for keyframe in keyframes:
                keyframe.sights = without_strays(scene, keyframe, rough=False)
    count = len(keyframes) - held
    own = np.linalg.inv(matrix)[2:, 2:].reshape(count, 6, count, 6)[np.arange(count), :, np.arange(count)]
    return np.concatenate([np.zeros((held, 6, 6)), own])


def without_strays(scene: Scene, frame: Keyframe, rough: bool) -> Sights:
    """A marker that was mapped later may not have been in its place yet. The anchor's have been judged already."""
    mapped, sights = mapped_part(scene, frame.sights), frame.sights
    if set(mapped.markers) <= scene.markers.of_anchor:
        return sights
    is_off = scene.marker_errors(mapped, frame.view, frame.twist) > tolerances(scene, mapped)[rough] * (1 + 3 * rough)
    for marker in set(np.array(mapped.markers)[is_off].tolist()) - scene.markers.of_anchor:
        sights = sights.without(marker)
    return sights


def _triangulate(scene: Scene, keyframes: list[Keyframe]) -> float:
    """Returns the scene's distance, roughly."""
    cloud, lens = scene.cloud, scene.optics.lens
    anchor = scene.markers.points.mean(axis=0)
    distance = max(float(np.median([np.linalg.norm(one.view.centre - anchor) for one in keyframes])), 0.1)
    loose = [one.sights[scene.markers.rows(one.sights.ids) < 0] for one in keyframes]
    for keyframe, sights in zip(keyframes, loose, strict=True):
        cloud.add(sights, keyframe.view, lens, distance)
    points = cloud.points
    firmness = points["doubt"] ** -2 / lens.fx**2
    moment = firmness * points["guess"]
    for keyframe, sights in zip(keyframes, loose, strict=True):
        rows, rays = cloud.rows(sights.ids), lens.unproject(sights.pixels)
        sound = (rows >= 0) & np.isfinite(rays[:, 0])
        rows, rays = rows[sound], np.column_stack([rays[sound], np.ones(sound.sum())]) @ keyframe.view.axes
        parallax = cross(rays, points["origin"][rows] - keyframe.view.centre)
        firmness[rows] += np.sum(parallax**2, axis=1)
        moment[rows] -= np.sum(parallax * cross(rays, points["ray"][rows]), axis=1)
        points["keyframes"][rows] += 1
    points["nearness"] = np.clip(moment / firmness, 0.1 * points["guess"], 4 * points["guess"])
    return distance
