"""A take holds the uploads of its own objects, and no others."""

from nreal_observer.bridge.studio.asset_filter import AssetFilter
from nreal_observer.bridge.world import feed
from nreal_observer.devices.shim.batches import PartLook


def test_a_cached_mesh_is_stored_only_once_an_object_uses_it():
    ours, late, theirs = (feed.Asset(0, bytes([number]) * 16, b"data") for number in (1, 2, 3))
    part = feed.ObjectAdded(1, 1, 7, "Part", 6, PartLook(0, ours.hash, late.hash))
    dropped = [feed.Asset(2, one.hash, None) for one in (theirs, ours)]
    assets = AssetFilter()
    stored = [record for entry in (ours, theirs, part, late, *dropped) for record in assets.records_for(entry)]
    assert stored == [ours, part, late, dropped[1]]
