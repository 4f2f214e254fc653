"""One client's socket."""

import socket
from contextlib import suppress
from dataclasses import dataclass, field

from nreal_observer.devices.allowance import Allowance
from nreal_observer.devices.sharing.peer import FRAMES_AT_ONCE, FRAMES_PER_SECOND, Peer

# Small, so that values wait in the outbox, where newer ones can replace them.
SEND_BUFFER_BYTES = 16384


@dataclass(eq=False)
class Link:
    socket: socket.socket
    peer: Peer
    opened_ns: int
    tended_ns: int = 0
    unsent: bytes = b""  # the rest of a frame that the system had no room for
    is_paused: bool = False  # it is not being read, so TCP holds it back
    allowance: Allowance = field(default_factory=lambda: Allowance(FRAMES_PER_SECOND, FRAMES_AT_ONCE))

    def __post_init__(self) -> None:
        self.socket.setblocking(False)
        # A paused stock app never reconnects, so silence is no reason to drop it. Keep-alives find a dead one.
        options = [
            (socket.IPPROTO_TCP, "TCP_NODELAY", 1),
            (socket.SOL_SOCKET, "SO_SNDBUF", SEND_BUFFER_BYTES),
            (socket.SOL_SOCKET, "SO_KEEPALIVE", 1),
            (socket.IPPROTO_TCP, "TCP_KEEPIDLE", 30),
            (socket.IPPROTO_TCP, "TCP_KEEPALIVE", 30),  # macOS's name for it
            (socket.IPPROTO_TCP, "TCP_KEEPINTVL", 10),
            (socket.IPPROTO_TCP, "TCP_KEEPCNT", 9),
        ]
        for level, name, value in options:
            with suppress(AttributeError, OSError):
                self.socket.setsockopt(level, getattr(socket, name), value)
