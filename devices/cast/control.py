"""Serves the control connection of Nreal's cast, which docs/reference/app-view-protocol.md describes."""

import json
import secrets
import selectors
import socket
import struct
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.devices.network.addresses import listen_tcp

DISCOVERY_REQUEST = b"FIND-SERVER"
# The glasses ignore the port in our answer, and always use these.
CONTROL_PORT, DISCOVERY_PORT, VIDEO_PORT, SOUND_PORT = 6000, 6001, 5555, 5557
HEADER = struct.Struct("<HH")  # the length with these four bytes, and the type
MAX_CONNECTIONS = 16
SILENCE_NS = 60 * SECOND  # the glasses send a heartbeat every second, but not while the app is paused
# The video starts once we have answered. The answer waits, so that the receiver is ready for the first key frame.
ANSWER_AFTER_NS = 250 * MILLISECOND
DEFAULT_TANGENTS = (0.67, 0.7, 0.39, 0.38)  # the SDK's own, for as long as we have no camera

Tangents = tuple[float, float, float, float]  # of the angles to the picture's left, right, top and bottom edge


class CastMessage(IntEnum):
    """The types of message on the control connection."""

    HEARTBEAT = 3
    ENTER_ROOM = 4
    EXIT_ROOM = 5
    CAMERA = 6
    SYNCHRONISE = 7


class CastState(NamedTuple):
    """A cast that is running. It is given when the cast starts, and again with each heartbeat."""

    name: str
    address: str
    is_first_person: bool


class CastEnded(NamedTuple):
    """A cast whose connection has closed."""

    name: str


@dataclass
class _Caster:
    name: str
    address: str
    socket: socket.socket
    received_ns: int
    buffer: bytearray = field(default_factory=bytearray)
    has_entered: bool = False
    is_first_person: bool = False  # only such a cast sends a message after it has entered the room
    is_announced: bool = False
    has_news: bool = False
    answers: deque[tuple[int, CastMessage, bytes]] = field(default_factory=lambda: deque(maxlen=8))  # with their times


class CastServer:
    """Answers the glasses' control messages. The video itself goes to other ports. No method waits."""

    def __init__(self, bind: str, port: int) -> None:
        with ExitStack() as stack:
            self._listener = stack.enter_context(listen_tcp(bind, port, "--cast-ports"))
            self._selector = stack.enter_context(closing(selectors.DefaultSelector()))
            self._stack = stack.pop_all()
        self._listener.setblocking(False)
        self._selector.register(self._listener, selectors.EVENT_READ)
        self.port: int = self._listener.getsockname()[1]
        self._casters: dict[str, _Caster] = {}
        self._ended: list[CastEnded] = []
        self._tangents = DEFAULT_TANGENTS

    def accept(self) -> Iterator[tuple[socket.socket, str]]:
        """Yields the new connections and their addresses. Pass each to `admit`, or close it."""
        with suppress(OSError):
            for _ in range(MAX_CONNECTIONS):
                connection, (address, _) = self._listener.accept()
                yield connection, address

    def admit(self, connection: socket.socket, address: str, now_ns: int) -> None:
        """Serves a connection. It replaces one from the same address, as both would send to the same ports."""
        for caster in [one for one in self._casters.values() if one.address == address]:
            self.disconnect(caster.name)
        if len(self._casters) >= MAX_CONNECTIONS:
            idle = next((one for one in self._casters.values() if not one.is_announced), None)
            if idle is None:
                connection.close()
                return
            self.disconnect(idle.name)
        connection.setblocking(False)
        # The glasses disconnect at a short read, so each message must leave at once, in one piece.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        caster = _Caster(f"cast-{secrets.token_hex(8)}", address, connection, now_ns)
        self._casters[caster.name] = caster
        self._selector.register(connection, selectors.EVENT_READ, caster)

    def poll(self, now_ns: int) -> list[CastState | CastEnded]:
        for key, _ in self._selector.select(0):
            if key.data:
                self._read(key.data, now_ns)
        events: list[CastState | CastEnded] = []
        for caster in list(self._casters.values()):
            while caster.answers and caster.answers[0][0] <= now_ns:
                self._send(caster, *caster.answers.popleft()[1:])
                self._send_field_of_view(caster)
            if caster.name not in self._casters or now_ns - caster.received_ns > SILENCE_NS:
                self.disconnect(caster.name)
            elif caster.has_news and caster.has_entered:
                caster.is_announced, caster.has_news = True, False
                events.append(CastState(caster.name, caster.address, caster.is_first_person))
        ended, self._ended = self._ended, []
        return [*ended, *events]

    def set_field_of_view(self, tangents: Tangents) -> None:
        """Makes every Observer View cast draw with this field of view."""
        self._tangents = tangents
        for caster in list(self._casters.values()):
            if caster.has_entered and not caster.answers:
                self._send_field_of_view(caster)

    def disconnect(self, name: str) -> None:
        if caster := self._casters.pop(name, None):
            self._selector.unregister(caster.socket)
            caster.socket.close()
            self._ended += [CastEnded(name)] * caster.is_announced

    def close(self) -> None:
        for name in list(self._casters):
            self.disconnect(name)
        self._stack.close()

    def _read(self, caster: _Caster, now_ns: int) -> None:
        try:
            data = caster.socket.recv(4096)
        except OSError:
            data = b""
        if not data:
            self.disconnect(caster.name)
        caster.buffer += data
        while caster.name in self._casters and len(caster.buffer) >= HEADER.size:
            length, kind = HEADER.unpack_from(caster.buffer)
            if length < HEADER.size:
                self.disconnect(caster.name)
            elif len(caster.buffer) < length:
                return
            else:
                body = bytes(caster.buffer[HEADER.size : length])
                del caster.buffer[:length]
                caster.received_ns, caster.has_news = now_ns, True
                self._handle(caster, kind, body, now_ns)

    def _handle(self, caster: _Caster, kind: int, body: bytes, now_ns: int) -> None:
        match kind:
            case CastMessage.HEARTBEAT:
                self._send(caster, CastMessage.HEARTBEAT, b"")
            case CastMessage.ENTER_ROOM:
                caster.has_entered = True
                caster.answers.append((now_ns + ANSWER_AFTER_NS, CastMessage.ENTER_ROOM, _json({"result": True})))
            case CastMessage.CAMERA:
                self._send_field_of_view(caster)
            case CastMessage.SYNCHRONISE:
                caster.is_first_person = True
                answer = body[:8] + _json({"success": True})
                caster.answers.append((now_ns + ANSWER_AFTER_NS, CastMessage.SYNCHRONISE, answer))
            case CastMessage.EXIT_ROOM:
                self._send(caster, CastMessage.EXIT_ROOM, _json({"Suc": True}))
                self.disconnect(caster.name)

    def _send_field_of_view(self, caster: _Caster) -> None:
        fov = dict(zip(("left", "right", "top", "bottom"), self._tangents, strict=True))
        self._send(caster, CastMessage.CAMERA, _json({"fov": fov}))

    def _send(self, caster: _Caster, kind: CastMessage, body: bytes) -> None:
        try:
            caster.socket.sendall(HEADER.pack(HEADER.size + len(body), kind) + body)
        except OSError:  # it has gone, or reads nothing
            self.disconnect(caster.name)


def _json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
