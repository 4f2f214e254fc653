"""Lowers the drawing's quality while the laptop cannot keep up with the camera, and raises it when it can."""

from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from nreal_observer.bridge.render.quality import Quality
from nreal_observer.calibration.units import MILLISECOND, SECOND

WINDOW_NS, LEAST_PICTURES = 400 * MILLISECOND, 6
# How many pictures wait. One always may, as each is held until the poses around it have come.
BEHIND, FAR_BEHIND = 1.3, 3.5
CATCHING_UP = 0.93  # pictures this much closer together than the camera's will clear the queue
RAISE_AFTER_NS, MAX_RAISE_AFTER_NS = 3 * SECOND, 200 * SECOND
ROOMY_SHARE, FULL_SHARE = 0.7, 0.85  # of the time, spent composing
WORTHWHILE_SHARE = 0.1  # of the time, spent drawing; below it, the trouble lies elsewhere


class Heard(NamedTuple):
    t_ns: int
    waiting: int
    busy_ns: int
    drawing_ns: int


class Governor:
    def __init__(self, fixed: Quality | None = None) -> None:
        self.quality = Quality.LIVE if fixed is None else fixed
        self._is_fixed = fixed is not None
        self._raise_after_ns = RAISE_AFTER_NS
        self._was_raised = False
        self._calm_ns = 0
        self._window: list[Heard] = []

    @property
    def is_lowered(self) -> bool:
        return not self._is_fixed and self.quality < Quality.LIVE

    def hear(self, now_ns: int, period_ns: float, waiting: int, busy_ns: int, drawing_ns: int) -> None:
        """After each picture, with how many wait behind it and what it took."""
        if self._is_fixed:
            return
        self._window.append(Heard(now_ns, waiting, busy_ns, drawing_ns))
        if now_ns - self._window[0].t_ns >= WINDOW_NS and len(self._window) >= LEAST_PICTURES:
            window, self._window = self._window, self._window[-1:]
            self._judge(window, period_ns)

    def _judge(self, window: list[Heard], period_ns: float) -> None:
        # Medians, so that one stall, as when a shader is compiled, is not taken for a slow laptop.
        beat_ns = median(after.t_ns - before.t_ns for before, after in pairwise(window))
        busy_ns, drawing_ns = median(one.busy_ns for one in window), median(one.drawing_ns for one in window)
        waiting = fmean(one.waiting for one in window)
        # The last step gives up the shadows, which shows, so it waits until there is no doubt.
        is_plain = busy_ns > FULL_SHARE * period_ns and self.quality > Quality.LOW
        is_behind = waiting >= (BEHIND if is_plain else FAR_BEHIND)
        is_calm = not is_behind and busy_ns < ROOMY_SHARE * period_ns
        self._calm_ns = self._calm_ns + window[-1].t_ns - window[0].t_ns if is_calm else 0
        is_losing = is_behind and beat_ns > CATCHING_UP * period_ns
        if is_losing and drawing_ns > WORTHWHILE_SHARE * beat_ns and self.quality > min(Quality):
            self.quality = Quality(self.quality - 1)
            # Each time that raising it proves too much, the next try waits longer.
            self._raise_after_ns = min(self._raise_after_ns << self._was_raised, MAX_RAISE_AFTER_NS)
            self._was_raised = False
        elif self.is_lowered and self._calm_ns >= self._raise_after_ns:
            self.quality, self._was_raised, self._calm_ns = Quality(self.quality + 1), True, 0
