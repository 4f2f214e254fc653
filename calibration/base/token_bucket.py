"""A rate limiter."""

from nreal_observer.calibration.base.units import SECOND


class TokenBucket:
    """Limits a rate: it allows `burst` events at once, and after that `per_second` events each second."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._each_ns = int(SECOND // per_second)
        self._slack_ns = burst * self._each_ns
        self._paid_until_ns = 0

    def spend(self, now_ns: int, count: int = 1) -> None:
        self._paid_until_ns = max(self._paid_until_ns, now_ns) + count * self._each_ns

    def is_spent(self, now_ns: int) -> bool:
        """Returns whether the bucket is empty, so that the next event should wait or be dropped."""
        return self._paid_until_ns - now_ns >= self._slack_ns
