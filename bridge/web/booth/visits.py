"""Turns each headset's "is worn" into visits. A visit is one person's time in the glasses."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import count

from nreal_observer.calibration.base.units import SECOND

PUT_ON_NS = 2 * SECOND  # anything shorter is a knock, or a hand over the sensor
TAKEN_OFF_NS = SECOND  # anything shorter is a wearer who adjusts the glasses. A hand-over takes longer


@dataclass(eq=False)
class Visit:
    number: int
    began_ns: int
    off_since_ns: int | None = None
    is_confirmed: bool = False
    has_take: bool = False
    shared_ns: int | None = None  # when they were last in the take of another headset's wearer

    @property
    def is_worn(self) -> bool:
        return self.is_confirmed and self.off_since_ns is None


class VisitTracker:
    """Keeps the present visit of each headset."""

    def __init__(self) -> None:
        self._visits: dict[str, Visit] = {}
        self._numbers = count(1)

    @property
    def confirmed(self) -> dict[str, Visit]:
        """The visits by their headsets' names, the oldest first."""
        return {name: visit for name, visit in self._visits.items() if visit.is_confirmed}

    def update(self, now_ns: int, worn: Collection[str]) -> None:
        for name, visit in list(self._visits.items()):
            if name not in worn and visit.off_since_ns is None:
                visit.off_since_ns = now_ns
            if visit.off_since_ns is not None and (
                not visit.is_confirmed or now_ns - visit.off_since_ns >= TAKEN_OFF_NS
            ):
                del self._visits[name]
        for name in worn:
            if name not in self._visits:
                self._visits[name] = Visit(next(self._numbers), now_ns)
            visit = self._visits[name]
            visit.off_since_ns = None
            visit.is_confirmed |= now_ns - visit.began_ns >= PUT_ON_NS
