"""The RPCs that one object has had."""

from collections.abc import Iterator

from nreal_observer.bridge import feed
from nreal_observer.bridge.reports import RpcCall
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.recent import Recent

MAX_NAME = 200
NAMES_KEPT, NAMES_SHOWN = 16, 5


class Calls:
    """Keeps the latest of each name, so that a restarted studio knows which clips have been started."""

    def __init__(self, object_id: int) -> None:
        self._id = object_id
        self._times: Recent[str, int] = Recent(NAMES_KEPT)

    def add(self, t_ns: int, name: str) -> feed.Called:
        self._times[name[:MAX_NAME]] = t_ns
        return feed.Called(t_ns, self._id, name[:MAX_NAME])

    def current_state(self) -> Iterator[feed.Called]:
        return (feed.Called(t_ns, self._id, name) for name, t_ns in self._times.items())

    def statuses(self, now_ns: int) -> list[RpcCall]:
        return [RpcCall(name, (now_ns - t_ns) / SECOND) for name, t_ns in reversed(self._times.items())][:NAMES_SHOWN]
