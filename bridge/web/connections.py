"""Accepts a web port's connections, and limits their number and how long they may stay without a token.

aiohttp has no such limit, and does not see a connection until its TLS handshake is over. A full port never refuses a
new connection, which may be a phone's. It closes the one that is least likely to matter.
"""

import asyncio
import socket
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable

from aiohttp import web

from nreal_observer.bridge.ipc.events import Notice
from nreal_observer.bridge.web.connection import Connection, Site, Trust
from nreal_observer.calibration.base.bounded_dict import BoundedDict

# What an outsider can use up must stay well under the 256 open files that macOS allows a process.
MAX_ANONYMOUS, MAX_AUDIENCE, MAX_WITH_TOKEN = 48, 40, 64
POOLS = {
    (Trust.ANONYMOUS,): MAX_ANONYMOUS,
    (Trust.AUDIENCE,): MAX_AUDIENCE,
    (Trust.TOKEN, Trust.OWNER): MAX_WITH_TOKEN,
}
BACKLOG = 512  # these wait in the system, and cost us no file
PER_BROWSER = 8  # the most that one page opens
ANONYMOUS_IDLE_S = 10.0
HANDSHAKE_S = 0.1  # a connection from a paired phone's address always gets this long to show its token


class Connections:
    """The connections of one port, on whichever loop. Strangers, the audience and all others have separate limits."""

    def __init__(self, listener: socket.socket, tls: ssl.SSLContext | None, notify: Callable[[Notice], None]) -> None:
        listener.setblocking(False)
        listener.listen(BACKLOG)
        self._listener = listener
        self._port = listener.getsockname()[1]
        self._tls = tls
        self._notify = notify
        self._lock = threading.RLock()
        self._open: list[Connection] = []  # it is replaced and never changed, so reading it needs no lock
        self._owner_addresses: BoundedDict[str, bool] = BoundedDict(MAX_WITH_TOKEN)
        self._has_warned = False

    async def serve(self, site: Site) -> None:
        """Accepts connections for this site until it is cancelled."""
        try:
            await asyncio.gather(self._accept(site), self._close_idle())
        finally:
            self._listener.close()
            for each in self._open:
                if each.trust <= Trust.AUDIENCE:  # aiohttp closes the others, after their last replies
                    each.abort()

    def of(self, request: web.Request) -> Connection | None:
        """Returns a request's connection, unless that has been closed."""
        return next((each for each in self._open if each.handler is request.protocol), None)

    def grant(self, request: web.Request, trust: Trust) -> None:
        """Records the time of a request, and the trust that it has proved."""
        if (connection := self.of(request)) is None:
            return
        connection.on_request()
        if trust > connection.trust:
            with self._lock:
                if connection.trust not in _pool_of(trust) and (evicted := self._least_needed(trust)):
                    self._close(evicted)
                connection.trust = trust
                if trust == Trust.OWNER:
                    self._owner_addresses[connection.address] = True

    async def _accept(self, site: Site) -> None:
        while True:
            while (wait_s := self._make_room()) > 0:
                await asyncio.sleep(wait_s)
            try:
                accepted, (address, _) = await site.loop.sock_accept(self._listener)
            except OSError:  # the peer has gone already, or the system is out of files
                await asyncio.sleep(0.01)
                continue
            connection = Connection(accepted, address, self._tls, site)
            with self._lock:
                self._open = [*self._open, connection]
            await asyncio.sleep(0)  # a flood must leave time for the connections that are open

    def _make_room(self) -> float:
        """Makes room for a new connection, or returns how long to wait before trying again."""
        with self._lock:
            while evicted := self._least_needed(Trust.ANONYMOUS):
                wait_s = evicted.used_at + HANDSHAKE_S - time.monotonic()
                if wait_s > 0 and evicted.address in self._owner_addresses:
                    return wait_s
                self._close(evicted)
        return 0

    def _least_needed(self, trust: Trust) -> Connection | None:
        """Returns the connection to close, if there is no room for one more with this trust."""
        self._open = [each for each in self._open if each.is_open]
        kinds = _pool_of(trust)
        pool = [each for each in self._open if each.trust in kinds]
        if len(pool) < POOLS[kinds]:
            return None
        counts = Counter(each.address for each in pool)

        def priority(each: Connection) -> tuple[Trust, int, bool, bool, float]:
            excess = max(counts[each.address] - PER_BROWSER, 0)
            is_receiving = each.trust == Trust.AUDIENCE and not each.is_between_requests
            return each.trust, -excess, is_receiving, each.address in self._owner_addresses, each.used_at

        return min(pool, key=priority)

    def _close(self, connection: Connection) -> None:
        connection.abort()
        self._open = [each for each in self._open if each is not connection]
        # A few browsers that load a page together leave enough idle connections to fill a pool, and miss none.
        if not (self._has_warned or connection.is_between_requests):
            self._has_warned = True
            text = f"Port {self._port} has too many connections, as from {connection.address}."
            self._notify(Notice(f"{text} Idle ones are being closed."))

    async def _close_idle(self) -> None:
        """Closes idle anonymous connections. Once one has shown a token, aiohttp's own time limit applies."""
        while True:
            await asyncio.sleep(1)
            for each in self._open:
                if each.trust == Trust.ANONYMOUS and time.monotonic() - each.used_at > ANONYMOUS_IDLE_S:
                    each.abort()


def _pool_of(trust: Trust) -> tuple[Trust, ...]:
    return next(kinds for kinds in POOLS if trust in kinds)
