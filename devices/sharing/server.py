"""Runs the Sharing server's sockets on one thread, and passes their bytes to and from the hub."""

import random
import selectors
import socket
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from nreal_observer.calibration.base.errors import os_reason
from nreal_observer.calibration.base.token_bucket import TokenBucket
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.devices.network.addresses import listen_tcp
from nreal_observer.devices.network.round_trip import round_trip_ms
from nreal_observer.devices.sharing.admission import Admission
from nreal_observer.devices.sharing.discovery import Discovery
from nreal_observer.devices.sharing.events import ConnectionAttempted, SharingEvent
from nreal_observer.devices.sharing.hub import Hub
from nreal_observer.devices.sharing.object_list import OBJECT_IDS
from nreal_observer.devices.sharing.peer import FRAME_BURST, FRAMES_PER_SECOND, MAX_CLIENTS, Peer, peer_to_evict

LOGIN_TIMEOUT_NS = 30 * SECOND
SHIM_SILENCE_NS = 15 * SECOND  # a shim answers ten pings a second, and comes back by itself
IDS_PER_GENERATION = 1 << 24
SEND_BUFFER_BYTES = 16384  # small, so that values wait in the outbox, where newer ones can replace them
# How far a socket wait may overrun. `time.sleep` has a fine timer on Windows too.
WAIT_TICK_NS = 16 * MILLISECOND if sys.platform == "win32" else MILLISECOND

TimedEvent = tuple[int, SharingEvent]


def first_object_id(generation: int) -> int:
    """Returns an id far from those of this service's earlier relays, and probably from those of an earlier service."""
    starts = OBJECT_IDS[::IDS_PER_GENERATION]
    return starts[generation % len(starts)] + random.randrange(IDS_PER_GENERATION // 2)


@dataclass(eq=False)
class ClientSocket:
    """One client's TCP connection, with its rate limit."""

    socket: socket.socket
    peer: Peer
    opened_ns: int
    checked_ns: int = 0
    unsent: bytes = b""  # the rest of a frame that the system had no room for
    is_paused: bool = False  # it is not being read, so TCP holds it back
    rate_limit: TokenBucket = field(default_factory=lambda: TokenBucket(FRAMES_PER_SECOND, FRAME_BURST))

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


class SharingServer:
    """Accepts clients, reads and writes their sockets, and answers discovery requests."""

    def __init__(
        self,
        bind: str,
        sharing_port: int,
        discovery_port: int,
        admission: Admission,
        wait_tick_ns: int = WAIT_TICK_NS,
        hub: Hub | None = None,
    ) -> None:
        self.admission = admission
        self._wait_tick_ns = wait_tick_ns
        self.hub = hub or Hub()
        self._links: list[ClientSocket] = []
        self._events: list[TimedEvent] = []
        self._replaced_for_closed = 0
        with ExitStack() as stack:
            self._listener = stack.enter_context(listen_tcp(bind, sharing_port, "--sharing-port"))
            self.port: int = self._listener.getsockname()[1]
            self.discovery = Discovery(bind, discovery_port, self.port)
            stack.enter_context(self.discovery.socket)
            self._selector = stack.enter_context(selectors.DefaultSelector())
            self._resources = stack.pop_all()
        self._listener.setblocking(False)
        self._selector.register(self._listener, selectors.EVENT_READ, self._accept)
        self._selector.register(self.discovery.socket, selectors.EVENT_READ, self._answer_discovery)

    @property
    def values_replaced(self) -> int:
        return self._replaced_for_closed + sum(link.peer.outbox.replaced for link in self._links)

    def round_trips_ms(self) -> dict[str, float | None]:
        return {link.peer.guid: round_trip_ms(link.socket) for link in self._links if link.peer.guid}

    def set_lock(self, locked: bool) -> None:
        if not locked:
            self.admission.unlock()
            return
        self.admission.lock(link.peer.address for link in self._links if link.peer.guid)
        for link in self._links:
            link.peer.closed |= not link.peer.guid  # or it could log in later

    def poll(self, timeout_ns: int) -> list[TimedEvent]:
        """Serves the sockets for about this long at most. Returns the events, each with its time of arrival."""
        self._collect(time.perf_counter_ns())  # the events that the application's calls to the hub have caused
        for key, _ in self._wait(0 if self._events else timeout_ns):
            key.data()
        for link in self._links:
            self._write(link)
        now_ns = time.perf_counter_ns()
        for link in list(self._links):
            self._check(link, now_ns)
        self._collect(now_ns)
        taken, self._events = self._events, []
        return taken

    def close(self) -> None:
        for link in self._links:
            link.socket.close()
        self._resources.close()

    def _wait(self, timeout_ns: int) -> list[tuple[selectors.SelectorKey, int]]:
        due = [link.peer.outbox.due_ns for link in self._links if not link.unsent]
        until_due = min((t_ns - time.perf_counter_ns() for t_ns in due if t_ns is not None), default=None)
        if until_due is None:
            return self._selector.select(timeout_ns / SECOND)
        if until_due > self._wait_tick_ns:
            return self._selector.select(min(timeout_ns, until_due - self._wait_tick_ns) / SECOND)
        ready = self._selector.select(0)
        if not ready and until_due > 0:
            time.sleep(min(until_due, MILLISECOND) / SECOND)
        return ready

    def _answer_discovery(self) -> None:
        if attempt := self.discovery.answer(self.admission):
            self._events.append((time.perf_counter_ns(), attempt))

    def _accept(self) -> None:
        try:
            connection, (address, _) = self._listener.accept()
        except OSError:
            return  # the client gave up while it waited
        now_ns = time.perf_counter_ns()
        if refusal := self.admission.refusal(address) or self._make_room(address):
            connection.close()
            self._events.append((now_ns, ConnectionAttempted(address, refusal)))
            return
        self._links.append(ClientSocket(connection, Peer(address, last_received_ns=now_ns), now_ns))
        self._start_reading(self._links[-1])

    def _make_room(self, address: str) -> str | None:
        """Evicts a client if the server is full. Returns the reason for a refusal if none can be evicted."""
        peers = [link.peer for link in self._links if not link.peer.closed]
        if len(peers) < MAX_CLIENTS:
            return None
        if (peer := peer_to_evict(peers, address)) is None:
            return f"{MAX_CLIENTS} clients are connected already"
        self.hub.warn(peer, f"lost a connection, to make room for another client: the limit is {MAX_CLIENTS}.")
        self.hub.disconnect(peer, "it had too many connections")
        return None

    def _start_reading(self, link: ClientSocket) -> None:
        self._selector.register(link.socket, selectors.EVENT_READ, lambda: self._read(link))

    def _read(self, link: ClientSocket) -> None:
        try:
            data = link.socket.recv(16384)
        except BlockingIOError:
            return
        except OSError as error:
            self.hub.disconnect(link.peer, os_reason(error).lower())
            return
        arrived_ns = link.peer.last_received_ns = time.perf_counter_ns()
        if data:
            link.rate_limit.spend(arrived_ns, self.hub.receive(link.peer, data))
        else:
            self.hub.disconnect(link.peer, "it closed the connection")
        if excess := self._excess_of(link, arrived_ns):
            self.hub.warn(link.peer, f"sends {excess}, so it is being slowed down.")
            link.is_paused = True
            self._selector.unregister(link.socket)
        self._collect(arrived_ns)

    def _excess_of(self, link: ClientSocket, now_ns: int) -> str | None:
        if link.rate_limit.is_spent(now_ns):
            return f"more than {FRAMES_PER_SECOND:,} messages a second, or their worth in bytes"
        return (
            "RPCs or requests faster than Nreal's client can be sent them" if self.hub.is_flooding(link.peer) else None
        )

    def _write(self, link: ClientSocket) -> None:
        outbox = link.peer.outbox
        while not link.peer.closed and (data := link.unsent or outbox.take(time.perf_counter_ns())):
            try:
                link.unsent = data[link.socket.send(data) :]
            except BlockingIOError:
                link.unsent = data
            except OSError as error:
                self.hub.disconnect(link.peer, os_reason(error).lower())
            outbox.on_written(time.perf_counter_ns())
            outbox.is_blocked = bool(link.unsent)
            if outbox.is_blocked or outbox.gap_ns:
                return

    def _check(self, link: ClientSocket, now_ns: int) -> None:
        """Resumes a paused client that is within its limits again, and closes one that has ended or timed out."""
        peer = link.peer
        if link.is_paused:
            peer.last_received_ns = now_ns
            if not self._excess_of(link, now_ns):
                link.is_paused = False
                self._start_reading(link)
        # If this process was suspended, the shim's bytes may be unread. So the time of the previous check counts.
        if peer.hello and link.checked_ns - peer.last_received_ns > SHIM_SILENCE_NS:
            self.hub.disconnect(peer, "it fell silent")
        link.checked_ns = now_ns
        if peer.closed or (not peer.guid and now_ns - link.opened_ns > LOGIN_TIMEOUT_NS):
            self._replaced_for_closed += peer.outbox.replaced
            self._links.remove(link)
            if not link.is_paused:
                self._selector.unregister(link.socket)
            link.socket.close()

    def _collect(self, t_ns: int) -> None:
        self._events += [(t_ns, event) for event in self.hub.take_events()]
