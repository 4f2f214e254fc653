"""Keeps the apps' recent pictures and sound, because a take that starts now begins a little in the past."""

from collections import deque
from collections.abc import Iterator

from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.app_view.layers import EncodedPicture, LayerHistory, StreamItem

LEAD_IN_NS = 3 * SECOND // 2
MAX_BYTES, MAX_ITEMS = 32 << 20, 4000  # for each sender
MAX_SENDERS = 8


class _Recent:
    def __init__(self, history: LayerHistory) -> None:
        self.source = LayerHistory(history.sender, history.headset, history.kind)  # it must not keep the layers alive
        self.pictures: deque[tuple[int, EncodedPicture]] = deque()  # like the next, each with its time of arrival
        self.others: deque[tuple[int, StreamItem]] = deque(maxlen=MAX_ITEMS)
        self.keys: deque[tuple[int, EncodedPicture]] = deque()
        self.size = 0


class AppPreroll:
    """Holds each sender's items of the last moments, and the pictures from the key frame before them."""

    def __init__(self) -> None:
        self._senders: BoundedDict[int, _Recent] = BoundedDict(MAX_SENDERS)

    def add(self, history: LayerHistory, item: StreamItem, now_ns: int) -> None:
        recent = self._senders[history.sender] = self._senders.get(history.sender) or _Recent(history)
        if not isinstance(item, EncodedPicture):
            recent.others.append((now_ns, item))
            while now_ns - recent.others[0][0] > LEAD_IN_NS:
                recent.others.popleft()
            return
        recent.pictures.append((now_ns, item))
        recent.keys += [(now_ns, item)] * item.is_key
        recent.size += len(item.data)
        while recent.pictures and (
            not (recent.keys and recent.pictures[0][1] is recent.keys[0][1])
            or (len(recent.keys) > 1 and now_ns - recent.keys[1][0] > LEAD_IN_NS)
            or recent.size > MAX_BYTES
            or len(recent.pictures) > MAX_ITEMS
        ):
            _, oldest = recent.pictures.popleft()
            recent.size -= len(oldest.data)
            if oldest.is_key:
                recent.keys.popleft()

    def forget(self, sender: int) -> None:
        self._senders.pop(sender, None)

    def items(self) -> Iterator[tuple[LayerHistory, StreamItem]]:
        for recent in self._senders.values():
            for _, item in sorted([*recent.others, *recent.pictures], key=lambda pair: pair[0]):
                yield recent.source, item
