"""Estimates when a stock app sent each sample.

The samples carry no time, but they are sent at a steady rate, and the network can only delay them. So on a plot of
arrival time against count, the send times are the line that runs just under all the points.
An app that sends on frame boundaries slips by a frame now and then, and never makes it up: the line has steps.
"""

import math
from collections import deque
from collections.abc import Iterable
from itertools import islice, pairwise
from operator import sub
from typing import Generic, TypeVar

from nreal_observer.calibration.base.units import MILLISECOND, SECOND

WINDOW, MIN_SAMPLES, REFIT_EVERY = 90, 8, 4
SHORTEST_PERIOD_NS, LONGEST_PERIOD_NS = 4 * MILLISECOND, 110 * MILLISECOND  # anything else is no steady stream
MAX_STALL_NS = 3 * SECOND
BURST_GAP = 0.6  # in periods: samples closer than this were held up together
# The line steps up once the last few samples all lie above it by, in sum, this many times the link's usual jitter.
STEP_EVIDENCE, STEP_SAMPLES = 6.0, 8

Item = TypeVar("Item")


class SendTimes(Generic[Item]):
    """Gives each item of one stream its estimated send time.

    An item that is over a period late is held briefly. If a burst follows and catches up, the network stalled, and the
    burst is spread out again. If none does, the app itself paused, and the line starts again.
    """

    def __init__(self) -> None:
        self._count = 0
        self._arrivals: deque[tuple[int, int]] = deque(maxlen=WINDOW)
        self._period_ns: float | None = None
        self._origin: tuple[int, int] = (0, 0)  # a count on the line, and its time
        self._held: list[tuple[int, int, Item]] = []  # count, arrival and item
        self._last_ns: int | None = None
        self._jitter_ns = 0.0
        self._stepped_at = 0

    def add(self, arrived_ns: int, item: Item) -> list[tuple[int, Item]]:
        """Adds an item. Returns the items whose times are now known, in order and with those times."""
        settled = self.settle(arrived_ns)
        self._count += 1
        self._held.append((self._count, arrived_ns, item))
        lateness_ns = arrived_ns - self._on_line(self._count) if self._period_ns else 0
        if self._period_ns is None or lateness_ns <= self._period_ns:
            return settled + self._release()
        return settled + (self.flush() if lateness_ns > MAX_STALL_NS or len(self._held) > 4 * WINDOW else [])

    def settle(self, now_ns: int) -> list[tuple[int, Item]]:
        """Returns the held items if their burst has ended without catching up."""
        is_over = self._held and self._period_ns and now_ns - self._held[-1][1] > BURST_GAP * self._period_ns
        return self.flush() if is_over else []

    def flush(self) -> list[tuple[int, Item]]:
        """Returns the held items, and starts the line again at the last of them."""
        if not self._held:
            return []
        has_slowed = len(self._arrivals) < MIN_SAMPLES  # a second pause so soon means that the rate has changed
        self._arrivals.clear()
        self._origin = self._held[-1][:2]
        released = self._release()
        if has_slowed:
            self._period_ns = None
        return released

    def _on_line(self, count: int) -> int:
        assert self._period_ns
        return self._origin[1] + round((count - self._origin[0]) * self._period_ns)

    def _release(self) -> list[tuple[int, Item]]:
        held, self._held = self._held, []
        released = []
        for count, arrived_ns, item in held:
            self._arrivals.append((count, arrived_ns))
            if self._period_ns and arrived_ns < self._on_line(count):
                self._origin = (count, arrived_ns)
            elif self._period_ns and len(held) == 1:
                self._step_up()
            t_ns = self._on_line(count) if self._period_ns else arrived_ns
            self._last_ns = t_ns if self._last_ns is None else max(t_ns, self._last_ns + 1)
            released.append((self._last_ns, item))
        if held and len(self._arrivals) >= MIN_SAMPLES and self._count % REFIT_EVERY == 0:
            self._refit()
        return released

    def _step_up(self) -> None:
        above_ns = math.inf
        for run, (count, arrived_ns) in enumerate(islice(reversed(self._arrivals), STEP_SAMPLES), 1):
            above_ns = min(above_ns, arrived_ns - self._on_line(count))
            if run * above_ns > STEP_EVIDENCE * self._jitter_ns:
                self._origin = (self._origin[0], self._origin[1] + round(above_ns))
                self._stepped_at = count
                return

    def _refit(self) -> None:
        """Fits the line again.

        The nearest line under all the points is the edge of their lower hull at their middle.
        """
        hull = _lower_hull(self._arrivals)
        middle = (hull[0][0] + hull[-1][0]) / 2
        start, end = next(edge for edge in pairwise(hull) if edge[1][0] >= middle)
        period_ns = (end[1] - start[1]) / (end[0] - start[0])
        # An edge from before a step would undo it.
        is_after_step = self._period_ns is None or start[0] >= self._stepped_at
        self._origin = end if is_after_step else (self._count, self._on_line(self._count))
        self._period_ns = period_ns if SHORTEST_PERIOD_NS <= period_ns <= LONGEST_PERIOD_NS else None
        # Only the link can bring two samples closer than the app sends them. A low quantile is a gap with no slip.
        times = [arrived_ns for _, arrived_ns in self._arrivals]
        gaps = sorted(map(sub, times[1:], times))
        low = len(gaps) // 3
        self._jitter_ns = 3 * (low * gaps[low] - sum(gaps[:low])) / len(gaps)


def _lower_hull(points: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    hull: list[tuple[int, int]] = []
    for x, y in points:
        while len(hull) > 1:
            (x0, y0), (x1, y1) = hull[-2], hull[-1]
            if (y1 - y0) * (x - x1) < (y - y1) * (x1 - x0):
                break
            hull.pop()
        hull.append((x, y))
    return hull
