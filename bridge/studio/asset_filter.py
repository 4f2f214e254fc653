"""Keeps meshes and textures out of a take until one of its objects uses them.

The relay caches the uploads of apps that have gone, which may be another team's work, and takes are passed on.
"""

from nreal_observer.bridge.take.records import Record
from nreal_observer.bridge.world import feed


class AssetFilter:
    """Holds each asset back from one take until an object that uses it is stored."""

    def __init__(self) -> None:
        self._used: set[bytes] = set()
        self._unused: dict[bytes, feed.Asset] = {}

    def records_for(self, record: Record) -> list[Record]:
        """Returns the records that the take should store in place of this one."""
        match record:
            case feed.Asset(_, asset, None) if asset not in self._used:
                self._unused.pop(asset, None)
                return []
            case feed.Asset(_, asset, _) if asset not in self._used:
                self._unused[asset] = record
                return []
            case feed.ObjectAdded() if record.look:
                self._used |= record.look.assets
                return [*(self._unused.pop(asset) for asset in record.look.assets & self._unused.keys()), record]
        return [record]
