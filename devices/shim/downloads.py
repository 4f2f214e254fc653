"""Downloads a shim's assets one chunk at a time, with no I/O of its own."""

import hashlib

from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.devices.shim.frames import CHUNK, WANT, MalformedError

MAX_ASSET_BYTES = 32 << 20
REMEMBERED_FAILURES = 10_000  # more than a headset's parts can be using


def hash_of(asset: bytes) -> bytes:
    return hashlib.sha256(asset).digest()[:16]


class Downloads:
    """Requests and assembles one asset at a time, and checks it against its hash."""

    def __init__(self) -> None:
        self.failed: BoundedDict[bytes, str] = BoundedDict(REMEMBERED_FAILURES)  # the reason, by hash
        self._wanted: bytes | None = None
        self._data = bytearray()
        self._awaits_chunk = False

    def request(self, missing: bytes | None) -> bytes | None:
        """Returns the body of the next Want, unless one is unanswered. A running download comes before `missing`."""
        if self._awaits_chunk:
            return None
        self._wanted = self._wanted or (None if missing in self.failed else missing)
        self._awaits_chunk = self._wanted is not None
        return WANT.pack(self._wanted, len(self._data)) if self._wanted else None

    def on_reconnect(self) -> None:
        """Allows a new Want, as the last may have been lost. The bytes that have arrived are kept."""
        self._awaits_chunk = False

    def receive(self, body: bytes) -> tuple[bytes, bytes] | None:
        """Adds a Chunk, and returns the hash and the asset if that completes one."""
        if len(body) < CHUNK.size:
            raise MalformedError("a chunk is cut short")
        asset, total, offset = CHUNK.unpack_from(body)
        if (asset, offset) != (self._wanted, len(self._data)):
            return None
        self._awaits_chunk = False
        self._data += body[CHUNK.size :]
        if len(body) > CHUNK.size and len(self._data) < total <= MAX_ASSET_BYTES:
            return None
        data, self._wanted, self._data = bytes(self._data), None, bytearray()
        if data and hash_of(data) == asset:
            return asset, data
        too_large = f"is {total >> 20} MB, and the limit is {MAX_ASSET_BYTES >> 20}"
        self.failed[asset] = too_large if total > MAX_ASSET_BYTES else "did not arrive whole"
        return None
