"""Picks out people, and says how far away each one stands."""

from dataclasses import dataclass

import cv2
import numpy as np

from nreal_observer.bridge.matte.body import Body
from nreal_observer.bridge.matte.evidence import Evidence, Outline, blobs, matte_of, outline_of, presence, share_of
from nreal_observer.bridge.matte.shadows import without_shadow
from nreal_observer.bridge.matte.view import Pixels, View, u8
from nreal_observer.calibration.pose import Vector

MIN_PERSON_PX = 200
MAX_PEOPLE = 8
BRIDGE = np.ones((11, 3), np.uint8)  # joins the parts of someone whose belt matches the room
ACROSS_UNKNOWN = np.ones((71, 21), np.uint8)
GAPS = np.ones((9, 9), np.uint8)
SLEEVE = 0.05  # metres beyond the body shape
TORSO_GAP, UNKNOWN_GAP = 0.15, 0.4
ONE_PERSON = 0.9  # of a blob, within a wearer's reach; the rest is a foot or a hand
TOES_TO_AXIS = 0.1
FARTHEST = 15.0
# Each pair is for someone new, then for someone who was there in the last picture.
MIN_PRESENCE, MIN_STATURE, MAX_STATURE = (0.3, -0.1), (1.0, 0.5), (2.4, 3.0)
MIN_SQUARE_METRES, MAX_SQUARE_METRES = (0.15, 0.08), (3.5, 5.0)


@dataclass(frozen=True)
class Figure:
    matte: Pixels  # over the whole of the small picture
    standing_at: Vector
    has_head: bool


@dataclass(frozen=True)
class _Stance:
    standing_at: Vector
    distance: float
    stature: float


def find_people(evidence: Evidence, bodies: list[Body], view: View, floor: float, before: Pixels) -> list[Figure]:
    """`before` is where people were in the last picture."""
    left = evidence.mask if evidence.unknown is None else evidence.mask & ~evidence.unknown
    figures = []
    theirs = view.blank()
    for blob, _ in blobs(left) if bodies else ():
        for body in bodies:
            if share_of(blob, body.shape) or share_of(blob, body.zone) > 0.5 or share_of(blob, before & body.reach):
                theirs |= blob if share_of(blob, body.reach) > ONE_PERSON else blob & body.reach
    for body, mask in zip(bodies, _shared_out(theirs, bodies), strict=True):
        matte = _mended(matte_of(without_shadow(mask, evidence, body.shape), evidence.strength), body)
        if evidence.unknown is not None:
            matte = np.maximum(_bridged(matte, evidence, view, body.distance), body.soft & _unsure(evidence))
        if cv2.countNonZero(matte):
            figures.append(Figure(matte, body.centre, has_head=True))
    left = left & ~theirs
    if cv2.countNonZero(left) < MIN_PERSON_PX:
        return figures
    joined = u8(cv2.morphologyEx(left, cv2.MORPH_CLOSE, BRIDGE))
    if evidence.unknown is not None and evidence.room is not None:  # it may lie right across someone
        joined |= evidence.unknown & u8(cv2.dilate(left, ACROSS_UNKNOWN))
    groups = [group for group, _ in blobs(joined, MIN_PERSON_PX)]
    for group in sorted(groups, key=cv2.countNonZero, reverse=True)[:MAX_PEOPLE]:
        if figure := _on_their_feet(group & left, evidence, view, floor, is_known=share_of(group, before) > 0.3):
            figures.append(figure)
    return figures


def _bridged(matte: Pixels, evidence: Evidence, view: View, distance: float) -> Pixels:
    """Where the room is not known, what lies between the parts of a person is taken to be them."""
    if evidence.unknown is None or evidence.room is None:
        return matte
    side = 2 * min(round(UNKNOWN_GAP * view.lens.fx / distance / 2), 30) + 1
    closed = u8(cv2.morphologyEx(matte, cv2.MORPH_CLOSE, np.ones((side, side), np.uint8)))
    return u8(np.maximum(matte, closed & _unsure(evidence)))


def _unsure(evidence: Evidence) -> Pixels:
    """Less what has not changed and held nobody: the body shape would hide content there for no reason."""
    unknown = evidence.unknown
    assert unknown is not None
    if evidence.lodged is None:
        return unknown
    return unknown & (evidence.lodged | u8(cv2.morphologyEx(evidence.mask, cv2.MORPH_CLOSE, GAPS)))


def _mended(matte: Pixels, body: Body) -> Pixels:
    """Closes the gaps in a torso where the clothes match the room."""
    left, top, width, height = cv2.boundingRect(body.torso)
    side = 2 * min(round(TORSO_GAP * body.view.lens.fx / body.distance / 2), 20) + 1
    window = np.s_[max(top - side, 0) : top + height + side, max(left - side, 0) : left + width + side]
    closed = u8(cv2.morphologyEx(matte[window], cv2.MORPH_CLOSE, np.ones((side, side), np.uint8)))
    matte[window] = np.maximum(matte[window], closed & body.torso[window])
    return matte


def _shared_out(mask: Pixels, bodies: list[Body]) -> list[Pixels]:
    """Each pixel goes to the nearest body shape, and where shapes overlap, to the one in front."""
    if len(bodies) < 2:
        return [mask] * len(bodies)
    shares = [np.zeros_like(mask) for _ in bodies]
    left, top, width, height = cv2.boundingRect(mask)
    window = np.s_[top : top + height, left : left + width]
    if width:
        gaps = [cv2.distanceTransform(~body.shape[window], cv2.DIST_L1, 3) for body in bodies]
        owners = np.argmin(np.maximum(gaps, SLEEVE * bodies[0].view.lens.fx / bodies[0].distance), axis=0)
        for index, share in enumerate(shares):
            share[window] = mask[window] * (owners == index)
    return shares


def _on_their_feet(blob: Pixels, evidence: Evidence, view: View, floor: float, is_known: bool) -> Figure | None:
    """None unless it has come into the room, and is of a person's size where it meets the floor."""
    outline, room = outline_of(blob), evidence.room
    stance = _stance(outline, view, floor)
    if stance is None or stance.stature < MIN_STATURE[is_known]:
        return None
    if room is not None and presence(outline, evidence.picture, room) < MIN_PRESENCE[is_known]:
        return None
    mask = without_shadow(blob, evidence, None)
    stance = _stance(outline_of(mask), view, floor)
    if stance is None or not MIN_STATURE[is_known] < stance.stature < MAX_STATURE[is_known]:
        return None
    area = cv2.countNonZero(mask) * (stance.distance / view.lens.fx) ** 2
    if not MIN_SQUARE_METRES[is_known] < area < MAX_SQUARE_METRES[is_known]:
        return None
    matte = _bridged(matte_of(mask, evidence.strength), evidence, view, stance.distance)
    return Figure(matte, stance.standing_at, has_head=False)


def _stance(outline: Outline, view: View, floor: float) -> _Stance | None:
    """Feet below the picture's edge are nearer than this says, so nothing that is in front of them is hidden."""
    rays = view.directions(outline[:: len(outline) // 150 + 1].astype(np.float64))
    rays = rays[np.isfinite(rays[:, 0])]
    x, y, z = view.anchor_from_camera.position
    if len(rays) < 8 or y <= floor:
        return None
    rays /= np.maximum(np.hypot(rays[:, 0], rays[:, 2]), 1e-6)[:, None]  # each now goes a metre along the floor
    slopes = np.sort(rays[:, 1])
    if slopes[1] > -(y - floor) / FARTHEST:
        return None
    distance = float((y - floor) / -slopes[1])
    across, _, along = (rays.mean(axis=0) * (distance + TOES_TO_AXIS)).tolist()
    return _Stance((x + across, floor, z + along), distance, stature=y - floor + distance * slopes[-2])
