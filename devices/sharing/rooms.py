"""Rooms and their command lists. Rooms do not limit who gets what."""

MAX_ROOMS = 1000
MAX_COMMAND_LISTS = 1000


class Rooms:
    def __init__(self) -> None:
        self._members: dict[str, set[str]] = {}
        self._command_lists: dict[tuple[str, str], bytes] = {}

    def exists(self, room: str) -> bool:
        return room in self._members

    def create(self, room: str, guid: str) -> bool:
        if not self.exists(room) and len(self._members) >= MAX_ROOMS:
            return False
        self._members.setdefault(room, set()).add(guid)
        return True

    def join(self, room: str, guid: str) -> None:
        if self.exists(room):
            self._members[room].add(guid)

    def leave(self, room: str, guid: str) -> None:
        if self.exists(room):
            self._members[room].discard(guid)
            if not self._members[room]:
                del self._members[room]

    def leave_all(self, guid: str) -> None:
        for room in list(self._members):
            self.leave(room, guid)

    def store(self, room: str, key: str, commands: bytes) -> bool:
        """Lists are kept whether or not their room exists, so that an app finds them after a restart."""
        if (room, key) not in self._command_lists and len(self._command_lists) >= MAX_COMMAND_LISTS:
            return False
        self._command_lists[room, key] = commands
        return True

    def stored(self, room: str, key: str) -> bytes:
        return self._command_lists.get((room, key), b"")
