"""Describes what is wrong with a take's files, and which seconds of the take each fault affects."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from nreal_observer.calibration.base.errors import printable
from nreal_observer.calibration.base.units import SECOND

MIN_TIME_NS, MAX_TIME_NS = -(1 << 61), 1 << 61  # a time outside these is damaged, and could overflow an array
SPANS_SHOWN = 5


@dataclass(frozen=True)
class Damage:
    """One fault of one file. Its times are on the take's timeline, and by default they cover the whole take."""

    file: str  # its path in the take
    problem: str  # the rest of a sentence that starts with the file's name
    from_ns: int = MIN_TIME_NS
    until_ns: int = MAX_TIME_NS


@dataclass(frozen=True)
class DamageSummary:
    """A `Damage` as the user sees it, with its times in seconds from the take's first frame."""

    file: str
    problem: str
    start: float
    end: float


def in_seconds(damage: Damage, start_ns: int, seconds: float) -> DamageSummary:
    start, end = (min(max((t_ns - start_ns) / SECOND, 0), seconds) for t_ns in (damage.from_ns, damage.until_ns))
    return DamageSummary(damage.file, damage.problem, round(start, 3), round(max(start, end), 3))


def damage_lines(damage: Iterable[DamageSummary]) -> Iterator[str]:
    """Yields one line of text for each kind of fault in each file."""
    spans: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for one in damage:
        spans[one.file, one.problem].append((one.start, one.end))
    for (file, problem), affected in spans.items():
        yield f"{printable(file, 200)} {problem} This affects {spans_text(list(dict.fromkeys(affected)))}."


def spans_text(spans: Sequence[tuple[float, float]]) -> str:
    shown = ", ".join(f"{start:.2f} to {end:.2f} s" for start, end in spans[:SPANS_SHOWN])
    return shown + (f", and {len(spans) - SPANS_SHOWN} more" if len(spans) > SPANS_SHOWN else "")
