"""Stores the Sharing rooms and their command lists."""

from collections import Counter

MAX_ROOMS = 250  # for each client
MAX_COMMAND_LISTS, MAX_COMMAND_LISTS_IN_ALL = 1000, 4000  # from one address, and from all


class Rooms:
    """Tracks which clients are in which rooms. A room does not limit who receives a message."""

    def __init__(self) -> None:
        self._entered: dict[str, set[str]] = {}  # by GUID
        self._command_lists: dict[tuple[str, str], bytes] = {}
        self._lists_from: Counter[str] = Counter()

    def exists(self, room: str) -> bool:
        return any(room in rooms for rooms in self._entered.values())

    def enter(self, room: str, guid: str) -> bool:
        """Enters a room, which is created if needed. Returns False if the client is in too many rooms."""
        rooms = self._entered.setdefault(guid, set())
        if len(rooms) < MAX_ROOMS:
            rooms.add(room)
        return room in rooms

    def leave(self, room: str, guid: str) -> None:
        self._entered.get(guid, set()).discard(room)

    def leave_all(self, guid: str) -> None:
        self._entered.pop(guid, None)

    def store(self, room: str, key: str, commands: bytes, address: str) -> bool:
        """Returns False if there are too many lists. A list outlasts its room, so that a restarted app finds it."""
        if (room, key) not in self._command_lists:
            if self._lists_from[address] >= MAX_COMMAND_LISTS or len(self._command_lists) >= MAX_COMMAND_LISTS_IN_ALL:
                return False
            self._lists_from[address] += 1
        self._command_lists[room, key] = commands
        return True

    def stored(self, room: str, key: str) -> bytes:
        return self._command_lists.get((room, key), b"")
