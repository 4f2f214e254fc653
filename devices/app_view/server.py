"""Owns the sockets through which apps send their own pictures and sound: view connections and Nreal's casts."""

import logging
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.app_view import wire
from nreal_observer.devices.app_view.cast_stream import CastStream
from nreal_observer.devices.app_view.connection import LateFrame, ViewConnection
from nreal_observer.devices.app_view.layers import StreamItem
from nreal_observer.devices.app_view.wire import MessageSplitter, ViewKind, ViewRequest
from nreal_observer.devices.network.addresses import bind_error, listen_tcp
from nreal_observer.devices.shim.frames import MalformedError
from nreal_observer.devices.shim.view_offer import sender_of

MAX_VIEWS, MAX_UNOPENED = 4, 16
OPEN_WITHIN_NS = 3 * SECOND
MAX_UNSENT_BYTES = 1 << 16
RECEIVE_BUFFER_BYTES = 4 << 20  # a key frame comes as a burst of datagrams

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class _Client:
    tcp: socket.socket
    address: str
    since_ns: int
    splitter: MessageSplitter = field(default_factory=lambda: MessageSplitter(max_body_bytes=256))
    sender: int | None = None
    rtp_socket: socket.socket | None = None


class ViewServer:
    """Receives from the senders that are on air, and from nobody else.

    One thread calls `poll`. Any thread may call the other methods, which never wait for the network.
    """

    def __init__(
        self, bind: str, port: int, cast_ports: tuple[int, ...], secret: bytes, warn: Callable[[int, str], None]
    ) -> None:
        """`warn` gets a sender's number, and the rest of a sentence about it."""
        self._bind, self._is_port_fixed, self._secret, self._warn = bind, port != 0, secret, warn
        self._lock = threading.RLock()
        self._clients: list[_Client] = []
        self._on_air: dict[int, int | None] = {}  # each sender's clock offset, once that is known
        self._casts: dict[str, tuple[int, CastStream]] = {}  # by address, with the sender
        self.views: dict[int, ViewConnection] = {}  # by sender. It is replaced and not changed, for other threads
        with ExitStack() as stack:
            self._selector = stack.enter_context(closing(selectors.DefaultSelector()))
            listener = stack.enter_context(listen_tcp(bind, port, "--view-port"))
            self._watch(listener, partial(self._accept, listener))
            udp = [stack.enter_context(_open_udp(bind, number, "--cast-ports")) for number in cast_ports]
            for one in udp:
                self._watch(one, partial(self._read_cast, one))
            self._stack = stack.pop_all()
        self.port: int = listener.getsockname()[1]
        self.cast_ports = tuple(one.getsockname()[1] for one in udp)

    def put_on_air(self, sender: int, offset_ns: int | None = None) -> None:
        """Lets a sender open its view connection. `offset_ns` is our time less its own."""
        with self._lock:
            self._on_air[sender] = self._on_air.get(sender) if offset_ns is None else offset_ns
            if view := self.views.get(sender):
                view.offset_ns = self._on_air[sender]

    def start_cast(self, sender: int, address: str) -> None:
        with self._lock:
            self._casts[address] = (sender, CastStream())

    def take_off_air(self, sender: int) -> None:
        with self._lock:
            self._on_air.pop(sender, None)
            self._casts = {address: cast for address, cast in self._casts.items() if cast[0] != sender}

    def request(self, sender: int, request: ViewRequest, late: LateFrame | None = None) -> int | None:
        """Sends a request at once, and returns its tag."""
        with self._lock:
            if (view := self.views.get(sender)) is None or len(view.outgoing) > MAX_UNSENT_BYTES:
                return None
            tag = view.request(request, time.perf_counter_ns(), late)
            self._flush(next(client for client in self._clients if client.sender == sender), view)
            return tag

    def on_undecodable(self, sender: int) -> None:
        with self._lock:
            if view := self.views.get(sender):
                view.on_undecodable(time.perf_counter_ns())

    def poll(self, timeout_s: float) -> list[tuple[int, StreamItem]]:
        """Waits for data, and returns the items that have come, each with its sender."""
        ready = self._selector.select(timeout_s)
        with self._lock:
            now_ns = time.perf_counter_ns()
            for key, _ in ready:
                key.data(now_ns)
            for client in list(self._clients):
                self._poll_client(client, now_ns)
            for _, cast in self._casts.values():
                cast.poll(now_ns)
            streams: list[tuple[int, ViewConnection | CastStream]] = [*self.views.items(), *self._casts.values()]
            items = [(sender, item) for sender, stream in streams for item in stream.items]
            for sender, stream in streams:
                stream.items.clear()
                if stream.quota.refused:
                    self._warn(sender, "sends pictures or sound faster than one headset may, so some are skipped.")
                    stream.quota.refused = 0
            return items

    def close(self) -> None:
        with self._lock:
            for client in list(self._clients):
                self._drop(client)
            self._stack.close()

    def _watch(self, watched: socket.socket, on_ready: Callable[[int], None]) -> None:
        watched.setblocking(False)
        self._selector.register(watched, selectors.EVENT_READ, on_ready)

    def _accept(self, listener: socket.socket, now_ns: int) -> None:
        with suppress(OSError):
            connection, (address, _) = listener.accept()
            unopened = [client for client in self._clients if client.sender is None]
            if len(unopened) >= MAX_UNOPENED:
                self._drop(unopened[0])
            self._clients.append(client := _Client(connection, address, now_ns))
            self._watch(connection, partial(self._read, client))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _read(self, client: _Client, now_ns: int) -> None:
        try:
            if not (data := client.tcp.recv(1 << 18)):
                raise ConnectionError
            for kind, body in client.splitter.feed(data):
                if client.sender is None:
                    self._open(client, kind, body, now_ns)
                    continue
                try:
                    self.views[client.sender].on_message(kind, body, now_ns)
                except MalformedError as error:
                    self._warn(client.sender, f"sent a message of app view that was skipped: {error}.")
        except BlockingIOError:
            pass
        except (OSError, MalformedError, UserError) as error:
            if client.sender is not None and isinstance(error, MalformedError):
                self._warn(client.sender, f"had its view connection closed: {error}.")
            self._drop(client)

    def _open(self, client: _Client, kind: int, body: bytes, now_ns: int) -> None:
        is_open = kind == ViewKind.OPEN and len(body) >= wire.OPEN.size
        sender = sender_of(wire.OPEN.unpack_from(body)[1], self._secret) if is_open else None
        if sender is None or sender not in self._on_air:
            raise MalformedError("it has no ticket of a headset on air")
        for earlier in [one for one in self._clients if one.sender == sender]:
            self._drop(earlier)
        if len(self.views) >= MAX_VIEWS:
            self._warn(sender, f"is shown as meshes, because only {MAX_VIEWS} headsets can use app view at once.")
            raise MalformedError("there are too many")
        client.rtp_socket = rtp_socket = self._open_rtp_socket()
        client.sender, client.splitter.max_body_bytes = sender, wire.MAX_BODY_BYTES
        view = ViewConnection(now_ns)
        view.offset_ns = self._on_air[sender]
        view.outgoing += wire.message(ViewKind.OPENED, wire.OPENED.pack(rtp_socket.getsockname()[1]))
        self._watch(rtp_socket, partial(self._read_rtp, client, view))
        self.views = self.views | {sender: view}
        logger.info("Sender %d at %s has opened its view connection.", sender, client.address)

    def _open_rtp_socket(self) -> socket.socket:
        """With a fixed TCP port, the UDP ports follow it, so that a firewall can name them. RTCP takes the odd ones."""
        for step in range(MAX_VIEWS if self._is_port_fixed else 0):
            with suppress(UserError):
                return _open_udp(self._bind, self.port + 2 * step, "--view-port")
        return _open_udp(self._bind, 0, "--view-port")

    def _read_rtp(self, client: _Client, view: ViewConnection, now_ns: int) -> None:
        assert client.rtp_socket
        for datagram, address in _datagrams(client.rtp_socket):
            if address == client.address:
                view.on_datagram(datagram, now_ns)

    def _read_cast(self, udp: socket.socket, now_ns: int) -> None:
        for datagram, address in _datagrams(udp):
            if address in self._casts:
                self._casts[address][1].on_datagram(datagram, now_ns)

    def _poll_client(self, client: _Client, now_ns: int) -> None:
        if client.sender is None:
            if now_ns - client.since_ns > OPEN_WITHIN_NS:
                self._drop(client)
        elif (
            (view := self.views[client.sender]).is_silent(now_ns)
            or client.sender not in self._on_air
            or len(view.outgoing) > 2 * MAX_UNSENT_BYTES
        ):
            self._drop(client)
        else:
            view.poll(now_ns)
            self._flush(client, view)

    def _flush(self, client: _Client, view: ViewConnection) -> None:
        with suppress(OSError):  # the socket is full; or it is closed, which reading finds out
            if view.outgoing:
                del view.outgoing[: client.tcp.send(view.outgoing)]

    def _drop(self, client: _Client) -> None:
        if client not in self._clients:
            return
        self._clients.remove(client)
        for one in filter(None, (client.tcp, client.rtp_socket)):
            self._selector.unregister(one)
            one.close()
        if client.sender is not None:
            self.views = {sender: view for sender, view in self.views.items() if sender != client.sender}
            logger.info("The view connection of sender %d has closed.", client.sender)


def _open_udp(address: str, port: int, option: str) -> socket.socket:
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        udp.bind((address, port))
    except (OSError, OverflowError) as error:
        udp.close()
        raise bind_error(error, address, port, option) from None
    with suppress(OSError):  # macOS refuses a size above its limit
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
    return udp


def _datagrams(udp: socket.socket) -> Iterator[tuple[bytes, str]]:
    with suppress(OSError):
        for _ in range(256):  # so that a flood cannot keep the other sockets waiting
            datagram, (address, _) = udp.recvfrom(65536)
            yield datagram, address
