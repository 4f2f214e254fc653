"""Outlines people for the live picture, on a thread of its own."""

import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from nreal_observer.bridge.matte.learned.edges import refined
from nreal_observer.bridge.matte.learned.finder import LEAST_EFFORT, MAX_REQUESTS
from nreal_observer.bridge.matte.learned.hints import Hints
from nreal_observer.bridge.matte.learned.models import PoseModels
from nreal_observer.bridge.matte.learned.outline import Outline
from nreal_observer.bridge.matte.learned.tracker import Budget, PeopleTracker
from nreal_observer.bridge.matte.model_store import LITE
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import MILLISECOND

BUDGET = Budget(runs=2, searches=0.2, empty_searches=0.34)
EFFORT_BY_BACKLOG = (1, 0.4, 0.25, LEAST_EFFORT)  # by the number of later pictures that wait already
REUSE_NS = 50 * MILLISECOND  # at the least effort, one result serves two pictures at 30 fps


class LiveFinder:
    """An `OutlineFinder` whose thread works on a picture from its request on, while that waits for its poses.

    When the thread falls behind, it runs the model less often, and the drawing's quality stays as it is. An error on
    that thread is raised by `outlines`.
    """

    def __init__(self, models: PoseModels, *, must_keep_up: bool = True) -> None:
        """Without `must_keep_up`, as for a played file that waits for it, a backlog changes nothing."""
        self._must_keep_up = must_keep_up
        self.worker_ms = 0.0
        self._tracker = PeopleTracker(models)
        self._worker = ThreadPoolExecutor(1, "matte")
        self._requests: deque[tuple[int, Future[list[Outline]]]] = deque()
        self._request_count = 0
        self._last: tuple[int, tuple[int, ...], list[Outline]] = (0, (), [])  # time, shape and result; the thread's own

    def request(self, rgb: Image, t_ns: int, hints: Hints, *, effort: float) -> None:
        if len(self._requests) == MAX_REQUESTS:
            self._requests.popleft()[1].cancel()
        self._request_count += 1
        self._requests.append((t_ns, self._worker.submit(self._find, rgb, t_ns, hints, effort, self._request_count)))

    def is_ready(self, t_ns: int) -> bool:
        return all(result.done() for own_ns, result in self._requests if own_ns == t_ns)

    def outlines(self, rgb: Image, t_ns: int, hints: Hints, *, effort: float) -> list[Outline]:
        while self._requests and self._requests[0][0] != t_ns:
            self._requests.popleft()[1].cancel()
        if not self._requests:
            self.request(rgb, t_ns, hints, effort=effort)
        return self._requests.popleft()[1].result()

    def _find(self, rgb: Image, t_ns: int, hints: Hints, effort: float, number: int) -> list[Outline]:
        started_s = time.perf_counter()
        if self._must_keep_up:
            effort = min(effort, EFFORT_BY_BACKLOG[min(self._request_count - number, len(EFFORT_BY_BACKLOG) - 1)])
        tracked_ns, shape, outlines = self._last
        if effort > LEAST_EFFORT or shape != rgb.shape or not 0 < t_ns - tracked_ns < REUSE_NS:
            outlines = self._tracker.track(rgb, t_ns, hints, Budget(*(effort * share for share in BUDGET)))
            outlines = [refined(one, hints.style.sensitivity) for one in outlines]
            self._last = (t_ns, rgb.shape, outlines)
        self.worker_ms += 0.05 * (1000 * (time.perf_counter() - started_s) - self.worker_ms)
        return outlines


def live_finder(*, must_keep_up: bool = True) -> LiveFinder | UserError:
    """Returns a finder with the small model, or why there is none."""
    try:
        return LiveFinder(PoseModels.load(LITE), must_keep_up=must_keep_up)
    except UserError as error:
        return error
