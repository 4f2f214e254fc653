"""Accepts a web port's connections, and limits their number and how long they may stay without a token.

aiohttp has no such limit, and does not see a connection until its TLS handshake is over. A full port never refuses a
new connection, which may be a phone's. It closes the one that is least likely to matter.
"""

import asyncio
import socket
import ssl
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum

from aiohttp import web

from nreal_observer.bridge.ipc.events import Notice
from nreal_observer.calibration.base.bounded_dict import BoundedDict

# What an outsider can use up must stay well under the 256 open files that macOS allows a process.
MAX_ANONYMOUS, MAX_WITH_TOKEN = 48, 64
BACKLOG = 512  # these wait in the system, and cost us no file
PER_BROWSER = 8  # the most that one page opens
ANONYMOUS_IDLE_S = 10.0
HANDSHAKE_S = 0.1  # a connection from a paired phone's address always gets this long to show its token


class Trust(IntEnum):
    """The level of access that a connection's requests have proved."""

    ANONYMOUS = 0
    TOKEN = 1  # anybody who has seen the QR code
    OWNER = 2  # a paired phone, or the dashboard


class Connection:
    """One accepted socket, from before its handshake."""

    def __init__(self, accepted: socket.socket, address: str, handler: web.RequestHandler, tls: ssl.SSLContext | None):
        self.address = address
        self.trust = Trust.ANONYMOUS
        self.used_at = time.monotonic()
        self._socket = accepted
        self._handler = handler
        self._opening = asyncio.create_task(self._open(tls))

    @property
    def is_open(self) -> bool:
        return self._socket.fileno() != -1

    def abort(self) -> None:
        self._opening.cancel()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # this also ends a TLS shutdown that the peer does not answer
        if self._handler.transport and not self._handler.transport.is_closing():
            self._handler.transport.abort()

    async def _open(self, tls: ssl.SSLContext | None) -> None:
        with suppress(OSError):  # every phone breaks off its first handshake, to show the certificate warning
            await asyncio.get_running_loop().connect_accepted_socket(lambda: self._handler, self._socket, ssl=tls)


class Connections:
    """The connections of one port. Those with a token and those without have separate limits."""

    def __init__(self, listener: socket.socket, tls: ssl.SSLContext | None, notify: Callable[[Notice], None]) -> None:
        listener.setblocking(False)
        listener.listen(BACKLOG)
        self._listener = listener
        self._tls = tls
        self._notify = notify
        self._open: dict[web.RequestHandler, Connection] = {}
        self._owner_addresses: BoundedDict[str, bool] = BoundedDict(MAX_WITH_TOKEN)
        self._has_warned = False

    async def serve(self, server: web.Server) -> None:
        """Accepts connections until it is cancelled."""
        try:
            await asyncio.gather(self._accept(server), self._close_idle())
        finally:
            self._listener.close()
            anonymous = [each for each in self._open.values() if each.trust == Trust.ANONYMOUS]
            for each in anonymous:  # aiohttp closes the others, after their last replies
                each.abort()

    def grant(self, request: web.Request, trust: Trust) -> None:
        """Records the time of a request, and the trust that it has proved."""
        connection = self._open.get(request.protocol)
        if connection is None:
            return
        if trust > connection.trust == Trust.ANONYMOUS and (evicted := self._least_needed(is_anonymous=False)):
            self._close(evicted)
        connection.trust, connection.used_at = max(connection.trust, trust), time.monotonic()
        if trust == Trust.OWNER:
            self._owner_addresses[connection.address] = True

    async def _accept(self, server: web.Server) -> None:
        while True:
            await self._make_room()
            try:
                accepted, (address, _) = await asyncio.get_running_loop().sock_accept(self._listener)
            except OSError:  # the peer has gone already, or the system is out of files
                await asyncio.sleep(0.01)
                continue
            handler = server()
            self._open[handler] = Connection(accepted, address, handler, self._tls)
            await asyncio.sleep(0)  # a flood must leave time for the connections that are open

    async def _make_room(self) -> None:
        while evicted := self._least_needed(is_anonymous=True):
            wait_s = evicted.used_at + HANDSHAKE_S - time.monotonic()
            if wait_s > 0 and evicted.address in self._owner_addresses:
                await asyncio.sleep(wait_s)
            else:
                self._close(evicted)

    def _least_needed(self, is_anonymous: bool) -> Connection | None:
        """Returns the connection to close, if there is no room for one more of this kind."""
        self._open = {handler: each for handler, each in self._open.items() if each.is_open}
        pool = [each for each in self._open.values() if (each.trust == Trust.ANONYMOUS) == is_anonymous]
        if len(pool) < (MAX_ANONYMOUS if is_anonymous else MAX_WITH_TOKEN):
            return None
        counts = Counter(each.address for each in pool)

        def priority(each: Connection) -> tuple[Trust, int, bool, float]:
            excess = max(counts[each.address] - PER_BROWSER, 0)
            return each.trust, -excess, each.address in self._owner_addresses, each.used_at

        return min(pool, key=priority)

    def _close(self, connection: Connection) -> None:
        connection.abort()
        self._open = {handler: each for handler, each in self._open.items() if each is not connection}
        if not self._has_warned:
            self._has_warned = True
            port, address = self._listener.getsockname()[1], connection.address
            self._notify(
                Notice(f"Port {port} has too many connections, as from {address}. Idle ones are being closed.")
            )

    async def _close_idle(self) -> None:
        """Closes idle anonymous connections. Once one has shown a token, aiohttp's own time limit applies."""
        while True:
            await asyncio.sleep(1)
            for each in self._open.values():
                if each.trust == Trust.ANONYMOUS and time.monotonic() - each.used_at > ANONYMOUS_IDLE_S:
                    each.abort()
