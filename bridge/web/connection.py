"""One connection to a web port, and its move to another event loop."""

import asyncio
import socket
import ssl
import time
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

from aiohttp import hdrs, web

from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.web.tls import TlsSession, TlsTransport

BODY_TIMEOUT_S = 20


class Trust(IntEnum):
    """The level of access that a connection's requests have proved."""

    ANONYMOUS = 0
    AUDIENCE = 1  # a viewer, or a visitor who downloads a clip
    TOKEN = 2  # anybody who has seen the phone's QR code
    OWNER = 3  # a paired phone, or the dashboard


class Site(NamedTuple):
    """An event loop, with the server that answers a port's requests on it."""

    loop: asyncio.AbstractEventLoop
    server: web.Server


class Connection:
    """One accepted socket, from before its handshake. Any thread may read its properties and call `abort`."""

    def __init__(self, accepted: socket.socket, address: str, tls: ssl.SSLContext | None, site: Site) -> None:
        """It must be made on the site's loop."""
        self.address = address
        self.trust = Trust.ANONYMOUS
        self._requested_at = time.monotonic()
        self._reply: asyncio.Task[object] | None = None
        self._socket = accepted
        self._session = TlsSession(tls) if tls else None
        self._site = site
        self._open(b"")

    @property
    def is_open(self) -> bool:
        while (checked := self._socket).fileno() == -1:
            if checked is self._socket:  # or else the connection has just moved
                return False
        return True

    @property
    def is_between_requests(self) -> bool:
        return self._reply is not None and self._reply.done()

    @property
    def used_at(self) -> float:
        """The time of its last request or, if that is later, of the last part of a reply."""
        return max(self._requested_at, self._session.written_at if self._session else 0)

    def on_request(self) -> None:
        self._requested_at, self._reply = time.monotonic(), asyncio.current_task()

    def abort(self) -> None:
        self._site.loop.call_soon_threadsafe(self._abort)

    async def move(self, request: web.Request, site: Site) -> None:
        """Moves to another loop, which gets this request again. Nothing more is sent from the present loop."""
        is_coded = hdrs.TRANSFER_ENCODING in request.headers or hdrs.CONTENT_ENCODING in request.headers
        body = await _whole_body(request) if is_coded else b""
        transport = request.transport
        if transport is None or transport.is_closing() or transport.get_write_buffer_size():
            self._abort()  # the peer has gone, or has not read the reply before
            return
        while part := request.content.read_nowait():  # the rest of a long upload is read on the other loop
            body += part
        # Both are set before the old socket closes, so that the connection never looks closed.
        self._socket, self._site = self._socket.dup(), site
        transport.abort()
        site.loop.call_soon_threadsafe(self._open, _head(request, len(body) if is_coded else None) + body)

    def _open(self, already_read: bytes) -> None:
        self.handler = self._site.server()
        protocol = TlsTransport(self._session, self.handler, already_read) if self._session else self.handler
        self._opening = asyncio.create_task(self._connect(protocol))

    async def _connect(self, protocol: asyncio.Protocol) -> None:
        try:
            await self._site.loop.connect_accepted_socket(lambda: protocol, self._socket)
        except OSError:  # the peer has gone already
            self._socket.close()

    def _abort(self) -> None:
        if self._site.loop is not asyncio.get_running_loop():
            self.abort()
            return
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # this also ends one whose transport is not made yet
        if self._opening.get_loop() is self._site.loop and self.handler.transport:
            self.handler.transport.abort()


async def _whole_body(request: web.Request) -> bytes:
    try:
        return await asyncio.wait_for(request.read(), BODY_TIMEOUT_S)
    except (ConnectionError, TimeoutError):
        raise RefusalError(400, "The request was cut short.") from None


def _head(request: web.Request, decoded_length: int | None) -> bytes:
    """Writes a request's first line and headers again, without those that have had their effect."""
    done = {b"expect"}
    lines = [f"{request.method} {request.raw_path} HTTP/1.{request.version.minor}".encode(errors="surrogateescape")]
    if decoded_length is not None:
        done |= {b"transfer-encoding", b"content-encoding", b"content-length"}
        lines.append(b"Content-Length: %d" % decoded_length)
    lines += [name + b": " + value for name, value in request.raw_headers if name.lower() not in done]
    return b"\r\n".join([*lines, b"", b""])
