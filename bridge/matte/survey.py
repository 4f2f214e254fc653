"""Puts the empty room together from pictures all through a take, in none of which it need be empty."""

from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.matte.evidence import SQUARE_3, SQUARE_5, above, blobs, largest_channel, presence, share_of
from nreal_observer.bridge.matte.people import MIN_PERSON_PX
from nreal_observer.bridge.matte.plate import GHOST, Comparison, Plate, exposure
from nreal_observer.bridge.matte.view import Pixels, View, u8

MIN_GLIMPSES = 5  # from one place; fewer, and the camera was only passing
MIN_CLEAR = 2
MAX_PLATES = 4
MAX_COMPARED = 36  # pictures, each with each
PATCH = (7, 7)
ALIKE = 2.0  # times the usual difference
WINNING_SHARE, RENEWED_SHARE = 0.8, 0.1
ENCLOSING = np.ones((25, 25), np.uint8)
BARE_ONE_IN = 8  # pictures


@dataclass(frozen=True)
class Glimpse:
    picture: Pixels
    view: View
    wearers: Pixels  # where they may be


def survey(glimpses: list[Glimpse], known: list[Plate]) -> list[Plate]:
    """A plate for each place where the camera stood for long. One that is `known` from there is completed."""
    groups: list[list[Glimpse]] = []
    for glimpse in glimpses:
        last = groups[-1][0] if groups else None
        if last and _shows(Plate(last.picture, last.view.anchor_from_camera), glimpse):
            groups[-1].append(glimpse)
        else:
            groups.append([glimpse])
    longest = sorted((group for group in groups if len(group) >= MIN_GLIMPSES), key=len, reverse=True)[:MAX_PLATES]
    plates = [_assembled(group, next((plate for plate in known if _shows(plate, group[0])), None)) for group in longest]
    return plates + [plate for plate in known if plate not in plates]


def _shows(plate: Plate, glimpse: Glimpse) -> bool:
    return plate.levels.shape == glimpse.picture.shape and plate.is_still(glimpse.view, plate.compare(glimpse.picture))


def _steadiest(pictures: Pixels, is_clear: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which pictures show the room at each pixel. It repeats to within the noise, which a living person does not."""
    count = len(pictures)
    near = [_unlikeness(pictures[at], pictures[at - 1]) for at in range(count)]
    limit = ALIKE * max(float(np.median(np.array(near)[:, ::8, ::8])), 1)
    votes = np.zeros(is_clear.shape, np.uint8)
    for at, other in combinations(range(count), 2):
        if (other - at) % (count // MAX_COMPARED + 1) == 0:
            agree = (_unlikeness(pictures[at], pictures[other]) <= limit) & is_clear[at] & is_clear[other]
            votes[at] += agree
            votes[other] += agree
    return np.asarray(is_clear & (votes >= WINNING_SHARE * votes.max(axis=0)))


def _unlikeness(picture: Pixels, other: Pixels) -> Pixels:
    return u8(cv2.blur(largest_channel(cv2.absdiff(picture, other)), PATCH))


def _median(pictures: Pixels, counts: NDArray[np.bool_]) -> Pixels:
    # Pixels that do not count sort to the end, so the median of the others is found by their number.
    ranked = np.sort(np.where(counts[..., None], pictures, 255), axis=0)
    return u8(np.take_along_axis(ranked, ((counts.sum(axis=0) - 1) // 2)[None, ..., None], axis=0)[0])


def _assembled(group: list[Glimpse], plate: Plate | None) -> Plate:
    reference = plate.levels if plate else group[0].picture
    gains = [exposure(glimpse.picture, reference, ~glimpse.wearers)[0] for glimpse in group]
    pictures = u8([cv2.transform(one.picture, np.diag(1 / gain)) for one, gain in zip(group, gains, strict=True)])
    is_clear = np.stack([glimpse.wearers == 0 for glimpse in group])
    is_doubtful = is_clear.sum(axis=0) < MIN_CLEAR
    is_clear |= is_doubtful
    median = _median(pictures, _steadiest(pictures, is_clear))
    if plate is None:
        plate = Plate(median, group[0].view.anchor_from_camera)
        plate.doubt = np.full_like(plate.doubt, 255)
    # A room that was learned live holds whoever was there at first, if they had no head pose.
    renewed = plate.doubt.copy() if plate.is_vouched_for else plate.doubt | _left_behind(plate.compare(median), 0)
    plate.take(median.astype(np.float32), renewed)
    plate.doubt, plate.lodged = plate.doubt * is_doubtful, None
    plate.averaged = max(plate.averaged, len(group))
    # Someone who kept to one place for most of the time is in the median, but a picture without them shows it.
    for glimpse in group:
        seen = plate.compare(glimpse.picture)
        if (ghosts := _left_behind(seen, GHOST)).any():
            plate.take(seen.levels(), ghosts)
    for blob, _ in blobs(_never_bare(plate, group)):
        if share_of(blob, renewed) > RENEWED_SHARE:  # or else it is the gap between the legs, in a sound plate
            plate.doubt = plate.doubt | blob
    return plate


def _left_behind(seen: Comparison, below: float) -> Pixels:
    """What differs because it is in the plate, and not because it is in the picture."""
    evidence = seen.evidence
    assert evidence.room is not None
    ghosts = np.zeros_like(evidence.mask)
    for blob, outline in blobs(evidence.mask):
        if presence(outline, evidence.picture, evidence.room) < below:
            ghosts |= _filled(blob)
    return u8(cv2.dilate(ghosts, SQUARE_5))


def _never_bare(plate: Plate, group: list[Glimpse]) -> Pixels:
    """The middle of someone who moves on the spot looks still, but whenever it does, changes lie all round it."""
    times_bare, times_alike = np.zeros((2, *plate.doubt.shape), np.uint8)
    for glimpse in group:
        changes = plate.compare(glimpse.picture).evidence.mask
        if cv2.countNonZero(changes) < MIN_PERSON_PX:  # the room was empty
            return np.zeros_like(changes)
        times_alike += changes == 0
        times_bare += _filled(u8(cv2.morphologyEx(changes, cv2.MORPH_CLOSE, ENCLOSING))) == 0
    few = len(group) // BARE_ONE_IN
    never = cv2.morphologyEx(~above(times_bare, few) & above(times_alike, few + 1), cv2.MORPH_OPEN, SQUARE_3)
    return _filled(u8(cv2.morphologyEx(cv2.dilate(never, SQUARE_5), cv2.MORPH_CLOSE, ENCLOSING)))


def _filled(mask: Pixels) -> Pixels:
    outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return u8(cv2.drawContours(mask, outlines, -1, 255, cv2.FILLED))
