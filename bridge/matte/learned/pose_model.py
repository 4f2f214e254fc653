"""BlazePose's landmark model, which gives the mask and the joints of the one person in a crop."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from nreal_observer.bridge.matte.learned.crop import Crop
from nreal_observer.bridge.matte.learned.network import Tensor, load_network
from nreal_observer.calibration.base.arrays import Flags, Floats, Image

SIZE = 256
SURE, POSSIBLE = 2.8, -1.2  # logits of the mask
# The landmarks' numbers.
FACE, TORSO, FEET, BODY = slice(0, 11), [11, 12, 24, 23], slice(29, 33), slice(0, 33)
EYES, HIPS, TOP = slice(1, 7), 33, 34


@dataclass(frozen=True)
class Skeleton:
    """One person's landmarks, in the picture's pixels."""

    points: Floats
    is_visible: Flags
    px_per_m: float  # if they are an adult of the usual size

    @property
    def crop(self) -> Crop:
        """The crop in which the model sees this person best."""
        return Crop.around(self.points[HIPS], self.points[TOP])

    def moved(self, shift: Floats) -> "Skeleton":
        return replace(self, points=self.points + shift)


@dataclass(frozen=True)
class Inference:
    """What the model says of one crop."""

    crop: Crop
    presence: float  # the probability that there is a person
    logits: Tensor  # the mask, in the crop's pixels
    skeleton: Skeleton

    @cached_property
    def confidence(self) -> float:
        """The presence, times the share of the mask that is sure. The presence alone is high for many other things."""
        logits = self.logits[::2, ::2]
        return self.presence * int(np.count_nonzero(logits > SURE)) / max(int(np.count_nonzero(logits > POSSIBLE)), 1)


class PoseModel:
    """A loaded landmark model."""

    def __init__(self, model: bytes) -> None:
        self._network = load_network(model)

    def infer(self, rgb: Image, crop: Crop) -> Inference:
        pixels = crop.cut_from(rgb, SIZE, cv2.BORDER_REPLICATE) * np.float32(1 / 255)
        landmarks, presence, logits, _, metres = self._network(pixels)
        marks = landmarks.reshape(-1, 5).astype(np.float64)
        px_per_m = _spread(marks[BODY, :2]) * crop.side / SIZE / _spread(metres.reshape(-1, 3)[BODY, :2])
        skeleton = Skeleton(crop.to_picture(marks[:, :2] - 0.5, SIZE), marks[:, 3] > 0, px_per_m)
        return Inference(crop, presence.item(), logits.reshape(SIZE, SIZE), skeleton)


def _spread(points: np.ndarray) -> float:
    return max(float(np.sqrt(points.var(axis=0).sum())), 1e-3)
