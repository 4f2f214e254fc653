"""Keeps track of the times for which a phone's video has come, so that its page can say what a take lacks. No I/O."""

from collections import deque
from typing import NamedTuple

from nreal_observer.calibration.base.units import SECOND

MIN_GAP_NS = SECOND
MAX_GAPS = 1000


class Loss(NamedTuple):
    """How much of a span of time has no video."""

    gaps_ns: int  # before the newest frame
    end_ns: int  # after it


class _Gap(NamedTuple):
    from_ns: int
    until_ns: int
    ends_with_joining: bool  # the frame after it is the first from its page


class Coverage:
    """Follows the capture times of one camera's frames. A page sends in order, so a gap is never filled later."""

    def __init__(self) -> None:
        self._newest_ns = 0
        self._gaps: deque[_Gap] = deque(maxlen=MAX_GAPS)
        self._session: str | None = None  # of the page that sent the last frame
        self._has_left = False

    @property
    def has_filmed(self) -> bool:
        return self._session is not None

    def add(self, t_ns: int, session: str) -> None:
        if t_ns - self._newest_ns > MIN_GAP_NS:
            self._gaps.append(_Gap(self._newest_ns, t_ns, session != self._session))
        self._newest_ns, self._session, self._has_left = max(t_ns, self._newest_ns), session, False

    def on_leaving(self) -> None:
        self._has_left = True

    def is_sending(self, now_ns: int) -> bool:
        return not self._has_left and now_ns - self._newest_ns <= MIN_GAP_NS

    def loss(self, from_ns: int, until_ns: int) -> Loss:
        """Returns what is missing between these times.

        A stretch of a second or less does not count, nor does the time before a phone joined.
        """

        def inside_ns(start_ns: int, end_ns: int) -> int:
            length_ns = min(end_ns, until_ns) - max(start_ns, from_ns)
            return length_ns if length_ns > MIN_GAP_NS else 0

        gaps = (gap for gap in self._gaps if gap.from_ns >= from_ns or not gap.ends_with_joining)
        end_ns = inside_ns(self._newest_ns, until_ns) if self.has_filmed else 0
        return Loss(sum(inside_ns(gap.from_ns, gap.until_ns) for gap in gaps), end_ns)
