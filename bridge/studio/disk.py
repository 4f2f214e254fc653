"""Says how long the disk will last, and warns before it fills."""

import shutil
from collections import deque
from pathlib import Path

from nreal_observer.calibration.units import SECOND

LOOK_EVERY_NS = 2 * SECOND
LOOKS_KEPT = 15
USUAL_BYTES_PER_S = 3e6  # until it has been measured: a 1080p recording and its take
WARN_AT_MINUTES = (10, 2)


class DiskWatch:
    def __init__(self, *paths: Path) -> None:
        self.minutes_left: float | None = None
        self._paths = paths
        self._looks: deque[tuple[int, int]] = deque(maxlen=LOOKS_KEPT)
        self._warned_at: set[int] = set()

    def look(self, now_ns: int) -> str | None:
        """Returns a warning, if one is due."""
        if self._looks and now_ns - self._looks[-1][0] < LOOK_EVERY_NS:
            return None
        try:
            free = min(shutil.disk_usage(path).free for path in self._paths)
        except OSError:
            return None
        self._looks.append((now_ns, free))
        then_ns, free_then = self._looks[0]
        # Over half a minute, so that another program's burst does not raise an alarm.
        is_measured = len(self._looks) == LOOKS_KEPT
        rate = (free_then - free) * SECOND / (now_ns - then_ns) if is_measured else USUAL_BYTES_PER_S
        self.minutes_left = minutes = free / max(rate, USUAL_BYTES_PER_S / 30) / 60
        due = {limit for limit in WARN_AT_MINUTES if minutes < limit} - self._warned_at
        if not due:
            return None
        self._warned_at |= due
        left = f"about {minutes:.0f} minutes" if minutes >= 1.5 else "about a minute or less"
        return f"The disk is nearly full: {free / 1e6:.0f} MB are free, {left} of recording. Make room now."
