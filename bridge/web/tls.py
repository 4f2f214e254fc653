"""TLS connections that can move from one event loop to another, which asyncio's own cannot.

Only a request tells a phone's connection from a viewer's, and it comes after the handshake. A port for each would need
no moving, but some browsers ask about a self-signed certificate once for each port.
"""

import asyncio
import re
import ssl
import time
from contextlib import suppress
from typing import Any, cast

RECORD_BYTES = 16 * 1024
PLAIN_REQUEST = re.compile(rb"GET (/[!-~]*) HTTP/1\.1\r\n(?:[^\r\n]+\r\n)*?(?i:host): ([\w.:\[\]-]+)\r\n")
REDIRECT = (
    b"HTTP/1.1 307 Temporary Redirect\r\nLocation: https://%b%b\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
)


class TlsSession:
    """The state of one connection's encryption. It belongs to no loop and no socket."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.cipher = context.wrap_bio(self.incoming, self.outgoing, server_side=True)
        self.written_at = 0.0


class TlsTransport(asyncio.Transport, asyncio.Protocol):
    """Stands between a socket's transport and the HTTP protocol, for as long as a connection is on one loop."""

    _wire: asyncio.Transport

    def __init__(self, session: TlsSession, http: asyncio.Protocol, already_read: bytes) -> None:
        """`already_read` is what another loop has decrypted. The protocol gets it first."""
        super().__init__()
        self._session = session
        self._http = http
        self._already_read = already_read

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._wire = cast(asyncio.Transport, transport)
        self._http.connection_made(self)
        data, self._already_read = self._already_read, b""
        if data:
            self._http.data_received(data)

    def data_received(self, data: bytes) -> None:
        # A browser may put http:// before an address that was typed, and would then show only an error of its own.
        if self._session.cipher.version() is None and (plain := PLAIN_REQUEST.match(data)):
            self._wire.write(REDIRECT % (plain[2], plain[1]))
            self._wire.close()
            return
        self._session.incoming.write(data)
        records, has_ended = [], True
        try:
            while record := self._session.cipher.read(RECORD_BYTES):  # the first reads carry out the handshake
                records.append(record)
        except ssl.SSLWantReadError:
            has_ended = False
        except ssl.SSLError:  # every phone breaks off its first handshake, to show the certificate warning
            pass
        self._flush()
        if records:
            self._http.data_received(b"".join(records))
        if has_ended:
            self.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._http.connection_lost(exc)

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if self.is_closing():  # the session may belong to another thread by now
            return
        rest = memoryview(data).cast("B")
        try:
            while rest:
                rest = rest[self._session.cipher.write(rest) :]
        except ssl.SSLError:
            self.abort()
        self._session.written_at = time.monotonic()
        self._flush()

    def close(self) -> None:
        if not self.is_closing():
            with suppress(ssl.SSLError):  # we say that we close, and do not wait for the peer's answer
                self._session.cipher.unwrap()
            self._flush()
            self._wire.close()

    def abort(self) -> None:
        """Closes the socket without a word to the peer, and leaves the session usable."""
        self._wire.abort()

    def is_closing(self) -> bool:
        return self._wire.is_closing()

    def pause_reading(self) -> None:
        self._wire.pause_reading()

    def resume_reading(self) -> None:
        self._wire.resume_reading()

    def get_write_buffer_size(self) -> int:
        return self._wire.get_write_buffer_size()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return self._session.cipher.context if name == "sslcontext" else self._wire.get_extra_info(name, default)

    def _flush(self) -> None:
        if (data := self._session.outgoing.read()) and not self.is_closing():
            self._wire.write(data)


class WebLoop(asyncio.SelectorEventLoop):
    """A loop for the web ports. Windows' default one leaves a reset socket open, and we count open sockets."""

    async def sendfile(self, transport: asyncio.WriteTransport, *arguments: Any, **options: Any) -> int:
        if isinstance(transport, TlsTransport):
            raise NotImplementedError  # aiohttp then reads the file and writes it
        return await super().sendfile(transport, *arguments, **options)
