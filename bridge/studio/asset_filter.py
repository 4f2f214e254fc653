"""Keeps meshes and textures out of a take until one of its objects uses them.

The relay caches the uploads of apps that have gone, which may be another team's work, and takes are passed on.
"""

from nreal_observer.bridge import feed
from nreal_observer.bridge.take.records import Record


class AssetFilter:
    def __init__(self) -> None:
        self._used: set[bytes] = set()
        self._unused: dict[bytes, feed.Asset] = {}

    def records_for(self, record: Record) -> list[Record]:
        """What the take should store in this record's place."""
        match record:
            case feed.Asset(_, name, None) if name not in self._used:
                self._unused.pop(name, None)
                return []
            case feed.Asset(_, name, _) if name not in self._used:
                self._unused[name] = record
                return []
            case feed.ObjectAdded() if record.look:
                self._used |= record.look.assets
                return [*(self._unused.pop(name) for name in record.look.assets & self._unused.keys()), record]
        return [record]
