"""Finds where each outlined person stands: under a head pose, or else from their feet and their size."""

import math

import numpy as np

from nreal_observer.bridge.matte.body import BodyShape
from nreal_observer.bridge.matte.learned.crop import Crop
from nreal_observer.bridge.matte.learned.pose_model import FACE, FEET, TORSO, Skeleton
from nreal_observer.bridge.matte.view import MatteView
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.geometry.pose import Vector, lerp

MAX_HEAD_MISS = 0.6  # metres between a head pose and a face, across the picture
SIZE_RATIOS = (0.55, 1.6)  # of a true depth to the one that an adult's size gives
FEET_RATIOS = (0.55, 1.25)  # a child's feet are nearer than their size says. Feet that are much farther are in the air
SOLE = 0.03  # metres from the feet's landmarks down to the floor
TIME_CONSTANT_S = 0.15
CROP_PER_STATURE, ABOVE_HEAD_CENTRE = 1.4, 0.12


def crop_under(body: BodyShape) -> Crop:
    """Returns the crop, at the working size, in which the model should find a wearer."""
    x, y, z = body.centre
    top = y + ABOVE_HEAD_CENTRE
    crown, hips = body.view.project(np.array([(x, top, z), (x, top - (body.height + ABOVE_HEAD_CENTRE) / 2, z)]))
    stature_px = (body.height + ABOVE_HEAD_CENTRE) * body.view.lens.fx / body.distance
    return Crop(float(hips[0]), float(hips[1]), CROP_PER_STATURE * stature_px, Crop.around(hips, crown).angle)


def match_wearers(skeletons: dict[int, Skeleton], bodies: list[BodyShape]) -> dict[int, BodyShape]:
    """Gives each head pose to the person whose face is nearest to it. The skeletons are at the working size."""
    misses = []
    for index, body in enumerate(bodies):
        view, centre = body.view, np.array([body.centre])
        px_per_m = view.lens.fx / view.to_camera(centre)[0, 2]
        for person, skeleton in skeletons.items():
            miss = math.dist(skeleton.points[FACE].mean(axis=0), view.project(centre)[0]) / px_per_m
            ratio = skeleton.px_per_m / px_per_m
            if miss < MAX_HEAD_MISS and SIZE_RATIOS[0] < ratio < SIZE_RATIOS[1]:
                misses.append((miss + abs(math.log(ratio)) / 2, person, index))
    matches: dict[int, int] = {}
    for _, person, index in sorted(misses):
        if person not in matches and index not in matches.values():
            matches[person] = index
    return {person: bodies[index] for person, index in matches.items()}


def standing_point(skeleton: Skeleton, view: MatteView, floor: float) -> Vector:
    """Returns a point on a person's axis, from the lower foot if it is seen on the floor, or else from their size."""
    size = (view.lens.width - 1, view.lens.height - 1)
    pixels = np.vstack([skeleton.points[TORSO].mean(axis=0), skeleton.points[FEET]])
    is_inside = np.asarray(((pixels >= 0) & (pixels <= size)).all(axis=1))
    rays = view.directions(pixels.clip(0, size))
    if not np.isfinite(rays[0]).all():  # a fisheye's corner
        rays[0] = view.directions(np.array([(view.lens.cx, view.lens.cy)]))[0]
    eye, depth = np.array(view.anchor_from_camera.position), view.lens.fx / skeleton.px_per_m
    feet = rays[1:][is_inside[1:] & skeleton.is_visible[FEET] & (rays[1:, 1] < 0)]
    point = eye + depth * rays[0]
    if len(feet):
        depths = (floor + SOLE - eye[1]) / feet[:, 1]
        lowest = np.argsort(depths)[:2]
        if FEET_RATIOS[0] < depths[lowest].mean() / depth < FEET_RATIOS[1]:
            point = eye + (depths[lowest, None] * feet[lowest]).mean(axis=0)
    return float(point[0]), floor, float(point[2])


class Standings:
    """Smooths where each person stands, as their feet take turns to be the lower one."""

    def __init__(self) -> None:
        self._last: dict[int, Vector] = {}
        self._last_ns = 0

    def update(
        self, skeletons: dict[int, Skeleton], wearers: dict[int, BodyShape], view: MatteView, floor: float, t_ns: int
    ) -> dict[int, Vector]:
        """Returns a point on each person's axis, by their number."""
        weight, points = 1 - math.exp(-abs(t_ns - self._last_ns) / SECOND / TIME_CONSTANT_S), {}
        for person, skeleton in skeletons.items():
            if person in wearers:
                points[person] = wearers[person].centre
            else:
                point = standing_point(skeleton, view, floor)
                points[person] = lerp(self._last.get(person, point), point, weight)
        self._last, self._last_ns = points, t_ns
        return points
