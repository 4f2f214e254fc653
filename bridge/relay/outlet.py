"""Collects what the relay's logic has to say, so that the logic itself does no I/O."""

from dataclasses import dataclass
from itertools import count

from nreal_observer.bridge import feed
from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.reports import Notice, SaidOnce


@dataclass(frozen=True)
class ToShim:
    guid: str
    kind: int
    body: bytes


@dataclass(frozen=True)
class StockCall:
    id: int
    name: str


Outgoing = feed.FeedEntry | bus.Message | Notice | ToShim | StockCall


class Outlet(list[Outgoing]):
    def __init__(self) -> None:
        super().__init__()
        self._warnings = SaidOnce()
        self._numbers = count(1)

    def new_number(self) -> int:
        """For a sender or a world."""
        return next(self._numbers)

    def warn(self, text: str | None) -> None:
        if text and self._warnings.is_new(text):
            self.append(Notice(text))

    def tell(self, text: str) -> None:
        self.append(Notice(text, is_warning=False))
