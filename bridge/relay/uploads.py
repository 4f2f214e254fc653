"""Fetches the meshes and textures of the shims' parts, and holds them to the limits on bytes and triangles."""

from collections import Counter
from collections.abc import Callable, Iterable, KeysView

from nreal_observer.bridge.relay.headset import HeadsetSession
from nreal_observer.bridge.relay.outbox import UPLOAD_BYTES_PER_SECOND, RelayOutbox
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.errors import printable
from nreal_observer.devices.shim.asset_sizes import refusal_of, triangles_in
from nreal_observer.devices.shim.batches import Declaration, PartLook
from nreal_observer.devices.shim.downloads import Downloads

MAX_TOTAL_BYTES = 256 << 20
MAX_UNUSED, MAX_UNUSED_BYTES = 1024, 32 << 20
MAX_OWN_BYTES = 128 << 20
MAX_OWN_TRIANGLES = 2_000_000
NO_ROOM = f"does not fit in the {MAX_OWN_BYTES >> 20} MB for a headset, or the {MAX_TOTAL_BYTES >> 20} MB for all"


class AssetStore:
    """Decides which uploaded assets the feed keeps. All headsets share them by hash, and they outlast an app's run."""

    def __init__(self, in_use: Callable[[], set[bytes]], outbox: RelayOutbox) -> None:
        self.added = 0  # how many assets have ever been added
        self.is_recording = False  # each new asset then adds to the take
        self.triangles: dict[bytes, int] = {}
        self._in_use = in_use
        self._outbox = outbox
        self._sizes: dict[bytes, int] = {}  # oldest first

    def __contains__(self, asset: bytes) -> bool:
        return asset in self._sizes

    def bytes_of(self, assets: Iterable[bytes]) -> int:
        return sum(self._sizes.get(asset, 0) for asset in assets)

    def add(self, t_ns: int, asset: bytes, data: bytes) -> bool:
        """Adds an asset to the feed. Returns False if there is no room, even after dropping the unused assets."""
        if asset in self._sizes:
            return True
        in_use = self._in_use()
        room = MAX_TOTAL_BYTES - self.bytes_of(in_use) - len(data)
        if room < 0:
            return False
        self._trim(t_ns, [known for known in self._sizes if known not in in_use], min(room, MAX_UNUSED_BYTES))
        self._sizes[asset], self.triangles[asset] = len(data), triangles_in(data)
        self.added += 1
        self._outbox.add_entry(feed.Asset(t_ns, asset, data))
        return True

    def _trim(self, t_ns: int, unused: list[bytes], room: int) -> None:
        """Drops unused assets, except for the newest that fit in `room` bytes."""
        for count, asset in enumerate(reversed(unused), 1):
            room -= self._sizes[asset]
            if room < 0 or count > MAX_UNUSED:
                del self._sizes[asset], self.triangles[asset]
                self._outbox.add_entry(feed.Asset(t_ns, asset, None))


class ShimParts:
    """Tracks which assets one app's parts use, and downloads those that the store lacks."""

    def __init__(self, store: AssetStore, headset: HeadsetSession) -> None:
        self._downloads = Downloads()
        self._store = store
        self._headset = headset.name
        self._outbox = headset.outbox
        self._quota = self._outbox.quota
        self._parts: dict[int, tuple[Declaration, PartLook]] = {}  # by our id
        self._use_counts: Counter[bytes] = Counter()
        self._missing: dict[bytes, None] = {}
        self._first_upload: set[bytes] = set()
        self._left_out: set[int] = set()
        self._counted_at: int | None = None  # the store's `added` when the triangles were last counted

    @property
    def assets(self) -> KeysView[bytes]:
        return self._use_counts.keys()

    def add(self, part_id: int, declaration: Declaration, look: PartLook) -> None:
        self._parts[part_id], self._counted_at = (declaration, look), None
        self._use_counts.update(look.assets)
        self._missing |= dict.fromkeys(asset for asset in look.assets if asset not in self._store)

    def remove(self, part_id: int) -> None:
        (_, look), self._counted_at = self._parts.pop(part_id), None
        self._left_out.discard(part_id)
        for asset in look.assets:
            self._use_counts[asset] -= 1
            if not self._use_counts[asset]:
                del self._use_counts[asset]
                self._missing.pop(asset, None)
                if self._downloads.failed.get(asset) == NO_ROOM:  # it may fit next time
                    del self._downloads.failed[asset]

    def on_reconnect(self) -> None:
        self._downloads.on_reconnect()

    def request(self, now_ns: int) -> bytes | None:
        """Returns the body of the next Want frame, if one is due."""
        if not self._outbox.is_on_air:
            return None
        missing = self._next_missing()
        if missing and self._quota.is_first_upload(now_ns):
            self._first_upload = set(self._missing)
        if missing and not self._quota.may_upload(now_ns):
            self._outbox.warn(
                f"Headset {self._headset} sends new meshes and textures faster than the "
                f"{UPLOAD_BYTES_PER_SECOND // 1000} KB a second that one headset may add to a take, so they come late."
            )
            return None
        return self._downloads.request(missing)

    def on_chunk(self, t_ns: int, body: bytes) -> None:
        asset, data = self._downloads.receive(body) or (b"", b"")
        if asset not in self._use_counts:
            return
        bytes_in_use = self._store.bytes_of(self._use_counts) + len(data)
        if refusal := refusal_of(data):
            self._downloads.failed[asset] = refusal
        elif bytes_in_use <= MAX_OWN_BYTES and self._store.add(t_ns, asset, data):
            may_grow = asset in self._first_upload or not self._store.is_recording
            self._quota.charge_upload(t_ns, size=len(data), bytes_in_use=bytes_in_use, may_grow=may_grow)
        else:
            self._downloads.failed[asset] = NO_ROOM

    def limit_triangles(self, t_ns: int) -> None:
        """Hides the newest parts while there are too many triangles, which would slow everyone's picture down."""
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
        for part_id in sorted(left_out ^ self._left_out):
            self._outbox.add_entry(feed.ObjectHidden(t_ns, part_id, part_id in left_out))
        self._left_out = left_out

    def uploaded_objects(self) -> set[int]:
        """Returns the shim's numbers of the objects that have parts, and whose assets have all arrived."""
        waiting = {
            declared.parent
            for declared, look in self._parts.values()
            if not all(asset in self._store for asset in look.assets)
        }
        return {declared.parent for declared, _ in self._parts.values()} - waiting

    def notes(self) -> list[str]:
        """Returns a sentence for each part that cannot be drawn, which says why."""
        failed, excess = (
            self._downloads.failed,
            f"is not drawn, as the headset has over {MAX_OWN_TRIANGLES:,} triangles",
        )
        notes = {f"{printable(self._parts[part_id][0].key)}: it {excess}." for part_id in self._left_out}
        for declared, look in self._parts.values() if failed else ():
            notes |= {
                f"{printable(declared.key)}: a mesh or texture {failed[asset]}."
                for asset in look.assets
                if asset in failed and asset not in self._store
            }
        return sorted(notes)

    def _next_missing(self) -> bytes | None:
        """Returns the first asset that is still wanted, if there is one, and forgets those before it."""
        while (asset := next(iter(self._missing), None)) is not None:
            if asset not in self._store and asset not in self._downloads.failed:
                return asset
            del self._missing[asset]
        return None
