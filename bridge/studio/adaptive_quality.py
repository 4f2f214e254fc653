"""Lowers the drawing's quality while the laptop cannot keep up with the camera, and raises it when it can."""

from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.calibration.base.units import MILLISECOND, SECOND

WINDOW_NS, MIN_WINDOW_FRAMES = 400 * MILLISECOND, 6
# How many frames wait. One may wait even on a quick laptop, as frames do not arrive evenly.
BEHIND, FAR_BEHIND = 1.3, 3.5
LAST_STEP_SHARE = 0.4  # of the frames that may wait
CATCHING_UP = 0.93  # frames this much closer together than the camera's will clear the queue
RAISE_AFTER_NS, MAX_RAISE_AFTER_NS = 3 * SECOND, 200 * SECOND
HEADROOM_SHARE, OVERLOAD_SHARE = 0.7, 0.85  # of the frame period, spent locating or drawing
MIN_DRAWING_SHARE = 0.1  # if drawing takes less of the time than this, a lower quality would not help


class LoadSample(NamedTuple):
    """The load that one frame caused."""

    t_ns: int  # when it was finished
    waiting: int  # the number of frames that wait behind it
    busy_ns: int  # the longer of the times spent on locating and on drawing it, which have a thread each
    drawing_ns: int
    max_waiting: float = 0  # how many frames may wait before one is lost


class AdaptiveQuality:
    """Chooses the live quality from the recent load, one step at a time, unless the user has fixed it.

    It tries a higher quality after 3 s with time to spare. Each try that fails doubles that wait, up to 200 s.
    """

    def __init__(self, fixed: Quality | None = None) -> None:
        self.quality = Quality.LIVE if fixed is None else fixed
        self._is_fixed = fixed is not None
        self._raise_after_ns = RAISE_AFTER_NS
        self._was_raised = False
        self._headroom_ns = 0
        self._window: list[LoadSample] = []

    @property
    def is_lowered(self) -> bool:
        return not self._is_fixed and self.quality < Quality.LIVE

    def on_frame(self, load: LoadSample, period_ns: float) -> None:
        if self._is_fixed:
            return
        self._window.append(load)
        if load.t_ns - self._window[0].t_ns >= WINDOW_NS and len(self._window) >= MIN_WINDOW_FRAMES:
            window, self._window = self._window, self._window[-1:]
            self._adapt(window, period_ns)

    def _adapt(self, window: list[LoadSample], period_ns: float) -> None:
        # Medians, so that one stall, as when a shader is compiled, is not taken for a slow laptop.
        interval_ns = median(after.t_ns - before.t_ns for before, after in pairwise(window))
        busy_ns, drawing_ns = median(one.busy_ns for one in window), median(one.drawing_ns for one in window)
        waiting = fmean(one.waiting for one in window)
        if self.quality > Quality.LOW:
            is_behind = waiting >= (BEHIND if busy_ns > OVERLOAD_SHARE * period_ns else FAR_BEHIND)
        else:  # viewers notice that the lowest quality has no shadows, so it waits until frames are about to be lost
            is_behind = waiting >= max(FAR_BEHIND, LAST_STEP_SHARE * window[-1].max_waiting)
        has_headroom = not is_behind and waiting < FAR_BEHIND and busy_ns < HEADROOM_SHARE * period_ns
        self._headroom_ns = self._headroom_ns + window[-1].t_ns - window[0].t_ns if has_headroom else 0
        is_falling_behind = is_behind and interval_ns > CATCHING_UP * period_ns
        if is_falling_behind and drawing_ns > MIN_DRAWING_SHARE * interval_ns and self.quality > min(Quality):
            self.quality = Quality(self.quality - 1)
            if self._was_raised:
                self._raise_after_ns = min(2 * self._raise_after_ns, MAX_RAISE_AFTER_NS)
            self._was_raised = False
        elif self.is_lowered and self._headroom_ns >= self._raise_after_ns:
            self.quality, self._was_raised, self._headroom_ns = Quality(self.quality + 1), True, 0
