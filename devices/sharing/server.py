"""The Sharing server's sockets, on one thread."""

import random
import selectors
import socket
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from nreal_observer.calibration.errors import os_reason
from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.network import listen_tcp
from nreal_observer.devices.round_trip import round_trip_ms
from nreal_observer.devices.sharing.admission import Admission
from nreal_observer.devices.sharing.discovery import Discovery
from nreal_observer.devices.sharing.events import Event, Knocked
from nreal_observer.devices.sharing.hub import OBJECT_IDS, Hub, Peer

MAX_CLIENTS = 64
LOGIN_TIMEOUT_NS = 30 * SECOND
# Small, so that values wait in the outbox, where newer ones can replace them.
SEND_BUFFER_BYTES = 16384
# How far a socket wait may overrun. `time.sleep` has a fine timer on Windows too.
WAIT_TICK_NS = 16 * MILLISECOND if sys.platform == "win32" else MILLISECOND

TimedEvent = tuple[int, Event]


@dataclass
class _Link:
    socket: socket.socket
    peer: Peer
    opened_ns: int
    unsent: bytes = b""  # the rest of a frame that the system had no room for


class SharingServer:
    def __init__(
        self, bind: str, sharing_port: int, discovery_port: int, admission: Admission, wait_tick_ns: int = WAIT_TICK_NS
    ) -> None:
        self.admission = admission
        self._wait_tick_ns = wait_tick_ns
        self.hub = Hub(random.choice(OBJECT_IDS))  # so that ids differ from an earlier run's
        self._links: list[_Link] = []
        self._events: list[TimedEvent] = []
        self._replaced_for_gone = 0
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
        return self._replaced_for_gone + sum(link.peer.outbox.replaced for link in self._links)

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
        """Serves for at most about this long, and returns what happened, each with its time of arrival."""
        for key, _ in self._wait(timeout_ns):
            key.data()
        for link in self._links:
            self._write(link)
        self._close_finished()
        self._collect(time.perf_counter_ns())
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
        if knock := self.discovery.answer(self.admission):
            self._events.append((time.perf_counter_ns(), knock))

    def _accept(self) -> None:
        try:
            connection, (address, _) = self._listener.accept()
        except OSError:
            return  # it gave up while waiting
        now_ns = time.perf_counter_ns()
        full = f"{MAX_CLIENTS} clients are connected already" if len(self._links) >= MAX_CLIENTS else None
        if refusal := self.admission.refusal(address) or full:
            connection.close()
            self._events.append((now_ns, Knocked(address, refusal)))
            return
        _configure(connection)
        link = _Link(connection, Peer(address), now_ns)
        self._links.append(link)
        self._selector.register(connection, selectors.EVENT_READ, lambda: self._read(link))

    def _read(self, link: _Link) -> None:
        try:
            data = link.socket.recv(16384)
        except BlockingIOError:
            return
        except OSError as error:
            self.hub.disconnect(link.peer, os_reason(error).lower())
            return
        arrived_ns = time.perf_counter_ns()
        if data:
            self.hub.receive(link.peer, data)
        else:
            self.hub.disconnect(link.peer, "it closed the connection")
        self._collect(arrived_ns)

    def _write(self, link: _Link) -> None:
        data = link.unsent or link.peer.outbox.take(time.perf_counter_ns())
        if not data or link.peer.closed:
            return
        try:
            link.unsent = data[link.socket.send(data) :]
        except BlockingIOError:
            link.unsent = data
        except OSError as error:
            self.hub.disconnect(link.peer, os_reason(error).lower())
        link.peer.outbox.written(time.perf_counter_ns())

    def _close_finished(self) -> None:
        now_ns = time.perf_counter_ns()
        for link in list(self._links):
            if link.peer.closed or (not link.peer.guid and now_ns - link.opened_ns > LOGIN_TIMEOUT_NS):
                self._replaced_for_gone += link.peer.outbox.replaced
                self._links.remove(link)
                self._selector.unregister(link.socket)
                link.socket.close()

    def _collect(self, t_ns: int) -> None:
        self._events += [(t_ns, event) for event in self.hub.take_events()]


def _configure(connection: socket.socket) -> None:
    connection.setblocking(False)
    # A paused app goes quiet and never reconnects, so silence is no reason to drop it. Keep-alives find a dead one.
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
            connection.setsockopt(level, getattr(socket, name), value)
