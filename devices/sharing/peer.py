"""One client of the Sharing server, and how much of the server it may take up. No I/O."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.sharing.framing import Frame, FrameReader, Kind
from nreal_observer.devices.sharing.outbox import Outbox
from nreal_observer.devices.shim.frames import Hello, ShimKind

MAX_CLIENTS = 64
FAIR_CLIENTS = 8  # from one address, when others need the room
MOVED_AFTER_NS = 2 * SECOND  # of silence at the old address
FRAMES_PER_SECOND, FRAMES_AT_ONCE = 10_000, 40_000
# A frame that is long, or takes more work, counts as several.
BYTES_PER_FRAME, BATCH_BYTES_PER_FRAME = 1024, 256
HEAVY_FRAMES: dict[int, int] = {Kind.LOGIN: 100, ShimKind.KEY_CHALLENGE: 100, ShimKind.PONG: 20, ShimKind.SIGHTING: 20}


@dataclass(eq=False)
class Peer:
    address: str
    guid: str = ""  # empty until it logs in
    hello: Hello | None = None  # from a shim
    expected_proof: bytes | None = None  # of its pairing key
    is_paired: bool = False
    is_waiting: bool = False  # it is not on air, and may not touch what is
    deferred: list[Frame] | None = None  # what followed its login, until it is known whether it waits
    closed: bool = False
    heard_ns: int = 0
    warnings: set[str] = field(default_factory=set)
    outbox: Outbox = field(default_factory=Outbox)
    reader: FrameReader = field(default_factory=FrameReader)


def is_same_device(earlier: Peer, later: Peer) -> bool:
    """GUIDs are public, so a GUID proves nothing. A shim's run is not, and follows it to a new address."""
    has_moved = later.heard_ns - earlier.heard_ns > MOVED_AFTER_NS
    return earlier.address == later.address or (later.hello is not None and later.hello == earlier.hello and has_moved)


def weight_of(frame: Frame) -> int:
    """What it counts for against the sender's rate."""
    per_frame = BATCH_BYTES_PER_FRAME if frame.kind == ShimKind.BATCH else BYTES_PER_FRAME
    return HEAVY_FRAMES.get(frame.kind, 1) + len(frame.body) // per_frame


def giving_way(peers: Sequence[Peer], address: str) -> Peer | None:
    """Who makes room in a full server for a newcomer from this address, so that no one device can keep others out."""
    crowded, count = Counter(peer.address for peer in peers).most_common(1)[0]
    strangers = [peer for peer in peers if not peer.guid]
    crowd = [peer for peer in peers if peer.address == crowded] if count > FAIR_CLIENTS and crowded != address else []
    waiting = [peer for peer in peers if peer.is_waiting and peer.address != address]
    return min(
        strangers or [peer for peer in crowd if peer.is_waiting] or waiting or crowd,
        key=lambda peer: peer.heard_ns,
        default=None,
    )
