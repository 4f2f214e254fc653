"""The list of net objects, which all Sharing clients share, and which must fit in one frame of Nreal's client."""

from collections.abc import Callable

from nreal_observer.devices.sharing import sharing_pb2 as bodies
from nreal_observer.devices.sharing.framing import HEADER, MAX_STOCK_FRAME

# Ids stay clear of the type words 1 and 2, which one SDK helper leaves out, and all take five bytes.
OBJECT_IDS = range(1 << 28, 1 << 31)


class ObjectList(dict[int, bodies.NetObject]):
    """The net objects by id, oldest first."""

    def __init__(self, first_id: int) -> None:
        super().__init__()
        self._next_id = first_id

    def next_object(self, key: str, owner: str) -> bodies.NetObject:
        """Returns an object with the next id. It is not in the list until it is added."""
        return bodies.NetObject(key=key, id=self._next_id, owner=owner)

    def add(self, created: bodies.NetObject) -> None:
        self[created.id] = created
        self._next_id = created.id + 1 if created.id + 1 in OBJECT_IDS else OBJECT_IDS.start

    def frame_size(self) -> int:
        return _frame_size(list(self.values()))

    def evictions_for(self, created: bodies.NetObject, may_evict: Callable[[str], bool]) -> list[int] | None:
        """Returns the ids to evict so that a new object fits, newest first, or None if too few may be evicted."""
        staying, evicted = {**self, created.id: created}, []
        candidates = [listed.id for listed in self.values() if may_evict(listed.owner)]
        while _frame_size(list(staying.values())) > MAX_STOCK_FRAME:
            if not candidates:
                return None
            evicted.append(staying.pop(candidates.pop()).id)
        return evicted


def _frame_size(objects: list[bodies.NetObject]) -> int:
    return HEADER.size + bodies.Context(objects=objects).ByteSize()
