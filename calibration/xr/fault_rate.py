"""Tells a fault that lasts from one that happens once."""

import math

MEMORY_SECONDS = 0.5
MAX_FRAME_SECONDS = 0.07  # so that no single frame decides
HIGH, LOW = 0.3, 0.05  # shares of the recent frames


class FaultRate:
    """The share of recent frames that had a fault. Once `is_high` is set, it stays so until faults are rare again."""

    def __init__(self) -> None:
        self.is_high = False
        self._share = 0.0

    def add(self, has_fault: bool, seconds: float) -> None:
        self._share += (has_fault - self._share) * (1 - math.exp(-min(seconds, MAX_FRAME_SECONDS) / MEMORY_SECONDS))
        self.is_high = self._share > (LOW if self.is_high else HIGH)
