"""Puts the empty room together from pictures all through a take, in none of which it need be empty."""

from dataclasses import dataclass

import cv2
import numpy as np

from nreal_observer.bridge.matte.evidence import SQUARE_5, blobs, presence
from nreal_observer.bridge.matte.plate import GHOST, Plate, exposure
from nreal_observer.bridge.matte.view import Pixels, View

MIN_GLIMPSES = 5  # from one place; fewer, and the camera was only passing
MIN_CLEAR = 2
MAX_PLATES = 4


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


def _assembled(group: list[Glimpse], plate: Plate | None) -> Plate:
    reference = plate.levels if plate else group[0].picture
    gains = [exposure(glimpse.picture, reference, ~glimpse.wearers)[0] for glimpse in group]
    pictures = np.stack([cv2.transform(one.picture, np.diag(1 / gain)) for one, gain in zip(group, gains, strict=True)])
    is_clear = np.stack([glimpse.wearers == 0 for glimpse in group])
    is_doubtful = is_clear.sum(axis=0) < MIN_CLEAR
    is_clear |= is_doubtful
    # Covered pixels sort to the end, so the median of the others is found by their count.
    ranked = np.sort(np.where(is_clear[..., None], pictures, 255), axis=0)
    median = np.take_along_axis(ranked, ((is_clear.sum(axis=0) - 1) // 2)[None, ..., None], axis=0)[0]
    if plate is None:
        plate = Plate(median, group[0].view.anchor_from_camera)
        plate.doubt = np.full_like(plate.doubt, 255)
    plate.take(median.astype(np.float32), plate.doubt)
    plate.doubt = plate.doubt * is_doubtful
    plate.averaged = max(plate.averaged, len(group))
    # Someone who kept to one place for most of the time is in the median, but a picture without them shows it.
    for glimpse in group:
        seen = plate.compare(glimpse.picture)
        assert seen.evidence.room is not None
        for blob, outline in blobs(seen.evidence.mask):
            if presence(outline, glimpse.picture, seen.evidence.room) < GHOST:
                plate.take(seen.levels(), np.asarray(cv2.dilate(blob, SQUARE_5), dtype=np.uint8))
    return plate
