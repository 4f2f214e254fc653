"""Uploaded meshes and textures by content hash, shared by all headsets and kept across their restarts."""

from collections.abc import Callable, Iterator

from nreal_observer.bridge import feed
from nreal_observer.bridge.relay.outlet import Outlet

MAX_TOTAL_BYTES = 256 << 20


class AssetStore:
    def __init__(self, in_use: Callable[[], set[bytes]], outlet: Outlet) -> None:
        self._in_use = in_use
        self._outlet = outlet
        self._assets: dict[bytes, feed.Asset] = {}
        self._bytes = 0

    def __contains__(self, name: bytes) -> bool:
        return name in self._assets

    def add(self, t_ns: int, name: bytes, data: bytes) -> bool:
        """False if there is no room, even without those that nothing uses."""
        if name in self._assets:
            return True
        if self._bytes + len(data) > MAX_TOTAL_BYTES:
            for unused in self._assets.keys() - self._in_use():
                self._bytes -= len(self._assets.pop(unused).data or b"")
                self._outlet.append(feed.Asset(t_ns, unused, None))
        if self._bytes + len(data) > MAX_TOTAL_BYTES:
            return False
        self._bytes += len(data)
        self._assets[name] = feed.Asset(t_ns, name, data)
        self._outlet.append(self._assets[name])
        return True

    def current_state(self) -> Iterator[feed.Asset]:
        yield from self._assets.values()
