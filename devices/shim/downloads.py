"""Fetches one shim's assets, a chunk at a time. No I/O."""

import hashlib
from collections.abc import Iterable

from nreal_observer.devices.recent import Recent
from nreal_observer.devices.shim.frames import CHUNK, WANT, MalformedError

MAX_ASSET_BYTES = 32 << 20
REMEMBERED_FAILURES = 10_000  # more than a headset's parts can be using


def hash_of(asset: bytes) -> bytes:
    return hashlib.sha256(asset).digest()[:16]


class Downloads:
    def __init__(self) -> None:
        self.failed: Recent[bytes, str] = Recent(REMEMBERED_FAILURES)  # with why
        self._wanted: bytes | None = None
        self._data = bytearray()
        self._is_asking = False

    def request(self, missing: Iterable[bytes]) -> bytes | None:
        """The body of the next Want, unless one is still unanswered."""
        if self._is_asking:
            return None
        self._wanted = self._wanted or next((asset for asset in missing if asset not in self.failed), None)
        self._is_asking = self._wanted is not None
        return WANT.pack(self._wanted, len(self._data)) if self._wanted else None

    def reconnected(self) -> None:
        """The last Want may have been lost. What has come is kept."""
        self._is_asking = False

    def receive(self, body: bytes) -> tuple[bytes, bytes] | None:
        """Takes a Chunk, and returns the hash and the asset if that completes one."""
        if len(body) < CHUNK.size:
            raise MalformedError("a chunk is cut short")
        asset, total, offset = CHUNK.unpack_from(body)
        if (asset, offset) != (self._wanted, len(self._data)):
            return None
        self._is_asking = False
        self._data += body[CHUNK.size :]
        if len(body) > CHUNK.size and len(self._data) < total <= MAX_ASSET_BYTES:
            return None
        data, self._wanted, self._data = bytes(self._data), None, bytearray()
        if data and hash_of(data) == asset:
            return asset, data
        too_large = f"is {total >> 20} MB, and the limit is {MAX_ASSET_BYTES >> 20}"
        self.failed[asset] = too_large if total > MAX_ASSET_BYTES else "did not arrive whole"
        return None
