"""A limit on a rate."""

from nreal_observer.calibration.units import SECOND


class Allowance:
    """Lets a burst through at once, and after that only so many a second."""

    def __init__(self, per_second: int, burst: int) -> None:
        self._each_ns = SECOND // per_second
        self._slack_ns = burst * self._each_ns
        self._paid_until_ns = 0

    def spend(self, now_ns: int, count: int = 1) -> None:
        self._paid_until_ns = max(self._paid_until_ns, now_ns) + count * self._each_ns

    def is_spent(self, now_ns: int) -> bool:
        return self._paid_until_ns - now_ns >= self._slack_ns
