"""Uploaded meshes and textures by content hash, shared by all headsets and kept across their restarts."""

from collections.abc import Callable, Iterable, Iterator

from nreal_observer.bridge import feed
from nreal_observer.bridge.relay.outlet import Outlet
from nreal_observer.devices.shim.asset_sizes import triangles_in

MAX_TOTAL_BYTES = 256 << 20
MAX_UNUSED, MAX_UNUSED_BYTES = 1024, 32 << 20


class AssetStore:
    def __init__(self, in_use: Callable[[], set[bytes]], outlet: Outlet) -> None:
        self.added = 0
        self.is_recording = False  # each new asset then adds to the take
        self.triangles: dict[bytes, int] = {}
        self._in_use = in_use
        self._outlet = outlet
        self._assets: dict[bytes, feed.Asset] = {}
        self._sizes: dict[bytes, int] = {}

    def __contains__(self, name: bytes) -> bool:
        return name in self._assets

    def bytes_of(self, names: Iterable[bytes]) -> int:
        return sum(self._sizes.get(name, 0) for name in names)

    def add(self, t_ns: int, name: bytes, data: bytes) -> bool:
        """False if there is no room, even without those that nothing uses."""
        if name in self._assets:
            return True
        in_use = self._in_use()
        room = MAX_TOTAL_BYTES - self.bytes_of(in_use) - len(data)
        if room < 0:
            return False
        self._trim(t_ns, [known for known in self._assets if known not in in_use], min(room, MAX_UNUSED_BYTES))
        self._assets[name] = feed.Asset(t_ns, name, data)
        self._sizes[name], self.triangles[name] = len(data), triangles_in(data)
        self.added += 1
        self._outlet.append(self._assets[name])
        return True

    def current_state(self) -> Iterator[feed.Asset]:
        yield from self._assets.values()

    def _trim(self, t_ns: int, unused: list[bytes], room: int) -> None:
        """Keeps the newest of them that fit."""
        for count, name in enumerate(reversed(unused), 1):
            room -= self._sizes[name]
            if room < 0 or count > MAX_UNUSED:
                del self._assets[name], self._sizes[name], self.triangles[name]
                self._outlet.append(feed.Asset(t_ns, name, None))
