"""What one app's parts are made of: fetches their meshes and textures, and holds them to the limits."""

from collections import Counter
from collections.abc import Iterator, KeysView

from nreal_observer.bridge import feed
from nreal_observer.bridge.relay.asset_store import MAX_TOTAL_BYTES, AssetStore
from nreal_observer.bridge.relay.headset import Headset
from nreal_observer.bridge.relay.quota import UPLOAD_BYTES_PER_SECOND
from nreal_observer.calibration.errors import printable
from nreal_observer.devices.shim.asset_sizes import objection_to
from nreal_observer.devices.shim.batches import Declaration, Look
from nreal_observer.devices.shim.downloads import Downloads

MAX_OWN_BYTES = 128 << 20
MAX_OWN_TRIANGLES = 2_000_000
NO_ROOM = f"does not fit in the {MAX_OWN_BYTES >> 20} MB for a headset, or the {MAX_TOTAL_BYTES >> 20} MB for all"


class ShimParts:
    def __init__(self, store: AssetStore, headset: Headset) -> None:
        self.downloads = Downloads()
        self._store = store
        self._headset = headset.name
        self._outlet = headset.outlet
        self._parts: dict[int, tuple[Declaration, Look]] = {}  # by our id
        self._users: Counter[bytes] = Counter()
        self._missing: dict[bytes, None] = {}
        self._first_upload: set[bytes] = set()
        self._left_out: set[int] = set()
        self._counted_at: int | None = None  # the store's `added` then

    @property
    def assets(self) -> KeysView[bytes]:
        return self._users.keys()

    def add(self, part_id: int, declaration: Declaration, look: Look) -> None:
        self._parts[part_id], self._counted_at = (declaration, look), None
        self._users.update(look.assets)
        self._missing |= dict.fromkeys(asset for asset in look.assets if asset not in self._store)

    def remove(self, part_id: int) -> None:
        (_, look), self._counted_at = self._parts.pop(part_id), None
        self._left_out.discard(part_id)
        for asset in look.assets:
            self._users[asset] -= 1
            if not self._users[asset]:
                del self._users[asset]
                self._missing.pop(asset, None)
                if self.downloads.failed.get(asset) == NO_ROOM:  # it may fit next time
                    del self.downloads.failed[asset]

    def request(self, now_ns: int) -> bytes | None:
        """The body of the next Want, if one is due."""
        if not self._outlet.is_on_air:
            return None
        quota, is_missing_any = self._outlet.quota, any(self._still_missing())
        if is_missing_any and quota.is_first_upload(now_ns):
            self._first_upload = set(self._missing)
        if is_missing_any and not quota.may_upload(now_ns):
            self._outlet.warn(
                f"Headset {self._headset} sends new meshes and textures faster than the "
                f"{UPLOAD_BYTES_PER_SECOND // 1000} KB a second that one headset may add to a take, so they come late."
            )
            return None
        return self.downloads.request(self._still_missing())

    def hear_chunk(self, t_ns: int, body: bytes) -> None:
        name, data = self.downloads.receive(body) or (b"", b"")
        if name not in self._users:
            return
        bytes_in_use = self._store.bytes_of(self._users) + len(data)
        if objection := objection_to(data):
            self.downloads.failed[name] = objection
        elif bytes_in_use <= MAX_OWN_BYTES and self._store.add(t_ns, name, data):
            may_grow = name in self._first_upload or not self._store.is_recording
            self._outlet.quota.charge_upload(t_ns, len(data), bytes_in_use, may_grow)
        else:
            self.downloads.failed[name] = NO_ROOM

    def count_triangles(self, t_ns: int) -> None:
        """Hides the newest parts while there are too many, as one headset's would hold up everyone's picture."""
        if self._counted_at == self._store.added:
            return
        self._counted_at, room = self._store.added, MAX_OWN_TRIANGLES
        left_out = set()
        for part_id, (_, look) in self._parts.items():
            triangles = self._store.triangles.get(look.mesh, 0)
            if triangles > room:
                left_out.add(part_id)
            else:
                room -= triangles
        self._outlet.extend(feed.ObjectHidden(t_ns, id, id in left_out) for id in sorted(left_out ^ self._left_out))
        self._left_out = left_out

    def whole_objects(self) -> set[int]:
        """The shim's numbers for those that have parts, with all their meshes and textures here."""
        waiting = {
            declared.parent
            for declared, look in self._parts.values()
            if not all(asset in self._store for asset in look.assets)
        }
        return {declared.parent for declared, _ in self._parts.values()} - waiting

    def faults(self) -> list[str]:
        failed, excess = self.downloads.failed, f"is not drawn, as the headset has over {MAX_OWN_TRIANGLES:,} triangles"
        faults = {f"{printable(self._parts[part_id][0].key)}: it {excess}." for part_id in self._left_out}
        for declared, look in self._parts.values() if failed else ():
            faults |= {
                f"{printable(declared.key)}: a mesh or texture {failed[asset]}."
                for asset in look.assets
                if asset in failed and asset not in self._store
            }
        return sorted(faults)

    def current_state(self, t_ns: int) -> Iterator[feed.ObjectHidden]:
        return (feed.ObjectHidden(t_ns, part_id, True) for part_id in self._left_out)

    def _still_missing(self) -> Iterator[bytes]:
        while (asset := next(iter(self._missing), None)) is not None:
            if asset not in self._store and asset not in self.downloads.failed:
                yield asset
                return
            del self._missing[asset]
