"""Implements the shim's side of the extension in Python, for the simulator."""

import secrets
import select
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.sharing.framing import SERVER, SharingFrame
from nreal_observer.devices.shim import frames
from nreal_observer.devices.shim.batches import encode_batch
from nreal_observer.devices.shim.downloads import hash_of
from nreal_observer.devices.shim.frames import Hello, ShimKind
from nreal_observer.devices.simulator.batcher import Batcher, SimulatedObject
from nreal_observer.devices.simulator.sharing_client import TIMEOUT_S, SharingClient, raise_if_refused

MAX_UNSENT_BYTES = 8 << 20
MAX_UNACKNOWLEDGED = 3600
RETRY_S = 0.25
GONE_AFTER_S = 10.0  # long enough for a relay to be restarted on a busy machine


def encode_sighting(time_us: int, epoch: int, picture: Pose) -> bytes:
    return frames.SIGHTING.pack(time_us, epoch, *picture.position, *picture.rotation)


class ShimClient:
    """A simulated shim, which reconnects by itself. Its methods raise OSError if the server stays away."""

    def __init__(
        self, host: str, port: int, assets: list[bytes], on_call: Callable[[int, str], None], name: str | None = None
    ) -> None:
        self.hello = Hello(frames.VERSION, secrets.randbits(64), name or f"simulator-{secrets.token_hex(2)}")
        self.wants_sighting = False
        self.is_recording = False
        self.view_offer: bytes | None = None  # the latest one that has not been used
        self._address = (host, port)
        self._assets = {hash_of(asset): asset for asset in assets}
        self._on_call = on_call
        self._batcher = Batcher()
        self._unacknowledged: deque[tuple[int, bytes]] = deque(maxlen=MAX_UNACKNOWLEDGED)
        self._start_ns = time.perf_counter_ns()
        self._is_synced = False
        self._link: SharingClient | None = None
        self._unsent = bytearray()
        self._received_at = self._tried_at = time.perf_counter()
        self._connect(TIMEOUT_S)
        while not self._is_synced:
            if time.perf_counter() - self._tried_at > TIMEOUT_S or self._link is None:
                self.close()
                raise_if_refused(host, port)
                raise UserError(f"{host}:{port} does not speak the shim's extension. Check the port, or add --stock.")
            self.serve(0.05)

    def now_us(self) -> int:
        return (time.perf_counter_ns() - self._start_ns) // 1000

    def sample(self, time_us: int, objects: Mapping[int, SimulatedObject]) -> None:
        if batch := self._batcher.sample(time_us, 0, objects):
            self._unacknowledged.append((batch.seq, encode_batch(batch)))
            if self._is_synced:
                self._send(ShimKind.BATCH, self._unacknowledged[-1][1])

    def send_sighting(self, picture: Pose) -> None:
        self.wants_sighting = False
        if self._is_synced:  # or else the server asks again
            self._send(ShimKind.SIGHTING, encode_sighting(self.now_us(), 0, picture))

    def request_take(self, request: frames.Record) -> None:
        self._send(ShimKind.RECORD, request.encode())

    def serve(self, seconds: float) -> None:
        """Answers the server for this long. Pings are answered at once, or the clock's fit would be wrong."""
        deadline = time.perf_counter() + seconds
        while True:
            self._flush()
            remaining = max(deadline - time.perf_counter(), 0)
            if self._link is None:
                self._retry(remaining)
            else:
                try:
                    for frame in self._link.receive(remaining):
                        self._handle(frame)
                except OSError:
                    self._drop_link()
            if time.perf_counter() >= deadline:
                return

    def close(self) -> None:
        self._send(ShimKind.GOODBYE, b"")
        self._drop_link()

    def _connect(self, retry_for_s: float) -> None:
        greeting = SharingFrame(ShimKind.HELLO, SERVER, self.hello.encode())
        self._link = SharingClient(*self._address, greeting, retry_for_s)
        self._tried_at = time.perf_counter()

    def _retry(self, remaining_s: float) -> None:
        if time.perf_counter() - self._received_at > GONE_AFTER_S:
            raise ConnectionError("the server has gone")
        time.sleep(remaining_s)
        if time.perf_counter() - self._tried_at > RETRY_S:
            self._tried_at = time.perf_counter()
            with suppress(UserError, OSError):
                self._connect(retry_for_s=0)

    def _drop_link(self) -> None:
        if self._link:
            self._link.close()
        self._link, self._is_synced, self._unsent = None, False, bytearray()

    def _send(self, kind: ShimKind, body: bytes) -> None:
        if self._link:
            self._unsent += SharingFrame(kind, SERVER, body).encode()
            self._flush()

    def _flush(self) -> None:
        """Sends what the socket has room for. Waiting for a stalled link would stop the sampling."""
        try:
            while self._link and self._unsent and select.select([], [self._link.socket], [], 0)[1]:
                del self._unsent[: self._link.socket.send(self._unsent)]
        except OSError:
            self._drop_link()
        if len(self._unsent) > MAX_UNSENT_BYTES:
            self._drop_link()

    def _handle(self, frame: SharingFrame) -> None:
        self._received_at = time.perf_counter()
        if frame.kind == ShimKind.PING:
            self._send(ShimKind.PONG, frames.PONG.pack(*frames.PING.unpack(frame.body), self.now_us()))
            if not self._is_synced and self._link:
                self._is_synced = self._batcher.wants_key = True
                for _, body in self._unacknowledged:
                    self._send(ShimKind.BATCH, body)
        elif frame.kind == ShimKind.ACK:
            received, self.wants_sighting = frames.ACK.unpack(frame.body)
            while self._unacknowledged and self._unacknowledged[0][0] <= received:
                self._unacknowledged.popleft()
        elif frame.kind == ShimKind.WANT:
            asset_hash, offset = frames.WANT.unpack(frame.body)
            asset = self._assets.get(asset_hash, b"")
            head = frames.CHUNK.pack(asset_hash, len(asset), offset)
            self._send(ShimKind.CHUNK, head + asset[offset : offset + frames.CHUNK_BYTES])
        elif frame.kind == ShimKind.VIEW_OFFER:
            self.view_offer = frame.body
        elif frame.kind == ShimKind.TAKE_STATE:
            _, self.is_recording = frames.TAKE_STATE.unpack_from(frame.body)
        elif frame.kind == ShimKind.CALL:
            self._on_call(int.from_bytes(frame.body[:3], "little"), frames.read_str8(frame.body, 3)[0])
