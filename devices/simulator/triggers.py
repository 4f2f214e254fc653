"""Schedules the RPCs that a simulated app sends to its own objects."""

from collections.abc import Iterable
from typing import NamedTuple


class Trigger(NamedTuple):
    """An RPC that the object with this key gets at regular intervals."""

    key: str
    name: str
    every_s: float


class TriggerSchedule:
    """Says which triggers are due. An object gets one in each frame, as with the shim, so a second waits a frame."""

    def __init__(self, triggers: Iterable[Trigger]) -> None:
        self._due_s = {trigger: trigger.every_s for trigger in triggers}

    def pop_due(self, t: float) -> dict[str, str]:
        """Returns the names of this frame's RPCs, by the object's key."""
        due: dict[str, str] = {}
        for trigger, due_s in sorted(self._due_s.items(), key=lambda item: item[1]):
            if due_s <= t and trigger.key not in due:
                due[trigger.key] = trigger.name
                self._due_s[trigger] = max(due_s + trigger.every_s, t)
        return due
