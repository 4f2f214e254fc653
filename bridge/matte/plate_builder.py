"""Builds clean plates from pictures all through a take, even if the room is empty in none of them."""

from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.matte.clean_plate import GHOST_SCORE, CleanPlate, Comparison, fit_exposure
from nreal_observer.bridge.matte.foreground import (
    SQUARE_3,
    SQUARE_5,
    above,
    arrival_score,
    blobs,
    coverage,
    largest_channel,
)
from nreal_observer.bridge.matte.people import MIN_PERSON_PX
from nreal_observer.bridge.matte.view import MatteView, u8
from nreal_observer.calibration.base.arrays import Image

MIN_SAMPLES = 5  # from one camera position; with fewer, the camera was only passing
MIN_CLEAR = 2  # pictures that must show a pixel clear of every body shape
MAX_PLATES = 4
MAX_COMPARED = 36  # with more pictures than this, only some pairs are compared
PATCH = (7, 7)
ALIKE_MULTIPLE = 2.0  # patches agree if they differ by less than this times the median difference
WINNING_SHARE, REPLACED_SHARE = 0.8, 0.1
ENCLOSING = np.ones((25, 25), np.uint8)
UNCOVERED_ONE_IN = 8  # a pixel that is uncovered in no more than one of this many pictures is uncertain


@dataclass(frozen=True)
class SampledFrame:
    """One picture from a take, at the working size."""

    picture: Image
    view: MatteView
    bodies_mask: Image  # where the head poses say that people may be


def build_plates(samples: list[SampledFrame], known: list[CleanPlate]) -> list[CleanPlate]:
    """Returns a plate for each position at which the camera stood for long. A `known` one from there is completed."""
    groups: list[list[SampledFrame]] = []
    for sample in samples:
        last = groups[-1][0] if groups else None
        if last and _is_same_view(CleanPlate(last.picture, last.view.anchor_from_camera), sample):
            groups[-1].append(sample)
        else:
            groups.append([sample])
    longest = sorted((group for group in groups if len(group) >= MIN_SAMPLES), key=len, reverse=True)[:MAX_PLATES]
    plates = [
        _build_plate(group, next((plate for plate in known if _is_same_view(plate, group[0])), None))
        for group in longest
    ]
    return plates + [plate for plate in known if plate not in plates]


def _is_same_view(plate: CleanPlate, sample: SampledFrame) -> bool:
    is_same_size = plate.levels.shape == sample.picture.shape
    return is_same_size and plate.is_camera_still(sample.view, plate.compare(sample.picture))


def _most_repeated(pictures: Image, is_clear: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Tells which pictures show the room at each pixel. The room repeats within the noise, and a person does not."""
    count = len(pictures)
    neighbours = [_patch_difference(pictures[at], pictures[at - 1]) for at in range(count)]
    limit = ALIKE_MULTIPLE * max(float(np.median(np.array(neighbours)[:, ::8, ::8])), 1)
    votes = np.zeros(is_clear.shape, np.uint8)
    for at, other in combinations(range(count), 2):
        if (other - at) % (count // MAX_COMPARED + 1) == 0:
            agree = (_patch_difference(pictures[at], pictures[other]) <= limit) & is_clear[at] & is_clear[other]
            votes[at] += agree
            votes[other] += agree
    return np.asarray(is_clear & (votes >= WINNING_SHARE * votes.max(axis=0)))


def _patch_difference(picture: Image, other: Image) -> Image:
    return u8(cv2.blur(largest_channel(cv2.absdiff(picture, other)), PATCH))


def _median(pictures: Image, is_used: NDArray[np.bool_]) -> Image:
    # Unused pixels sort to the end, so the median of the others is found by their number.
    ranked = np.sort(np.where(is_used[..., None], pictures, 255), axis=0)
    return u8(np.take_along_axis(ranked, ((is_used.sum(axis=0) - 1) // 2)[None, ..., None], axis=0)[0])


def _build_plate(group: list[SampledFrame], plate: CleanPlate | None) -> CleanPlate:
    reference = plate.levels if plate else group[0].picture
    gains = [fit_exposure(sample.picture, reference, ~sample.bodies_mask)[0] for sample in group]
    pictures = u8([cv2.transform(one.picture, np.diag(1 / gain)) for one, gain in zip(group, gains, strict=True)])
    is_clear = np.stack([sample.bodies_mask == 0 for sample in group])
    is_uncertain = is_clear.sum(axis=0) < MIN_CLEAR
    is_clear |= is_uncertain
    median = _median(pictures, _most_repeated(pictures, is_clear))
    if plate is None:
        plate = CleanPlate(median, group[0].view.anchor_from_camera)
        plate.uncertain = np.full_like(plate.uncertain, 255)
    # A plate that was learned live shows whoever was there at first, if they had no head pose.
    replaced = plate.uncertain.copy() if plate.is_known_empty else plate.uncertain | _ghosts(plate.compare(median), 0)
    plate.paste(median.astype(np.float32), replaced)
    plate.uncertain, plate.baked_in = plate.uncertain * is_uncertain, None
    plate.average_count = max(plate.average_count, len(group))
    # Someone who kept to one place for most of the time is in the median, but a picture without them shows it.
    for sample in group:
        comparison = plate.compare(sample.picture)
        if (ghosts := _ghosts(comparison, GHOST_SCORE)).any():
            plate.paste(comparison.levels(), ghosts)
    for blob, _ in blobs(_never_uncovered(plate, group)):
        # Otherwise it is the gap between the legs, in a good plate.
        if coverage(blob, replaced) > REPLACED_SHARE:
            plate.uncertain = plate.uncertain | blob
    return plate


def _ghosts(comparison: Comparison, max_score: float) -> Image:
    """Returns the blobs that differ because something is in the plate, and not because it is in the picture."""
    foreground = comparison.foreground
    assert foreground.background is not None
    ghosts = np.zeros_like(foreground.mask)
    for blob, contour in blobs(foreground.mask):
        if arrival_score(contour, foreground.picture, foreground.background) < max_score:
            ghosts |= _filled(blob)
    return u8(cv2.dilate(ghosts, SQUARE_5))


def _never_uncovered(plate: CleanPlate, group: list[SampledFrame]) -> Image:
    """Returns where the room was hardly ever seen.

    The middle of someone who moves on the spot matches the median, but whenever it does, foreground surrounds it.
    """
    times_uncovered, times_alike = np.zeros((2, *plate.uncertain.shape), np.uint8)
    for sample in group:
        changes = plate.compare(sample.picture).foreground.mask
        if cv2.countNonZero(changes) < MIN_PERSON_PX:  # the room was empty
            return np.zeros_like(changes)
        times_alike += changes == 0
        times_uncovered += _filled(u8(cv2.morphologyEx(changes, cv2.MORPH_CLOSE, ENCLOSING))) == 0
    few = len(group) // UNCOVERED_ONE_IN
    never = cv2.morphologyEx(~above(times_uncovered, few) & above(times_alike, few + 1), cv2.MORPH_OPEN, SQUARE_3)
    return _filled(u8(cv2.morphologyEx(cv2.dilate(never, SQUARE_5), cv2.MORPH_CLOSE, ENCLOSING)))


def _filled(mask: Image) -> Image:
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return u8(cv2.drawContours(mask, contours, -1, 255, cv2.FILLED))
