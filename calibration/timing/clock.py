"""Puts a sender's own timestamps on our clock, from arrival times alone."""

from nreal_observer.calibration.base.units import SECOND

MAX_DRIFT = 200e-6  # two cheap crystals differ by less
MAX_LATENESS_NS = 3 * SECOND  # a longer delay is taken for a jump in the sender's clock


class ArrivalClock:
    """Converts timestamps with the offset of the quickest delivery, so a burst after a stall keeps its spacing."""

    def __init__(self) -> None:
        self._offset_ns = 0
        self._last: tuple[int, int] | None = None  # the sender's time and ours

    def local_ns(self, sender_ns: int, arrived_ns: int) -> int:
        """Returns our time for the sender's timestamp. The results always increase."""
        offset_ns = arrived_ns - sender_ns
        if self._last and self._last[0] < sender_ns and offset_ns - self._offset_ns < MAX_LATENESS_NS:
            # The offset may rise slowly. Otherwise a sender with a slow clock would seem later and later.
            offset_ns = min(offset_ns, self._offset_ns + round((sender_ns - self._last[0]) * MAX_DRIFT))
        self._offset_ns = offset_ns
        local_ns = max(sender_ns + offset_ns, self._last[1] + 1) if self._last else arrived_ns
        self._last = (sender_ns, local_ns)
        return local_ns
