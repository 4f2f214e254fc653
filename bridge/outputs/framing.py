"""A crop that follows the action through a whole take, as a camera operator who knew what was coming would."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.render.layer import Rectangle
from nreal_observer.calibration.units import SECOND

Floats = NDArray[np.floating[Any]]

STEPS_A_SECOND = 50
MARGIN = 0.1  # of the crop, kept clear on each side where there is room
LEEWAY = 0.03  # of the crop: how far action that fills it may move before the crop does
EASE_S = 0.9  # a move starts this long before it is needed
HURRIES_S = (0.45, 0.25)  # for what would leave the crop even so


def crop_size(size: tuple[int, int], aspect: Fraction | float) -> tuple[int, int]:
    """The largest with this ratio of width to height, with even sides."""
    width, height = size
    across, down = min(width, round(height * aspect / 2) * 2), min(height, round(width / aspect / 2) * 2)
    return max(across // 2 * 2, min(width, 2)), max(down // 2 * 2, min(height, 2))


def crop_path(
    times_ns: Sequence[int],
    action: Sequence[tuple[float, float, float, float] | None],
    size: tuple[int, int],
    aspect: Fraction | float,
) -> list[Rectangle]:
    """Each frame's crop, from the left, top, right and bottom of its action, in pictures of this width and height."""
    if not len(times_ns):
        return []
    crop = crop_size(size, aspect)
    steps = (np.array(times_ns, np.int64) - min(times_ns)) * (STEPS_A_SECOND / SECOND)
    boxes = np.array([(np.nan,) * 4 if box is None else box for box in action], np.float64)
    boxes = np.clip(boxes, 0, size * 2)
    seen = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    lefts, tops = (
        np.rint(_follow(steps, seen, boxes[seen, axis], boxes[seen, axis + 2], crop[axis], size[axis])).astype(int)
        for axis in (0, 1)
    )
    return [Rectangle(x, y, x + crop[0], y + crop[1]) for x, y in zip(lefts.tolist(), tops.tolist(), strict=True)]


def _follow(steps: Floats, seen: NDArray[np.bool_], starts: Floats, ends: Floats, crop: int, whole: int) -> Floats:
    """Where the crop starts along one axis."""
    travel = whole - crop
    if travel <= 1 or not seen.any():
        return np.full(len(steps), travel // 2, np.float64)
    centred, spare = (starts + ends - crop) / 2, (crop - (ends - starts)) / 2
    at = np.rint(steps[seen]).astype(int)

    def corridor(play: Floats, reach_s: float) -> tuple[Floats, Floats]:
        """A path within it, once smoothed over this reach, still keeps every frame's action within its play."""
        low, high = np.zeros(round(steps.max()) + 1), np.full(round(steps.max()) + 1, float(travel))
        np.maximum.at(low, at, np.clip(centred - play, 0, travel))
        np.minimum.at(high, at, np.clip(centred + play, 0, travel))
        low[:], high[:] = _spread(low, reach_s), -_spread(-high, reach_s)
        middle = (low + high) / 2  # where no place suits the whole reach
        return np.minimum(low, middle), np.maximum(high, middle)

    low, high = corridor(np.maximum(spare - MARGIN * crop, LEEWAY * crop), EASE_S)
    # Pushed forwards in time it trails the action, and pushed backwards it leads by as much.
    forwards = _pushed(low, high, float(np.median(centred[:STEPS_A_SECOND])))
    backwards = _pushed(low[::-1], high[::-1], float(np.median(centred[-STEPS_A_SECOND:])))[::-1]
    path = _smoothed((forwards + backwards) / 2, EASE_S)
    low, high = corridor(np.maximum(np.abs(spare), LEEWAY * crop), 0)
    for reach_s in HURRIES_S:
        # A shortfall is spread over the reach, so that the push is whole at the frame that needs it.
        push = _spread(np.maximum(low - path, 0), reach_s) - _spread(np.maximum(path - high, 0), reach_s)
        path = path + _smoothed(push, reach_s)
    return np.clip(np.interp(steps, np.arange(len(path)), path), 0, travel)


def _pushed(low: Floats, high: Floats, liked: float) -> Floats:
    """It moves only when a wall moves it, from the place nearest the one liked where it can stay the longest."""
    floor, ceiling = np.maximum.accumulate(low), np.minimum.accumulate(high)
    last = np.count_nonzero(floor <= ceiling) - 1
    place = min(max(liked, floor[last]), ceiling[last])
    path = np.empty(len(low))
    for step, (least, most) in enumerate(zip(low.tolist(), high.tolist(), strict=True)):
        path[step] = place = min(max(place, least), most)
    return path


def _spread(values: Floats, reach_s: float) -> Floats:
    """The greatest within reach of each step."""
    reach = np.ones((2 * round(reach_s * STEPS_A_SECOND) + 1, 1), np.uint8)
    return np.asarray(cv2.dilate(values[:, None], reach), np.float64).ravel()


def _smoothed(path: Floats, reach_s: float) -> Floats:
    reach = round(reach_s * STEPS_A_SECOND)
    weights = np.hanning(2 * reach + 1)
    return np.convolve(np.pad(path, reach, "edge"), weights / weights.sum(), "valid")
