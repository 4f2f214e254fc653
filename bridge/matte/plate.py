"""The empty room from one place, and what differs from it in a picture."""

from dataclasses import dataclass

import cv2
import numpy as np

from nreal_observer.bridge.matte.evidence import (
    SQUARE_3,
    SQUARE_5,
    Evidence,
    above,
    blobs,
    despeckled,
    largest_channel,
    presence,
    share_of,
)
from nreal_observer.bridge.matte.view import Pixels, View, u8
from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.pose import Pose

DARK, CLIPPED = 12, 245  # levels that say nothing of the exposure
MIN_LEVELS, NOISE_MULTIPLE = 8.0, 5.0
BRIGHTNESS_SHARE, EDGE_SHARE = 0.04, 0.15  # light flickers, and edges tremble
GAIN_STEP = 0.01
GRID = np.s_[5::10, 5::10]
STRONG_EDGE = 40
MOVED_EDGES = 0.2
CLUTTERED = 0.015  # of the pixels: nobody covers most of so many edges
THICK = np.ones((9, 9), np.uint8)
GHOST = -0.3  # a presence below this is of something that has left
STEADY_SHARE = 0.9
SLOWEST_RATE = 0.04
# In rounds of upkeep: how long a difference must keep still to become part of the room.
GHOST_ROUNDS, DOUBT_ROUNDS, THING_ROUNDS, PERSON_ROUNDS = 1, 4, 10, 150


@dataclass(frozen=True)
class Comparison:
    evidence: Evidence
    gain: Floats  # the picture's exposure over the plate's, for each channel
    moved_edges: float | None  # the share of the room's sharp edges that have shifted; None if most are covered

    def levels(self) -> np.ndarray:
        """The picture at the plate's exposure."""
        return cv2.transform(self.evidence.picture.astype(np.float32), np.diag(1 / self.gain))


def exposure(picture: Pixels, plate: np.ndarray, usable: Pixels) -> tuple[Floats, float]:
    """The gain of each channel, and the noise that is left."""
    at = usable[GRID] > 0
    now, then = (image[GRID][at].T.astype(np.float64) for image in (picture, plate))
    gains, noises = np.ones(3), [0.0]
    for channel, (new, old) in enumerate(zip(now, then, strict=True)):
        telling = (np.minimum(new, old) > DARK) & (np.maximum(new, old) < CLIPPED)
        if np.count_nonzero(telling) >= 30:
            new, old = new[telling], old[telling]
            misses = np.abs(new - _middle(new / old) * old)
            noises.append(1.48 * _middle(misses))
            near = misses <= 3 * noises[-1] + 1  # a mean of these has no bias, which would add up behind a person
            gains[channel] = new[near].sum() / old[near].sum()
    return gains, max(noises)


def _middle(values: Floats) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


class Plate:
    def __init__(self, picture: np.ndarray, anchor_from_camera: Pose, is_vouched_for: bool = False) -> None:
        self.levels = picture.astype(np.float32)  # at the exposure of the first picture
        self.anchor_from_camera = anchor_from_camera
        self.is_vouched_for = is_vouched_for  # the user said that nobody was in it
        self.doubt: Pixels = np.zeros(picture.shape[:2], np.uint8)  # where a wearer may be part of it
        self.lodged: Pixels | None = None  # where in that they probably are; None for anywhere
        self.averaged = 1
        self._differs = np.zeros_like(self.doubt)
        self._steady_rounds = np.zeros_like(self.doubt)
        self._last_tended: Pixels | None = None
        self._gain: Floats | None = None

    def resized(self, size: tuple[int, int]) -> "Plate":
        plate = Plate(cv2.resize(self.levels, size), self.anchor_from_camera, self.is_vouched_for)
        plate.doubt, plate.averaged = u8(cv2.resize(self.doubt, size, interpolation=cv2.INTER_NEAREST)), self.averaged
        return plate

    def compare(self, picture: Pixels, sensitivity: float = 0.5) -> Comparison:
        usable = ~(self._differs | self.doubt)
        gain, noise = exposure(picture, self.levels, usable if usable[GRID].mean() > 50 else np.full_like(usable, 255))
        if self._gain is None or np.abs(gain / self._gain - 1).max() > GAIN_STEP:
            self._expose(gain)
        difference = cv2.absdiff(picture, self._room)
        if self._is_clipped is not None:  # there the room may be any amount brighter
            difference = cv2.subtract(difference, u8(cv2.subtract(picture, self._room)) & self._is_clipped)
        strength = largest_channel(difference)
        scale = 2 ** (1 - 2 * sensitivity)
        limit = cv2.convertScaleAbs(self._slack, alpha=scale, beta=scale * max(MIN_LEVELS, NOISE_MULTIPLE * noise))
        differs = u8(cv2.compare(strength, limit, cv2.CMP_GT))
        # It takes less to stay different than to become so, which keeps a faint edge from flickering.
        differs |= self._differs & u8(cv2.compare(strength, cv2.convertScaleAbs(limit, alpha=0.7), cv2.CMP_GT))
        self._differs = despeckled(differs)
        evidence = Evidence(picture, self._differs, strength, None, self._room, noise)
        return Comparison(evidence, gain, self._moved_edges(evidence))

    def is_still(self, view: View, seen: Comparison) -> bool:
        """A pose also changes with jitter or a better lens, so the picture must agree that the camera has moved."""
        moved_edges = 1.0 if seen.moved_edges is None else seen.moved_edges
        if moved_edges < MOVED_EDGES / 10:
            self.anchor_from_camera = view.anchor_from_camera
        return moved_edges < MOVED_EDGES or view.is_from(self.anchor_from_camera)

    def tend(self, seen: Comparison, wearers: Pixels, people: Pixels) -> None:
        """One round of upkeep: follows the light, and takes in what has changed for good."""
        picture, differs = seen.evidence.picture, seen.evidence.mask
        last, self._last_tended = self._last_tended, picture
        if last is not None:
            limit = max(MIN_LEVELS, NOISE_MULTIPLE * seen.evidence.noise) * 1.5
            is_steady = ~despeckled(above(largest_channel(cv2.absdiff(picture, last)), limit))
            self._steady_rounds = u8(cv2.add(self._steady_rounds, is_steady & 1)) & is_steady
        taken = self.doubt & above(self._steady_rounds, DOUBT_ROUNDS - 1) & ~people
        for blob, outline in blobs(differs & ~wearers & ~self.doubt):
            rounds = PERSON_ROUNDS if share_of(blob, people) > 0.1 else THING_ROUNDS
            if presence(outline, picture, self._room) < GHOST:
                rounds = GHOST_ROUNDS
            if share_of(blob, above(self._steady_rounds, rounds - 1)) >= STEADY_SHARE:
                taken |= u8(cv2.dilate(blob, SQUARE_5))
        taken &= ~wearers
        self.doubt = self.doubt & ~taken
        levels = seen.levels()
        self.take(levels, taken)
        hidden = u8(cv2.dilate(differs, SQUARE_5)) | people | above(largest_channel(picture), CLIPPED)
        self.averaged += 1
        cv2.accumulateWeighted(levels, self.levels, max(1 / self.averaged, SLOWEST_RATE), ~hidden)

    def lodge(self, zone: Pixels, shape: Pixels) -> None:
        """Someone may be part of it."""
        self.lodged = (self.doubt if self.lodged is None else self.doubt & self.lodged) | shape
        self.doubt = self.doubt | zone

    def take(self, levels: np.ndarray, where: Pixels) -> None:
        cv2.copyTo(levels, where, self.levels)
        self._gain = None

    def _moved_edges(self, evidence: Evidence) -> float | None:
        """A small move of the camera leaves thin differences, and a person thick ones."""
        edges = self._edges & ~u8(cv2.dilate(cv2.erode(evidence.mask, SQUARE_5), THICK))
        if cv2.countNonZero(edges) < 0.25 * cv2.countNonZero(self._edges):
            return 1.0 if cv2.countNonZero(self._edges) > CLUTTERED * edges.size else None
        # A move passes for noise, which therefore has only so much say.
        limit = cv2.convertScaleAbs(self._contrast, alpha=0.2, beta=2 * min(evidence.noise, 6))
        return share_of(edges, u8(cv2.compare(evidence.strength, limit, cv2.CMP_GT)))

    def _expose(self, gain: Floats) -> None:
        self._gain = gain
        self._room = u8(cv2.convertScaleAbs(cv2.transform(self.levels, np.diag(gain))))
        self._is_clipped = above(u8(cv2.convertScaleAbs(self.levels)), CLIPPED) if gain.min() < 0.97 else None
        brightness = largest_channel(self._room)
        self._contrast = contrast = u8(cv2.morphologyEx(brightness, cv2.MORPH_GRADIENT, SQUARE_3))
        self._slack = cv2.addWeighted(brightness, BRIGHTNESS_SHARE, contrast, EDGE_SHARE, 0)
        self._edges = above(contrast, STRONG_EDGE)
