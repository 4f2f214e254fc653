"""Plans a crop that follows the action. It knows the whole take, so it can start each move before it is needed."""

from collections.abc import Sequence
from fractions import Fraction

import cv2
import numpy as np

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.calibration.base.arrays import Flags, Floats, Ints
from nreal_observer.calibration.base.units import SECOND

STEADY_NS = SECOND  # whether a subject fits is judged over this long before and after, so that the crop does not waver
TIGHT = 0.04  # of the crop. A subject that lacks no more room than this still fits, as its box has empty corners
STEPS_PER_SECOND = 50
MARGIN = 0.1  # the share of the crop that is kept clear on each side where there is room
LEEWAY = 0.03  # content that fills the crop may move by this share of it before the crop follows
EASE_S = 0.9  # a move starts this long before it is needed
FAST_MOVES_S = (0.45, 0.25)  # shorter moves, for content that would still leave the crop


def framed_area(times_ns: Ints, subjects: Floats, crop: tuple[int, int]) -> Floats:
    """Returns for each time the area that the crop should hold, or NaN if there is none.

    `subjects` has each one's left, top, right and bottom at each time, with the most important first. The area holds
    the first that is in view, and then each further one that fits in as well for most of the time round then.
    """
    size, count = np.array(crop), len(times_ns)
    # The crop's left and top may lie between these.
    low, high, main = np.full((count, 2), -np.inf), np.full((count, 2), np.inf), np.full((count, 4), np.nan)
    before, after = (times_ns.searchsorted(times_ns + side * STEADY_NS) for side in (-1, 1))
    for boxes in subjects:
        # A crop that cannot hold a subject lies inside it.
        own_low, own_high = np.sort([boxes[:, :2], boxes[:, 2:] - size], axis=0)
        is_seen, is_first = np.isfinite(boxes[:, 0]), np.isnan(main[:, 0])
        fits = ((own_low <= high + TIGHT * size) & (own_high >= low - TIGHT * size)).all(axis=1)
        votes = np.concatenate([[0], np.cumsum(np.where(fits, 1, -1) * is_seen)])
        is_held = (is_seen & (is_first | (votes[after] > votes[before])))[:, None]
        low, high = np.where(is_held, own_low.clip(low, high), low), np.where(is_held, own_high.clip(low, high), high)
        main[is_first] = boxes[is_first]
    # Of a main subject that is too large, the crop shows the middle of its top, where a figure has its head.
    preferred = np.column_stack([(main[:, 0] + main[:, 2] - size[0]) / 2, main[:, 1]]).clip(low, high)
    is_too_large = main[:, 2:] - main[:, :2] > size
    low, high = np.where(is_too_large, preferred, low), np.where(is_too_large, preferred, high)
    return np.where(np.isnan(main), np.nan, np.hstack([high, low + size]))


def _crop_size(size: tuple[int, int], aspect: Fraction | float) -> tuple[int, int]:
    """Returns the largest size with even sides and this ratio of width to height."""
    width, height = size
    across, down = min(width, round(height * aspect / 2) * 2), min(height, round(width / aspect / 2) * 2)
    return max(across // 2 * 2, min(width, 2)), max(down // 2 * 2, min(height, 2))


def crop_path(
    times_ns: Sequence[int],
    action: Sequence[Sequence[float] | None],
    size: tuple[int, int],
    aspect: Fraction | float,
) -> list[Rectangle]:
    """Returns a smooth crop for each frame of this size. `action` gives its content's left, top, right and bottom."""
    if not len(times_ns):
        return []
    crop = _crop_size(size, aspect)
    steps = (np.array(times_ns, np.int64) - min(times_ns)).astype(np.float64) * (STEPS_PER_SECOND / SECOND)
    boxes = np.array([(np.nan,) * 4 if box is None else box for box in action], np.float64)
    boxes = np.clip(boxes, 0, size * 2)
    seen = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    lefts, tops = (
        np.rint(_follow(steps, seen, boxes[seen, axis], boxes[seen, axis + 2], crop[axis], size[axis])).astype(int)
        for axis in (0, 1)
    )
    return [Rectangle(x, y, x + crop[0], y + crop[1]) for x, y in zip(lefts.tolist(), tops.tolist(), strict=True)]


def _follow(steps: Floats, seen: Flags, starts: Floats, ends: Floats, crop: int, whole: int) -> Floats:
    """Returns where the crop starts along one axis, for each frame."""
    travel = whole - crop
    if travel <= 1 or not seen.any():
        return np.full(len(steps), travel // 2, np.float64)
    centred, spare = (starts + ends - crop) / 2, (crop - (ends - starts)) / 2
    at = np.rint(steps[seen]).astype(int)

    def corridor(slack: Floats, reach_s: float) -> tuple[Floats, Floats]:
        """Returns the bounds of a path that, once smoothed over this reach, is within `slack` of the content."""
        low, high = np.zeros(round(steps.max()) + 1), np.full(round(steps.max()) + 1, float(travel))
        np.maximum.at(low, at, np.clip(centred - slack, 0, travel))
        np.minimum.at(high, at, np.clip(centred + slack, 0, travel))
        low[:], high[:] = _running_max(low, reach_s), -_running_max(-high, reach_s)
        middle = (low + high) / 2  # used where the bounds cross
        return np.minimum(low, middle), np.maximum(high, middle)

    low, high = corridor(np.maximum(spare - MARGIN * crop, LEEWAY * crop), EASE_S)
    # A lazy path lags the content. One that runs backwards in time leads by as much, so their mean is in step.
    forwards = _lazy_path(low, high, float(np.median(centred[:STEPS_PER_SECOND])))
    backwards = _lazy_path(low[::-1], high[::-1], float(np.median(centred[-STEPS_PER_SECOND:])))[::-1]
    path = _smoothed((forwards + backwards) / 2, EASE_S)
    low, high = corridor(np.maximum(np.abs(spare), LEEWAY * crop), 0)
    for reach_s in FAST_MOVES_S:
        # A shortfall is spread over the reach, so that the push is whole at the frame that needs it.
        push = _running_max(np.maximum(low - path, 0), reach_s) - _running_max(np.maximum(path - high, 0), reach_s)
        path = path + _smoothed(push, reach_s)
    return np.clip(np.interp(steps, np.arange(len(path)), path), 0, travel)


def _lazy_path(low: Floats, high: Floats, preferred: float) -> Floats:
    """Returns a path that moves only when a bound forces it.

    It starts at the place where it can stay longest, and of several such places at the one nearest to `preferred`.
    """
    floor, ceiling = np.maximum.accumulate(low), np.minimum.accumulate(high)
    last = np.count_nonzero(floor <= ceiling) - 1
    place = min(max(preferred, floor[last]), ceiling[last])
    path = np.empty(len(low))
    for step, (least, most) in enumerate(zip(low.tolist(), high.tolist(), strict=True)):
        path[step] = place = min(max(place, least), most)
    return path


def _running_max(values: Floats, reach_s: float) -> Floats:
    """Returns the greatest value within reach of each step."""
    reach = np.ones((2 * round(reach_s * STEPS_PER_SECOND) + 1, 1), np.uint8)
    return np.asarray(cv2.dilate(values[:, None], reach), np.float64).ravel()


def _smoothed(path: Floats, reach_s: float) -> Floats:
    reach = round(reach_s * STEPS_PER_SECOND)
    weights = np.hanning(2 * reach + 1)
    return np.convolve(np.pad(path, reach, "edge"), weights / weights.sum(), "valid")
