"""BlazePose's detector, which proposes a crop for each person whose head it sees."""

import math
from typing import NamedTuple

import numpy as np

from nreal_observer.bridge.matte.learned.crop import Crop
from nreal_observer.bridge.matte.learned.network import load_network
from nreal_observer.calibration.base.arrays import Floats, Image

SIZE = 224
GRIDS = ((8, 2), (16, 2), (32, 6))  # each grid's stride, and the anchors in each of its cells
MIN_LOGIT = 0.0
MAX_PROPOSALS = 6


class Proposal(NamedTuple):
    """A crop that may have a person in it."""

    crop: Crop
    logit: float


def _anchors() -> Floats:
    grids = [
        np.repeat((np.indices((SIZE // stride,) * 2)[::-1].reshape(2, -1).T + 0.5) * stride, count, axis=0)
        for stride, count in GRIDS
    ]
    return np.asarray(np.concatenate(grids) - 0.5)


class PoseDetector:
    """The loaded detector. Each anchor gives a box round a head, and then the hips and a point above the head."""

    def __init__(self, model: bytes) -> None:
        self._network = load_network(model)
        self._anchors = _anchors()

    def propose(self, rgb: Image, tile: Crop) -> list[Proposal]:
        """Returns a crop for each person in one tile of a picture, the likeliest first."""
        pixels = np.asarray(tile.cut_from(rgb, SIZE) / np.float32(127.5) - 1, np.float32)
        boxes, logits = (output[0] for output in self._network(pixels))
        found = np.flatnonzero(logits[:, 0] > MIN_LOGIT)
        found = found[np.argsort(-logits[found, 0])]
        proposals: list[Proposal] = []
        while len(found) and len(proposals) < MAX_PROPOSALS:
            heads = boxes[found, :2] + self._anchors[found]
            is_same = np.hypot(*(heads - heads[0]).T) <= math.hypot(*boxes[found[0], 2:4]) / 3
            same, found = found[is_same], found[~is_same]
            points = boxes[same, 4:8].reshape(-1, 2, 2) + self._anchors[same, None]
            hips, top = tile.to_picture(np.average(points, axis=0, weights=logits[same, 0]), SIZE)
            proposals.append(Proposal(Crop.around(hips, top), float(logits[same[0], 0])))
        return proposals
