"""What waits to be sent to one client, and when the next frame may go."""

from collections import Counter, OrderedDict
from collections.abc import Hashable
from itertools import count

from nreal_observer.calibration.units import MILLISECOND

# Nreal's client reads every frame in one socket read as a copy of the first, so frames need air between them.
FRAME_GAP_NS = 5 * MILLISECOND
MAX_WAITING = 2000  # ten seconds of frames
MAX_SHARE = 600  # of them, before their sender is held back


class Outbox:
    """One queue in order of arrival, in which a newer value takes the place of the one still waiting.

    An object so has one place at most and goes to the back after its turn: none can starve another, or an RPC.
    """

    def __init__(self) -> None:
        self.gap_ns = FRAME_GAP_NS
        self.replaced = 0
        self.overflowed = False
        self.is_blocked = False  # the client is not taking what it is sent
        self.shares: Counter[Hashable] = Counter()  # of the frames that are never dropped, by who caused them
        self._waiting: OrderedDict[Hashable, tuple[bytes, Hashable]] = OrderedDict()
        self._tickets = count()
        self._clear_at_ns = 0

    def put(self, frame: bytes, replaces: Hashable | None = None, cause: Hashable = None) -> None:
        """Frames with no `replaces` key are never dropped: if there is no room, the client must be disconnected."""
        key = next(self._tickets) if replaces is None else (replaces,)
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
        return self._clear_at_ns if self._waiting else None

    def take(self, now_ns: int) -> bytes | None:
        if not self._waiting or now_ns < self._clear_at_ns:
            return None
        frame, cause = self._waiting.popitem(last=False)[1]
        if cause is not None:
            self.shares[cause] -= 1
            if not self.shares[cause]:
                del self.shares[cause]
        return frame

    def written(self, now_ns: int) -> None:
        """The gap runs from the end of the write, so a late write never brings the next one closer."""
        self._clear_at_ns = now_ns + self.gap_ns
