"""Plans a crop that follows the content. It knows the whole take, so it can start each move before it is needed."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import groupby

import cv2
import numpy as np

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.offline.canvas import OutputCanvas
from nreal_observer.bridge.offline.timeline import RenderTimeline
from nreal_observer.calibration.base.arrays import Flags, Floats
from nreal_observer.calibration.base.units import SECOND

FIND_CONTENT_EVERY_NS = SECOND // 10
STEPS_PER_SECOND = 50
MARGIN = 0.1  # the share of the crop that is kept clear on each side where there is room
LEEWAY = 0.03  # content that fills the crop may move by this share of it before the crop follows
EASE_S = 0.9  # a move starts this long before it is needed
FAST_MOVES_S = (0.45, 0.25)  # shorter moves, for content that would still leave the crop


def follow_content(
    timeline: RenderTimeline,
    canvas: OutputCanvas,
    content_area: Callable[[int, int], Rectangle | None],
    progress: Callable[[str, float], None],
) -> list[Rectangle]:
    """Returns the crop of each frame of a render. `content_area` finds the content for a camera and a time."""
    every = max(round(FIND_CONTENT_EVERY_NS / timeline.period_ns), 1)
    crops: list[Rectangle] = []
    # Each shot has its own path, so that the crop jumps at a cut and does not glide across it.
    for camera, shot in groupby(timeline.frame_times_ns, lambda t_ns: timeline.cut_at(t_ns)[0]):
        times_ns = list(shot)
        areas: list[Rectangle | None] = []
        for t_ns in times_ns[::every]:
            progress("Following the action", (len(crops) + len(areas)) / len(timeline.frame_times_ns))
            areas += [content_area(camera, t_ns)] * every
        path = crop_path(times_ns, areas[: len(times_ns)], canvas.whole, canvas.shown[0] / canvas.shown[1])
        crops += [canvas.crop_from(crop.left, crop.top) for crop in path]
    return crops


def _crop_size(size: tuple[int, int], aspect: Fraction | float) -> tuple[int, int]:
    """Returns the largest size with even sides and this ratio of width to height."""
    width, height = size
    across, down = min(width, round(height * aspect / 2) * 2), min(height, round(width / aspect / 2) * 2)
    return max(across // 2 * 2, min(width, 2)), max(down // 2 * 2, min(height, 2))


def crop_path(
    times_ns: Sequence[int],
    action: Sequence[tuple[float, float, float, float] | None],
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
