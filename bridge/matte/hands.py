"""Gives a wearer's tracked hand a depth of its own, so that it can reach in front of content or behind it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np

from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.matte.body import MIN_DISTANCE, BodyShape
from nreal_observer.bridge.matte.view import MatteView, u8
from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.geometry.pose import Vector

Hand = Mapping[str, Vector]  # its joints by name, in the anchor frame

MAX_REACH = 1.2  # metres from the head
MIN_DEPTH_STEP = 0.08  # a hand that is nearer than this to the body's depth stays part of it
MARGIN, FOREARM = 0.07, 0.15  # metres round the joints, and beyond the wrist


def with_hands(cutouts: list[Cutout], hands: Sequence[Hand], bodies: list[BodyShape], width: int) -> list[Cutout]:
    """Splits each hand from its wearer's cutout. The joints say only where it is: its outline is still the matte's.

    `width` is the camera's picture's.
    """
    cutouts = list(cutouts)
    for hand in hands:
        joints = np.array(list(hand.values()))
        x, y, z = joints.mean(axis=0).tolist()
        body = min(bodies, key=lambda one: math.dist(one.centre, (x, y, z)), default=None)
        if body is None or math.dist(body.centre, (x, y, z)) > MAX_REACH:
            continue
        view, scale = body.view, width / body.view.lens.width
        eye_x, _, eye_z = view.anchor_from_camera.position
        step = math.hypot(x - eye_x, z - eye_z) - math.hypot(body.centre[0] - eye_x, body.centre[2] - eye_z)
        index = next((at for at, one in enumerate(cutouts) if one.standing_at == body.centre), None)
        if index is None or abs(step) < MIN_DEPTH_STEP or view.to_camera(joints)[:, 2].min() < MIN_DISTANCE:
            continue
        whole = cutouts[index]
        if (found := _region(_with_forearm(joints, hand), view, scale, whole.area)) is None:
            continue
        area, region = found
        part = area.slices_in(whole.area)
        if step > 0:  # such a hand may be hidden behind the body, whose pixels must then keep their own depth
            region &= ~_enlarged(body.padded, scale, area)
            cutouts[index] = replace(whole, alpha=whole.alpha.copy())
            cutouts[index].alpha[part] &= ~u8(cv2.erode(region, np.ones((3, 3), np.uint8)))
        if (alpha := whole.alpha[part] & region).any():
            cutouts.append(Cutout(area, alpha, (x, y, z)))
    return cutouts


def _with_forearm(joints: Floats, hand: Hand) -> Floats:
    backward = np.subtract(hand["wrist"], joints.mean(axis=0)) if "wrist" in hand else np.zeros(3)
    length = float(np.linalg.norm(backward))
    return np.vstack([joints, hand["wrist"] + FOREARM * backward / length]) if length > 0.01 else joints


def _region(points: Floats, view: MatteView, scale: float, bounds: Rectangle) -> tuple[Rectangle, Image] | None:
    """Returns the mask round some points in the camera's own pixels, and the area of `bounds` that it covers."""
    pixels = np.round((view.project(points) + 0.5) * scale - 0.5).astype(np.int32)
    margin = math.ceil(MARGIN * view.lens.fx * scale / view.to_camera(points)[:, 2].mean())
    area = Rectangle(*(pixels.min(axis=0) - margin).tolist(), *(pixels.max(axis=0) + margin + 1).tolist()).within(
        bounds
    )
    if area is None:
        return None
    region, hull = np.zeros(area.size[::-1], np.uint8), cv2.convexHull(pixels - np.array(area[:2], np.int32))
    cv2.fillConvexPoly(region, hull, 255)
    cv2.polylines(region, [hull], True, 255, 2 * margin)
    return area, region


def _enlarged(mask: Image, scale: float, area: Rectangle) -> Image:
    area_from_mask = np.array([[scale, 0, -area.left], [0, scale, -area.top]])
    return u8(cv2.warpAffine(mask, area_from_mask, area.size, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE))
