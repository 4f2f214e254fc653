"""Lowers the drawing's quality while the laptop cannot keep up with the camera, and raises it when it can."""

from itertools import pairwise
from statistics import median

from nreal_observer.bridge.render.quality import Quality
from nreal_observer.calibration.units import MILLISECOND, SECOND

BEHIND_PICTURES = 2
LOWER_AFTER_NS, LEAST_PICTURES = 400 * MILLISECOND, 6
CATCHING_UP = 0.93  # pictures this much closer together than the camera's will clear the queue
RAISE_AFTER_NS, MAX_RAISE_AFTER_NS = 3 * SECOND, 200 * SECOND
ROOMY_SHARE = 0.7  # of the time, spent composing
WORTHWHILE_SHARE = 0.1  # of the time, spent drawing; below it, the trouble lies elsewhere


class Governor:
    def __init__(self, fixed: Quality | None = None) -> None:
        self.quality = Quality.LIVE if fixed is None else fixed
        self._is_fixed = fixed is not None
        self._raise_after_ns = RAISE_AFTER_NS
        self._was_raised = False
        self._is_behind = False
        self._times_ns: list[int] = []  # of the pictures since it last fell behind, caught up or decided
        self._busy_ns = self._drawing_ns = 0

    @property
    def is_lowered(self) -> bool:
        return not self._is_fixed and self.quality < Quality.LIVE

    def hear(self, now_ns: int, period_ns: float, waiting: int, busy_ns: int, drawing_ns: int) -> None:
        """After each picture, with how many wait behind it and what it took."""
        is_behind = waiting >= (1 if self._is_behind else BEHIND_PICTURES)
        if self._times_ns and is_behind == self._is_behind and not self._is_fixed:
            self._times_ns.append(now_ns)
            self._busy_ns, self._drawing_ns = self._busy_ns + busy_ns, self._drawing_ns + drawing_ns
            if not (self._consider_lowering(period_ns) if is_behind else self._consider_raising()):
                return
        self._times_ns, self._is_behind, self._busy_ns, self._drawing_ns = [now_ns], is_behind, 0, 0

    def _consider_lowering(self, period_ns: float) -> bool:
        span_ns = self._times_ns[-1] - self._times_ns[0]
        if span_ns < LOWER_AFTER_NS or len(self._times_ns) < LEAST_PICTURES:
            return False
        # The median, so that one stall, as when a shader is compiled, is not taken for a slow laptop.
        is_slow = median(b - a for a, b in pairwise(self._times_ns)) > CATCHING_UP * period_ns
        if is_slow and self._drawing_ns > WORTHWHILE_SHARE * span_ns and self.quality > min(Quality):
            self.quality = Quality(self.quality - 1)
            # Each time that raising it proves too much, the next try waits longer.
            self._raise_after_ns = min(self._raise_after_ns << self._was_raised, MAX_RAISE_AFTER_NS)
            self._was_raised = False
        return True

    def _consider_raising(self) -> bool:
        span_ns = self._times_ns[-1] - self._times_ns[0]
        if span_ns < self._raise_after_ns:
            return False
        if self.is_lowered and self._busy_ns < ROOMY_SHARE * span_ns:
            self.quality, self._was_raised = Quality(self.quality + 1), True
        return True
