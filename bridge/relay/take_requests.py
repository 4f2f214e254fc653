"""Limits how often an app may ask to start or stop a take."""

from collections.abc import Iterator

from nreal_observer.bridge.ipc.events import RecordingRequested
from nreal_observer.calibration.base.token_bucket import TokenBucket

REQUESTS_PER_SECOND, REQUESTS_AT_ONCE = 0.5, 4


class TakeRequests:
    """Holds one headset's requests until its rate allows them. None is simply dropped, as a lost stop fills a disk."""

    def __init__(self) -> None:
        self._limit = TokenBucket(REQUESTS_PER_SECOND, REQUESTS_AT_ONCE)
        self._waiting: list[RecordingRequested] = []  # at most a stop, and then a start

    def add(self, request: RecordingRequested) -> None:
        """Adds a request. A start replaces a waiting start, and a stop replaces all that waits."""
        self._waiting = [*(older for older in self._waiting if request.start and not older.start), request]

    def clear(self) -> None:
        self._waiting = []

    def pop_allowed(self, now_ns: int) -> Iterator[RecordingRequested]:
        while self._waiting and not self._limit.is_spent(now_ns):
            self._limit.spend(now_ns)
            yield self._waiting.pop(0)
