"""The clean plate: the empty room from one camera position, and its difference from a picture."""

from dataclasses import dataclass

import cv2
import numpy as np

from nreal_observer.bridge.matte.foreground import (
    SQUARE_3,
    SQUARE_5,
    Foreground,
    above,
    arrival_score,
    blobs,
    coverage,
    despeckled,
    largest_channel,
)
from nreal_observer.bridge.matte.view import MatteView, u8
from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.geometry.pose import Pose

DARK, CLIPPED = 12, 245  # levels outside these say nothing about the exposure
MIN_LEVELS, NOISE_MULTIPLE = 8.0, 5.0  # the least threshold of a difference, in levels and in standard deviations
BRIGHTNESS_SHARE, EDGE_SHARE = 0.04, 0.15  # added to the threshold, as light flickers and edges jitter
GAIN_STEP = 0.01  # the plate is exposed again when the gain changes by this much
GRID = np.s_[5::10, 5::10]
STRONG_EDGE = 40
MOVED_EDGES = 0.2  # if this fraction of the strong edges has shifted, the camera may have moved
MANY_EDGES_SHARE = 0.015  # of the pixels; no person covers most of so many edges
SQUARE_9 = np.ones((9, 9), np.uint8)
GHOST_SCORE = -0.3  # a blob with a lower arrival score is a ghost: something in the plate that has left
MIN_STATIC_SHARE = 0.9
MIN_LEARNING_RATE = 0.04
# For how many updates each kind of foreground must stay still before it is absorbed into the plate.
GHOST_UPDATES, UNCERTAIN_UPDATES, OBJECT_UPDATES, PERSON_UPDATES = 1, 4, 10, 150


@dataclass(frozen=True)
class Comparison:
    """The result of subtracting a clean plate from one picture."""

    foreground: Foreground
    gain: Floats  # the picture's exposure over the plate's, for each channel
    moved_edges: float | None  # the fraction of the plate's strong edges that have shifted; None if most are covered

    def levels(self) -> np.ndarray:
        """Returns the picture at the plate's exposure."""
        return cv2.transform(self.foreground.picture.astype(np.float32), np.diag(1 / self.gain))


def fit_exposure(picture: Image, plate: np.ndarray, usable: Image) -> tuple[Floats, float]:
    """Returns each channel's gain from the plate to the picture, and the standard deviation of the residual."""
    at = usable[GRID] > 0
    now, then = (image[GRID][at].T.astype(np.float64) for image in (picture, plate))
    gains, noises = np.ones(3), [0.0]
    for channel, (new, old) in enumerate(zip(now, then, strict=True)):
        is_usable = (np.minimum(new, old) > DARK) & (np.maximum(new, old) < CLIPPED)
        if np.count_nonzero(is_usable) >= 30:
            new, old = new[is_usable], old[is_usable]
            residuals = np.abs(new - _median(new / old) * old)
            noises.append(1.48 * _median(residuals))
            # The inliers' mean has no bias. A bias would add up in the plate behind a person.
            is_inlier = residuals <= 3 * noises[-1] + 1
            gains[channel] = new[is_inlier].sum() / old[is_inlier].sum()
    return gains, max(noises)


def _median(values: Floats) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


class CleanPlate:
    """A running average of the empty room, which follows the light and absorbs changes that last."""

    def __init__(self, picture: np.ndarray, anchor_from_camera: Pose, is_known_empty: bool = False) -> None:
        self.levels = picture.astype(np.float32)  # at the exposure of the first picture
        self.anchor_from_camera = anchor_from_camera
        self.is_known_empty = is_known_empty  # the user said that nobody was in it
        self.uncertain: Image = np.zeros(picture.shape[:2], np.uint8)  # where a person may be in the plate
        self.baked_in: Image | None = None  # where in `uncertain` they probably are; None for anywhere
        self.average_count = 1
        self._last_mask = np.zeros_like(self.uncertain)
        self._static_updates = np.zeros_like(self.uncertain)
        self._last_picture: Image | None = None
        self._gain: Floats | None = None

    def resized(self, size: tuple[int, int]) -> "CleanPlate":
        plate = CleanPlate(cv2.resize(self.levels, size), self.anchor_from_camera, self.is_known_empty)
        plate.uncertain = u8(cv2.resize(self.uncertain, size, interpolation=cv2.INTER_NEAREST))
        plate.average_count = self.average_count
        return plate

    def compare(self, picture: Image, sensitivity: float = 0.5) -> Comparison:
        """Subtracts the plate from a picture, after matching their exposures."""
        usable = ~(self._last_mask | self.uncertain)
        usable = usable if usable[GRID].mean() > 50 else np.full_like(usable, 255)
        gain, noise = fit_exposure(picture, self.levels, usable)
        if self._gain is None or np.abs(gain / self._gain - 1).max() > GAIN_STEP:
            self._set_exposure(gain)
        difference = cv2.absdiff(picture, self._exposed)
        if self._is_clipped is not None:  # where the plate is clipped, the room may be any amount brighter
            difference = cv2.subtract(difference, u8(cv2.subtract(picture, self._exposed)) & self._is_clipped)
        score = largest_channel(difference)
        scale = 2 ** (1 - 2 * sensitivity)
        limit = cv2.convertScaleAbs(self._tolerance, alpha=scale, beta=scale * max(MIN_LEVELS, NOISE_MULTIPLE * noise))
        differs = u8(cv2.compare(score, limit, cv2.CMP_GT))
        # Hysteresis: a pixel stays foreground at a lower threshold, which keeps a faint edge from flickering.
        differs |= self._last_mask & u8(cv2.compare(score, cv2.convertScaleAbs(limit, alpha=0.7), cv2.CMP_GT))
        self._last_mask = despeckled(differs)
        foreground = Foreground(picture, self._last_mask, score, None, self._exposed, noise)
        return Comparison(foreground, gain, self._moved_edges(foreground))

    def is_camera_still(self, view: MatteView, comparison: Comparison) -> bool:
        """Tells whether the camera is where it was for the plate.

        A pose also changes with jitter or a better lens, so the picture's edges must agree that it has moved.
        """
        moved_edges = 1.0 if comparison.moved_edges is None else comparison.moved_edges
        if moved_edges < MOVED_EDGES / 10:
            self.anchor_from_camera = view.anchor_from_camera
        return moved_edges < MOVED_EDGES or view.is_same_view(self.anchor_from_camera)

    def update(self, comparison: Comparison, body_zones: Image, people: Image) -> None:
        """Averages the picture's background into the plate, and absorbs foreground that has stayed still."""
        picture, differs = comparison.foreground.picture, comparison.foreground.mask
        last, self._last_picture = self._last_picture, picture
        if last is not None:
            limit = max(MIN_LEVELS, NOISE_MULTIPLE * comparison.foreground.noise) * 1.5
            is_static = ~despeckled(above(largest_channel(cv2.absdiff(picture, last)), limit))
            self._static_updates = u8(cv2.add(self._static_updates, is_static & 1)) & is_static
        absorbed = self.uncertain & above(self._static_updates, UNCERTAIN_UPDATES - 1) & ~people
        for blob, contour in blobs(differs & ~body_zones & ~self.uncertain):
            updates = PERSON_UPDATES if coverage(blob, people) > 0.1 else OBJECT_UPDATES
            if arrival_score(contour, picture, self._exposed) < GHOST_SCORE:
                updates = GHOST_UPDATES
            if coverage(blob, above(self._static_updates, updates - 1)) >= MIN_STATIC_SHARE:
                absorbed |= u8(cv2.dilate(blob, SQUARE_5))
        absorbed &= ~body_zones
        self.uncertain = self.uncertain & ~absorbed
        levels = comparison.levels()
        self.paste(levels, absorbed)
        hidden = u8(cv2.dilate(differs, SQUARE_5)) | people | above(largest_channel(picture), CLIPPED)
        self.average_count += 1
        cv2.accumulateWeighted(levels, self.levels, max(1 / self.average_count, MIN_LEARNING_RATE), ~hidden)

    def mark_uncertain(self, zone: Image, silhouette: Image) -> None:
        """Notes that a person may be in the plate within `zone`, and most likely within `silhouette`."""
        self.baked_in = (self.uncertain if self.baked_in is None else self.uncertain & self.baked_in) | silhouette
        self.uncertain = self.uncertain | zone

    def paste(self, levels: np.ndarray, where: Image) -> None:
        """Replaces the plate's pixels inside a mask."""
        cv2.copyTo(levels, where, self.levels)
        self._gain = None

    def _moved_edges(self, foreground: Foreground) -> float | None:
        """Measures camera movement. A small move leaves thin differences, and a person thick ones, which it ignores."""
        edges = self._edges & ~u8(cv2.dilate(cv2.erode(foreground.mask, SQUARE_5), SQUARE_9))
        if cv2.countNonZero(edges) < 0.25 * cv2.countNonZero(self._edges):
            return 1.0 if cv2.countNonZero(self._edges) > MANY_EDGES_SHARE * edges.size else None
        # A move also raises the noise estimate, so the noise's effect on the threshold is capped.
        limit = cv2.convertScaleAbs(self._contrast, alpha=0.2, beta=2 * min(foreground.noise, 6))
        return coverage(edges, u8(cv2.compare(foreground.score, limit, cv2.CMP_GT)))

    def _set_exposure(self, gain: Floats) -> None:
        self._gain = gain
        self._exposed = u8(cv2.convertScaleAbs(cv2.transform(self.levels, np.diag(gain))))
        self._is_clipped = above(u8(cv2.convertScaleAbs(self.levels)), CLIPPED) if gain.min() < 0.97 else None
        brightness = largest_channel(self._exposed)
        self._contrast = contrast = u8(cv2.morphologyEx(brightness, cv2.MORPH_GRADIENT, SQUARE_3))
        self._tolerance = cv2.addWeighted(brightness, BRIGHTNESS_SHARE, contrast, EDGE_SHARE, 0)
        self._edges = above(contrast, STRONG_EDGE)
