"""Holds the state of one Sharing client, and the limits on how much of the server it may use."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.sharing.framing import FrameReader, MessageId, SharingFrame
from nreal_observer.devices.sharing.outbox import Outbox
from nreal_observer.devices.shim.frames import Hello, ShimKind

MAX_CLIENTS = 64
FAIR_CLIENTS = 8  # from one address, when others need the room
MOVED_AFTER_NS = 2 * SECOND  # of silence at the old address
FRAMES_PER_SECOND, FRAME_BURST = 10_000, 40_000
# A frame that is long, or takes more work, counts as several.
BYTES_PER_FRAME, BATCH_BYTES_PER_FRAME = 1024, 256
HEAVY_FRAMES: dict[int, int] = {
    MessageId.LOGIN: 100,
    ShimKind.KEY_CHALLENGE: 100,
    ShimKind.PONG: 20,
    ShimKind.SIGHTING: 20,
}


@dataclass(eq=False)
class Peer:
    """One connection, as the hub sees it."""

    address: str
    guid: str = ""  # empty until it logs in
    hello: Hello | None = None  # only a shim sends one
    expected_proof: bytes | None = None  # of its pairing key
    is_paired: bool = False
    is_waiting: bool = False  # it is not on air, and may not change the objects that are
    deferred: list[SharingFrame] | None = None  # the frames after its login, until `set_waiting` is called
    closed: bool = False
    last_received_ns: int = 0
    warnings: set[str] = field(default_factory=set)
    outbox: Outbox = field(default_factory=Outbox)
    reader: FrameReader = field(default_factory=FrameReader)


def is_same_device(earlier: Peer, later: Peer) -> bool:
    """Compares two logins with one GUID. A GUID is public, but a shim's run number is secret and proves a move."""
    has_moved = later.last_received_ns - earlier.last_received_ns > MOVED_AFTER_NS
    return earlier.address == later.address or (later.hello is not None and later.hello == earlier.hello and has_moved)


def weight_of(frame: SharingFrame) -> int:
    """Returns how many frames this one counts as in its sender's rate limit."""
    per_frame = BATCH_BYTES_PER_FRAME if frame.kind == ShimKind.BATCH else BYTES_PER_FRAME
    return HEAVY_FRAMES.get(frame.kind, 1) + len(frame.body) // per_frame


def peer_to_evict(peers: Sequence[Peer], address: str) -> Peer | None:
    """Chooses who leaves a full server for a new client at this address, so that no device can keep others out."""
    crowded, count = Counter(peer.address for peer in peers).most_common(1)[0]
    anonymous = [peer for peer in peers if not peer.guid]
    crowd = [peer for peer in peers if peer.address == crowded] if count > FAIR_CLIENTS and crowded != address else []
    waiting = [peer for peer in peers if peer.is_waiting and peer.address != address]
    return min(
        anonymous or [peer for peer in crowd if peer.is_waiting] or waiting or crowd,
        key=lambda peer: peer.last_received_ns,
        default=None,
    )
