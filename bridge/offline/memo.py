"""Remembers results in memory, so that the next edit of a take repeats only the work that it changes."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

MAX_RESULTS = 8  # of each kind

Result = TypeVar("Result")


class Memo:
    """Keeps the results that were used last. Their keys are only compared, so they may hold lists and mappings."""

    def __init__(self) -> None:
        self._entries: dict[str, list[tuple[object, Any]]] = defaultdict(list)

    def get(self, kind: str, key: object, compute: Callable[[], Result]) -> Result:
        entries = self._entries[kind]
        at = next((at for at, (own, _) in enumerate(entries) if own == key), None)
        result: Result = compute() if at is None else entries.pop(at)[1]
        entries[:] = [(key, result), *entries[: MAX_RESULTS - 1]]
        return result
