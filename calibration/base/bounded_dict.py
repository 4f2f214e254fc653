"""A dict of limited size, for keys that come from outside and could otherwise grow without end."""

from collections import OrderedDict
from typing import Any, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class BoundedDict(OrderedDict[Key, Value]):
    """A dict that holds at most `limit` keys. Past the limit, it drops the key that was set longest ago."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self.limit = limit

    def __setitem__(self, key: Key, value: Value) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > self.limit:
            self.popitem(last=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """Supports pickling, which would otherwise call the constructor with no limit."""
        return type(self), (self.limit,), None, None, iter(self.items())
