"""Lowers the drawing's quality while the laptop cannot keep up with the camera, and raises it when it can."""

from nreal_observer.bridge.render.quality import Quality
from nreal_observer.calibration.units import MILLISECOND, SECOND

BEHIND_PICTURES = 2
LOWER_AFTER_NS = 400 * MILLISECOND
RAISE_AFTER_NS, MAX_RAISE_AFTER_NS = 5 * SECOND, 160 * SECOND
ROOMY_SHARE = 0.55  # of the time, spent composing
WORTHWHILE_SHARE = 0.1  # of the time, spent drawing; below it, the trouble lies elsewhere


class Governor:
    def __init__(self, fixed: Quality | None = None) -> None:
        self.quality = Quality.LIVE if fixed is None else fixed
        self._is_fixed = fixed is not None
        self._raise_after_ns = RAISE_AFTER_NS
        self._was_raised = False
        self._is_behind = False
        self._since_ns: int | None = None
        self._waiting_then = 0
        self._busy_ns = self._drawing_ns = 0

    @property
    def is_lowered(self) -> bool:
        return not self._is_fixed and self.quality < Quality.LIVE

    def hear(self, now_ns: int, waiting: int, busy_ns: int, drawing_ns: int) -> None:
        """After each picture, with how many wait behind it and what it took."""
        is_behind = waiting >= (1 if self._is_behind else BEHIND_PICTURES)
        if self._is_fixed:
            return None
        if self._since_ns is None or is_behind != self._is_behind:
            return self._start(now_ns, waiting, is_behind)
        self._busy_ns, self._drawing_ns = self._busy_ns + busy_ns, self._drawing_ns + drawing_ns
        span_ns = now_ns - self._since_ns
        if is_behind and span_ns >= LOWER_AFTER_NS:
            is_catching_up = waiting < self._waiting_then - 1
            if not is_catching_up and self._drawing_ns > WORTHWHILE_SHARE * span_ns and self.quality > min(Quality):
                self.quality = Quality(self.quality - 1)
                # Each time that raising it proves too much, the next try waits longer.
                self._raise_after_ns = min(self._raise_after_ns << self._was_raised, MAX_RAISE_AFTER_NS)
                self._was_raised = False
            self._start(now_ns, waiting, is_behind)
        elif not is_behind and span_ns >= self._raise_after_ns:
            if self.is_lowered and self._busy_ns < ROOMY_SHARE * span_ns:
                self.quality, self._was_raised = Quality(self.quality + 1), True
            self._start(now_ns, waiting, is_behind)
        return None

    def _start(self, now_ns: int, waiting: int, is_behind: bool) -> None:
        self._since_ns, self._waiting_then, self._is_behind = now_ns, waiting, is_behind
        self._busy_ns = self._drawing_ns = 0
