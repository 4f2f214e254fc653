"""Puts a sender's own timestamps on our clock, from arrival times alone."""

from nreal_observer.calibration.units import SECOND

MAX_DRIFT = 200e-6  # two cheap crystals differ by less
MAX_LATENESS_NS = 3 * SECOND  # anything later is taken for a jump in the sender's clock


class ArrivalClock:
    """Keeps the sender's spacing, at the offset of the quickest delivery, so a burst after a stall is spread out."""

    def __init__(self) -> None:
        self._offset_ns = 0
        self._last: tuple[int, int] | None = None  # the sender's time and ours

    def local_ns(self, sender_ns: int, arrived_ns: int) -> int:
        offset_ns = arrived_ns - sender_ns
        if self._last and self._last[0] < sender_ns and offset_ns - self._offset_ns < MAX_LATENESS_NS:
            # The offset may creep up, or a sender with a slow clock would seem ever later.
            offset_ns = min(offset_ns, self._offset_ns + round((sender_ns - self._last[0]) * MAX_DRIFT))
        self._offset_ns = offset_ns
        local_ns = max(sender_ns + offset_ns, self._last[1] + 1) if self._last else arrived_ns
        self._last = (sender_ns, local_ns)
        return local_ns
