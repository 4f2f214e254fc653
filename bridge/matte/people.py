"""Splits a foreground mask into people, and finds where each one stands."""

from dataclasses import dataclass

import cv2
import numpy as np

from nreal_observer.bridge.matte.body import BodyShape
from nreal_observer.bridge.matte.foreground import (
    Contour,
    Foreground,
    alpha_from_mask,
    arrival_score,
    blobs,
    contour_of,
    coverage,
)
from nreal_observer.bridge.matte.shadow_removal import remove_shadow
from nreal_observer.bridge.matte.view import MatteView, u8
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.geometry.pose import Vector

MIN_PERSON_PX = 200
MAX_PEOPLE = 8
BRIDGE = np.ones((11, 3), np.uint8)  # joins the parts of someone whose belt matches the room
ACROSS_UNKNOWN = np.ones((71, 21), np.uint8)
GAPS = np.ones((9, 9), np.uint8)
SLEEVE = 0.05  # metres beyond the body shape
BODY_GAP, UNKNOWN_GAP = 0.15, 0.4  # metres; gaps up to these widths are closed
ONE_PERSON = 0.9  # a blob with this fraction in a wearer's reach is theirs; the rest is a foot or a hand
TOES_TO_AXIS = 0.1  # metres
MAX_DISTANCE = 15.0
# Each pair gives the limit for someone new, and then for someone who was there in the last picture.
MIN_ARRIVAL_SCORE, MIN_HEIGHT, MAX_HEIGHT = (0.3, -0.1), (1.0, 0.5), (2.4, 3.0)
MIN_SQUARE_METRES, MAX_SQUARE_METRES = (0.15, 0.08), (3.5, 5.0)


@dataclass(frozen=True)
class PersonMask:
    """One person's alpha matte at the working size, and where they stand."""

    matte: Image  # covers the whole working picture
    standing_at: Vector
    has_head: bool  # whether `standing_at` comes from a head pose, and not from the feet


@dataclass(frozen=True)
class _Standing:
    standing_at: Vector
    distance: float
    height_m: float


def find_people(
    foreground: Foreground, bodies: list[BodyShape], view: MatteView, floor: float, previous: Image
) -> list[PersonMask]:
    """Returns the wearers, by their body shapes, and then any other blob that has a person's size.

    `previous` is the mask of the people in the last picture.
    """
    remaining = foreground.mask if foreground.unknown is None else foreground.mask & ~foreground.unknown
    people = []
    wearers_mask = view.blank()
    for blob, _ in blobs(remaining) if bodies else ():
        for body in bodies:
            is_on_body = coverage(blob, body.silhouette) or coverage(blob, body.zone) > 0.5
            if is_on_body or coverage(blob, previous & body.reach):
                wearers_mask |= blob if coverage(blob, body.reach) > ONE_PERSON else blob & body.reach
    for body, mask in zip(bodies, _split_between(wearers_mask, bodies), strict=True):
        alpha = alpha_from_mask(remove_shadow(mask, foreground, body.silhouette), foreground.score)
        matte = _close_gaps(_close_gaps(alpha, body.torso, body), body.head, body)
        if foreground.unknown is not None:
            guess = body.feathered & _may_hold_person(foreground)
            matte = np.maximum(_bridge_unknown(matte, foreground, view, body.distance), guess)
        if cv2.countNonZero(matte):
            people.append(PersonMask(matte, body.centre, has_head=True))
    remaining = remaining & ~wearers_mask
    if cv2.countNonZero(remaining) < MIN_PERSON_PX:
        return people
    joined = u8(cv2.morphologyEx(remaining, cv2.MORPH_CLOSE, BRIDGE))
    if foreground.unknown is not None and foreground.background is not None:  # unknown pixels may cut a person in two
        joined |= foreground.unknown & u8(cv2.dilate(remaining, ACROSS_UNKNOWN))
    groups = [group for group, _ in blobs(joined, MIN_PERSON_PX)]
    for group in sorted(groups, key=cv2.countNonZero, reverse=True)[:MAX_PEOPLE]:
        is_known = coverage(group, previous) > 0.3
        if person := _person_without_head(group & remaining, foreground, view, floor, is_known):
            people.append(person)
    return people


def _bridge_unknown(matte: Image, foreground: Foreground, view: MatteView, distance: float) -> Image:
    """Adds the unknown pixels that lie between the parts of a person."""
    if foreground.unknown is None or foreground.background is None:
        return matte
    side = 2 * min(round(UNKNOWN_GAP * view.lens.fx / distance / 2), 30) + 1
    closed = u8(cv2.morphologyEx(matte, cv2.MORPH_CLOSE, np.ones((side, side), np.uint8)))
    return u8(np.maximum(matte, closed & _may_hold_person(foreground)))


def _may_hold_person(foreground: Foreground) -> Image:
    """Returns the unknown pixels, less those that held nobody and have not changed. Content may show there."""
    unknown = foreground.unknown
    assert unknown is not None
    if foreground.baked_in is None:
        return unknown
    return unknown & (foreground.baked_in | u8(cv2.morphologyEx(foreground.mask, cv2.MORPH_CLOSE, GAPS)))


def _close_gaps(matte: Image, part: Image, body: BodyShape) -> Image:
    """Closes the gaps in one part of a body, where clothes or dark glasses match the background."""
    left, top, width, height = cv2.boundingRect(part)
    side = 2 * min(round(BODY_GAP * body.view.lens.fx / body.distance / 2), 20) + 1
    window = np.s_[max(top - side, 0) : top + height + side, max(left - side, 0) : left + width + side]
    closed = u8(cv2.morphologyEx(matte[window], cv2.MORPH_CLOSE, np.ones((side, side), np.uint8)))
    matte[window] = np.maximum(matte[window], closed & part[window])
    return matte


def _split_between(mask: Image, bodies: list[BodyShape]) -> list[Image]:
    """Gives each pixel of a mask to the nearest body shape, and where shapes overlap, to the one in front."""
    if len(bodies) < 2:
        return [mask] * len(bodies)
    masks = [np.zeros_like(mask) for _ in bodies]
    left, top, width, height = cv2.boundingRect(mask)
    window = np.s_[top : top + height, left : left + width]
    if width:
        gaps = [cv2.distanceTransform(~body.silhouette[window], cv2.DIST_L1, 3) for body in bodies]
        owners = np.argmin(np.maximum(gaps, SLEEVE * bodies[0].view.lens.fx / bodies[0].distance), axis=0)
        for index, own_mask in enumerate(masks):
            own_mask[window] = mask[window] * (owners == index)
    return masks


def _person_without_head(
    blob: Image, foreground: Foreground, view: MatteView, floor: float, is_known: bool
) -> PersonMask | None:
    """Returns a blob as a person, if it is not a ghost and has a person's size where it stands on the floor."""
    contour, background = contour_of(blob), foreground.background
    standing = _locate_feet(contour, view, floor)
    if standing is None or standing.height_m < MIN_HEIGHT[is_known]:
        return None
    if background is not None and arrival_score(contour, foreground.picture, background) < MIN_ARRIVAL_SCORE[is_known]:
        return None
    mask = remove_shadow(blob, foreground, None)
    standing = _locate_feet(contour_of(mask), view, floor)
    if standing is None or not MIN_HEIGHT[is_known] < standing.height_m < MAX_HEIGHT[is_known]:
        return None
    area = cv2.countNonZero(mask) * (standing.distance / view.lens.fx) ** 2
    if not MIN_SQUARE_METRES[is_known] < area < MAX_SQUARE_METRES[is_known]:
        return None
    matte = _bridge_unknown(alpha_from_mask(mask, foreground.score), foreground, view, standing.distance)
    return PersonMask(matte, standing.standing_at, has_head=False)


def _locate_feet(contour: Contour, view: MatteView, floor: float) -> _Standing | None:
    """Finds where a contour's lowest point meets the floor, and the contour's height there.

    Feet below the picture's edge are nearer than this says, so content in front of them is never hidden.
    """
    rays = view.directions(contour[:: len(contour) // 150 + 1].astype(np.float64))
    rays = rays[np.isfinite(rays[:, 0])]
    x, y, z = view.anchor_from_camera.position
    if len(rays) < 8 or y <= floor:
        return None
    rays /= np.maximum(np.hypot(rays[:, 0], rays[:, 2]), 1e-6)[:, None]  # each ray now covers 1 m along the floor
    slopes = np.sort(rays[:, 1])
    if slopes[1] > -(y - floor) / MAX_DISTANCE:
        return None
    distance = float((y - floor) / -slopes[1])
    across, _, along = (rays.mean(axis=0) * (distance + TOES_TO_AXIS)).tolist()
    return _Standing((x + across, floor, z + along), distance, height_m=y - floor + distance * slopes[-2])
