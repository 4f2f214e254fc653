"""Queues the frames for one client, and paces them."""

from collections import Counter, OrderedDict
from collections.abc import Hashable
from itertools import count

from nreal_observer.calibration.base.units import MILLISECOND

# Nreal's client reads every frame in one socket read as a copy of the first, so frames need a pause between them.
FRAME_GAP_NS = 5 * MILLISECOND
MAX_WAITING = 2000  # ten seconds of frames
MAX_SHARE = 600  # one sender is slowed down when it has caused this many of them


class Outbox:
    """One queue in order of arrival, in which a newer value takes the place of the one still waiting.

    So an object has one place at most, and goes to the back after its turn. It cannot starve another, or an RPC.
    """

    def __init__(self) -> None:
        self.gap_ns = FRAME_GAP_NS
        self.replaced = 0
        self.overflowed = False
        self.is_blocked = False  # the client is not reading what it is sent
        self.shares: Counter[Hashable] = Counter()  # counts the frames that are never dropped, by their cause
        self._waiting: OrderedDict[Hashable, tuple[bytes, Hashable]] = OrderedDict()
        self._unique_keys = count()
        self._gap_ends_ns = 0

    def put(self, frame: bytes, replaces: Hashable | None = None, cause: Hashable = None) -> None:
        """Queues a frame. If there is no room, it sets `overflowed`, and the client must then be disconnected."""
        key = next(self._unique_keys) if replaces is None else (replaces,)
        if key in self._waiting:
            self.replaced += 1
        elif len(self._waiting) >= MAX_WAITING:
            self.overflowed = True
            return
        if replaces is not None:
            cause = None
        elif cause is not None:
            self.shares[cause] += 1
        self._waiting[key] = (frame, cause)

    @property
    def due_ns(self) -> int | None:
        return self._gap_ends_ns if self._waiting else None

    def take(self, now_ns: int) -> bytes | None:
        if not self._waiting or now_ns < self._gap_ends_ns:
            return None
        frame, cause = self._waiting.popitem(last=False)[1]
        if cause is not None:
            self.shares[cause] -= 1
            if not self.shares[cause]:
                del self.shares[cause]
        return frame

    def on_written(self, now_ns: int) -> None:
        """Starts the gap at the end of a write, so that a late write never brings the next one closer."""
        self._gap_ends_ns = now_ns + self.gap_ns
