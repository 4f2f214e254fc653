"""The Sharing server's sockets, on one thread."""

import random
import selectors
import sys
import time
from contextlib import ExitStack

from nreal_observer.calibration.errors import os_reason
from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.network import listen_tcp
from nreal_observer.devices.round_trip import round_trip_ms
from nreal_observer.devices.sharing.admission import Admission
from nreal_observer.devices.sharing.discovery import Discovery
from nreal_observer.devices.sharing.events import Event, Knocked
from nreal_observer.devices.sharing.hub import Hub
from nreal_observer.devices.sharing.link import Link
from nreal_observer.devices.sharing.object_list import OBJECT_IDS
from nreal_observer.devices.sharing.peer import FRAMES_PER_SECOND, MAX_CLIENTS, Peer, giving_way

LOGIN_TIMEOUT_NS = 30 * SECOND
SHIM_SILENCE_NS = 15 * SECOND  # a shim answers ten pings a second, and comes back by itself
IDS_PER_GENERATION = 1 << 24
# How far a socket wait may overrun. `time.sleep` has a fine timer on Windows too.
WAIT_TICK_NS = 16 * MILLISECOND if sys.platform == "win32" else MILLISECOND

TimedEvent = tuple[int, Event]


def first_object_id(generation: int) -> int:
    """Apart from those of this service's earlier relays, and most likely from those of an earlier service."""
    starts = OBJECT_IDS[::IDS_PER_GENERATION]
    return starts[generation % len(starts)] + random.randrange(IDS_PER_GENERATION // 2)


class SharingServer:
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
        self._links: list[Link] = []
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
        self._collect(time.perf_counter_ns())  # what the hub did on the application's word since the last call
        for key, _ in self._wait(0 if self._events else timeout_ns):
            key.data()
        for link in self._links:
            self._write(link)
        now_ns = time.perf_counter_ns()
        for link in list(self._links):
            self._tend(link, now_ns)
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
        if knock := self.discovery.answer(self.admission):
            self._events.append((time.perf_counter_ns(), knock))

    def _accept(self) -> None:
        try:
            connection, (address, _) = self._listener.accept()
        except OSError:
            return  # it gave up while waiting
        now_ns = time.perf_counter_ns()
        if refusal := self.admission.refusal(address) or self._make_room(address):
            connection.close()
            self._events.append((now_ns, Knocked(address, refusal)))
            return
        self._links.append(Link(connection, Peer(address, heard_ns=now_ns), now_ns))
        self._listen_to(self._links[-1])

    def _make_room(self, address: str) -> str | None:
        """Returns the refusal if there is none to be made."""
        peers = [link.peer for link in self._links if not link.peer.closed]
        if len(peers) < MAX_CLIENTS:
            return None
        if (peer := giving_way(peers, address)) is None:
            return f"{MAX_CLIENTS} clients are connected already"
        self.hub.warn(peer, f"lost a connection, to make room for another client: the limit is {MAX_CLIENTS}.")
        self.hub.disconnect(peer, "it had too many connections")
        return None

    def _listen_to(self, link: Link) -> None:
        self._selector.register(link.socket, selectors.EVENT_READ, lambda: self._read(link))

    def _read(self, link: Link) -> None:
        try:
            data = link.socket.recv(16384)
        except BlockingIOError:
            return
        except OSError as error:
            self.hub.disconnect(link.peer, os_reason(error).lower())
            return
        arrived_ns = link.peer.heard_ns = time.perf_counter_ns()
        if data:
            link.allowance.spend(arrived_ns, self.hub.receive(link.peer, data))
        else:
            self.hub.disconnect(link.peer, "it closed the connection")
        if excess := self._excess_of(link, arrived_ns):
            self.hub.warn(link.peer, f"sends {excess}, so it is being slowed down.")
            link.is_paused = True
            self._selector.unregister(link.socket)
        self._collect(arrived_ns)

    def _excess_of(self, link: Link, now_ns: int) -> str | None:
        if link.allowance.is_spent(now_ns):
            return f"more than {FRAMES_PER_SECOND:,} messages a second, or their worth in bytes"
        return (
            "RPCs or requests faster than Nreal's client can be sent them" if self.hub.is_flooding(link.peer) else None
        )

    def _write(self, link: Link) -> None:
        outbox = link.peer.outbox
        while not link.peer.closed and (data := link.unsent or outbox.take(time.perf_counter_ns())):
            try:
                link.unsent = data[link.socket.send(data) :]
            except BlockingIOError:
                link.unsent = data
            except OSError as error:
                self.hub.disconnect(link.peer, os_reason(error).lower())
            outbox.written(time.perf_counter_ns())
            outbox.is_blocked = bool(link.unsent)
            if outbox.is_blocked or outbox.gap_ns:
                return

    def _tend(self, link: Link, now_ns: int) -> None:
        peer = link.peer
        if link.is_paused:
            peer.heard_ns = now_ns
            if not self._excess_of(link, now_ns):
                link.is_paused = False
                self._listen_to(link)
        # What a shim has sent may be lying unread, if it is this process that stood still. So it takes two turns.
        if peer.hello and link.tended_ns - peer.heard_ns > SHIM_SILENCE_NS:
            self.hub.disconnect(peer, "it fell silent")
        link.tended_ns = now_ns
        if peer.closed or (not peer.guid and now_ns - link.opened_ns > LOGIN_TIMEOUT_NS):
            self._replaced_for_gone += peer.outbox.replaced
            self._links.remove(link)
            if not link.is_paused:
                self._selector.unregister(link.socket)
            link.socket.close()

    def _collect(self, t_ns: int) -> None:
        self._events += [(t_ns, event) for event in self.hub.take_events()]
