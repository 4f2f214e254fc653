"""Checks the recordings' folder, and estimates how long a recording can go on before the disk is full."""

import shutil
import tempfile
from collections import deque
from pathlib import Path

from nreal_observer.bridge.take.folder import USUAL_BYTES_PER_S
from nreal_observer.calibration.base.errors import write_errors
from nreal_observer.calibration.base.output_files import refuse_inside_take, unused_path
from nreal_observer.calibration.base.units import SECOND

MEASURE_EVERY_NS = 2 * SECOND
MEASUREMENTS_KEPT = 15
WARN_AT_MINUTES = (10, 2)


def new_file(folder: Path, name: str) -> Path:
    """Checks that the folder can be written, and returns a path in it that is free now. It does not claim the name."""
    refuse_inside_take(folder)
    with write_errors(folder / name):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    return unused_path(folder / name)


class DiskWatch:
    """Measures the free space on the disks of some paths, and warns when ten minutes are left, and again at two."""

    def __init__(self, *paths: Path, usual_bytes_per_s: float = USUAL_BYTES_PER_S) -> None:
        self._usual_bytes_per_s = usual_bytes_per_s
        self.minutes_left: float | None = None
        self._paths = paths
        self._free_bytes: deque[tuple[int, int]] = deque(maxlen=MEASUREMENTS_KEPT)
        self._warned_at: set[int] = set()

    def poll(self, now_ns: int) -> str | None:
        """Updates `minutes_left` if that is due. Returns a warning if it has fallen below a new limit."""
        if self._free_bytes and now_ns - self._free_bytes[-1][0] < MEASURE_EVERY_NS:
            return None
        try:
            free = min(shutil.disk_usage(path).free for path in self._paths)
        except OSError:
            return None
        self._free_bytes.append((now_ns, free))
        then_ns, free_then = self._free_bytes[0]
        # The rate is measured over half a minute, so that another program's burst does not raise an alarm.
        is_measured = len(self._free_bytes) == MEASUREMENTS_KEPT
        rate = (free_then - free) * SECOND / (now_ns - then_ns) if is_measured else self._usual_bytes_per_s
        self.minutes_left = minutes = free / max(rate, USUAL_BYTES_PER_S / 30) / 60
        due = {limit for limit in WARN_AT_MINUTES if minutes < limit} - self._warned_at
        if not due:
            return None
        self._warned_at |= due
        left = f"about {minutes:.0f} minutes" if minutes >= 1.5 else "about a minute or less"
        return f"The disk is nearly full: {free / 1e6:.0f} MB are free, {left} of recording. Make room now."
