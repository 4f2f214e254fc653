"""Chooses where in a picture to look for new people, and checks what is proposed there."""

import math

import numpy as np

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.matte.learned.crop import Crop
from nreal_observer.bridge.matte.learned.pose_model import Inference, PoseModel
from nreal_observer.calibration.base.arrays import Image

SMALL_TILE = 0.58  # of the picture's shorter side
MIN_OVERLAP = 0.25
MAX_SETTLING_RUNS, MIN_SETTLING_PRESENCE = 3, 0.1


def tiles(size: tuple[int, int], wanted: Rectangle) -> list[Crop]:
    """Returns one round of the search: the whole picture, and ever smaller squares for people who are farther away."""
    whole = Crop((size[0] - 1) / 2, (size[1] - 1) / 2, max(size))
    large, small = (
        [tile for tile in _grid(size, side) if tile.is_near(wanted)] for side in (min(size), SMALL_TILE * min(size))
    )
    large.sort(key=lambda tile: math.hypot(tile.x - whole.x, tile.y - whole.y))
    squares = [*large, *small[::2], *large, *small[1::2]]
    return [tile for at in range(0, len(squares), 3) for tile in (whole, *squares[at : at + 3])] or [whole]


def _grid(size: tuple[int, int], side: float) -> list[Crop]:
    xs, ys = (
        np.linspace(side / 2, length - side / 2, 1 + math.ceil((length - side) / side / (1 - MIN_OVERLAP))).tolist()
        for length in size
    )
    return [Crop(x, y, side) for y in ys for x in xs]


def settle(model: PoseModel, rgb: Image, crop: Crop) -> tuple[Inference, int]:
    """Lets a rough crop follow the landmarks until it fits. Returns the last result, and how often the model ran."""
    inference, runs = model.infer(rgb, crop), 1
    while (
        runs < MAX_SETTLING_RUNS
        and inference.presence > MIN_SETTLING_PRESENCE
        and inference.crop.misfit(inference.skeleton.crop) > 0.5
    ):
        inference, runs = model.infer(rgb, inference.skeleton.crop), runs + 1
    return inference, runs
