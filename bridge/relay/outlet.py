"""Collects what the relay's logic has to say, so that the logic itself does no I/O."""

from dataclasses import dataclass
from itertools import count

from nreal_observer.bridge import feed
from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.reports import HeadsetVerdict, Notice, SaidOnce


@dataclass(frozen=True)
class ToShim:
    guid: str
    kind: int
    body: bytes


@dataclass(frozen=True)
class StockCall:
    id: int
    name: str


@dataclass(frozen=True)
class SetWaiting:
    """Tells the Sharing server whether a connection is on air."""

    guid: str
    is_waiting: bool


@dataclass(frozen=True)
class ThrowOut:
    """Tells the Sharing server to close a connection."""

    guid: str


# Each start of the relay has its own run of numbers. The largest object id made from them still fits a double.
NUMBERS_PER_GENERATION, GENERATIONS = 1 << 20, 256

Outgoing = feed.FeedEntry | bus.Message | Notice | HeadsetVerdict | ToShim | StockCall | SetWaiting | ThrowOut


class Outlet(list[Outgoing]):
    def __init__(self, generation: int = 0) -> None:
        super().__init__()
        self._warnings = SaidOnce()
        self._numbers = count(generation % GENERATIONS * NUMBERS_PER_GENERATION + 1)

    def new_number(self) -> int:
        """For a sender or a world."""
        return next(self._numbers)

    def warn(self, text: str | None) -> None:
        if text and self._warnings.is_new(text):
            self.append(Notice(text))

    def tell(self, text: str) -> None:
        self.append(Notice(text, is_warning=False))
