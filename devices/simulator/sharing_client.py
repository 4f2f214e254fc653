"""A Sharing client that sends what a stock NRSDK app sends."""

import select
import socket
import time
import uuid
from contextlib import suppress

from google.protobuf.message import DecodeError

from nreal_observer.calibration.base.errors import UserError, os_reason
from nreal_observer.devices.sharing import sharing_pb2 as bodies
from nreal_observer.devices.sharing.framing import EVERYONE, SERVER, FrameReader, FramingError, MessageId, SharingFrame
from nreal_observer.devices.sharing.hub import REFUSED_ID
from nreal_observer.devices.sharing.values import PREFIX, RPC, VALUES

TIMEOUT_S = 5.0
REFUSED_WITHIN_S = 2.0


class SharingClient:
    """Connects and logs in when it is created. Its methods raise OSError once the server has gone."""

    def __init__(
        self, host: str, port: int, greeting: SharingFrame | None = None, retry_for_s: float = TIMEOUT_S
    ) -> None:
        self.guid = str(uuid.uuid4())
        self._address, self._server = (host, port), f"{host}:{port}"
        self.socket = _connect(host, port, retry_for_s)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = FrameReader()
        with suppress(OSError):  # a refused connection may be closed already, which the next call finds out
            if greeting:
                self.send(*greeting)
            self.send(MessageId.LOGIN, SERVER, bodies.Login(guid=self.guid).SerializeToString())

    def create(self, key: str) -> int:
        deadline = time.perf_counter() + TIMEOUT_S
        try:
            self.send(MessageId.CREATE, SERVER, bodies.CreateRequest(key=key).SerializeToString())
            while (remaining := deadline - time.perf_counter()) > 0:
                for frame in self.receive(remaining):
                    created = bodies.Created.FromString(frame.body).created if frame.kind == MessageId.CREATED else None
                    if created and created.id == REFUSED_ID:
                        raise UserError(f"{self._server} refused the object '{key}', as its object list is full.")
                    if created and (created.owner, created.key) == (self.guid, key):
                        return created.id
        except (OSError, DecodeError):
            pass
        raise_if_refused(*self._address)
        raise UserError(f"{self._server} does not answer as a Sharing server. Check the port.")

    def heartbeat(self) -> None:
        self.send(MessageId.CONTEXT, SERVER, bodies.ContextRequest(wanted=True).SerializeToString())

    def send_values(self, object_id: int, data: bytes) -> None:
        self.send(MessageId.DATA, EVERYONE, PREFIX.pack(VALUES, object_id) + data)

    def call(self, object_id: int, method: str) -> None:
        self.send(MessageId.DATA, EVERYONE, PREFIX.pack(RPC, object_id) + method.encode())

    def receive(self, timeout_s: float) -> list[SharingFrame]:
        if not select.select([self.socket], [], [], timeout_s)[0]:
            return []
        data = self.socket.recv(65536)
        if not data:
            raise ConnectionError("the server closed the connection")
        try:
            return list(self._reader.feed(data))
        except FramingError as error:
            raise ConnectionError(str(error)) from None

    def close(self) -> None:
        self.socket.close()

    def send(self, kind: int, target: str, body: bytes) -> None:
        self.socket.sendall(SharingFrame(kind, target, body).encode())


def raise_if_refused(host: str, port: int) -> None:
    """Explains a failed login, if the service refuses this address.

    The service then closes a connection before it is sent anything. A server of another kind waits for a request.
    """
    try:
        with socket.create_connection((host, port), timeout=REFUSED_WITHIN_S) as connection:
            is_refused = connection.recv(1) == b""
    except OSError as error:
        is_refused = isinstance(error, ConnectionResetError | ConnectionAbortedError)
    if is_refused:
        raise UserError(
            f"{host}:{port} refused this headset. Either new headsets are locked out, or this address is not on the "
            "--allow list. The dashboard says which, and can unlock."
        )


def _connect(host: str, port: int, retry_for_s: float) -> socket.socket:
    deadline = time.perf_counter() + retry_for_s
    while True:
        try:
            return socket.create_connection((host, port), timeout=TIMEOUT_S)
        except OSError as error:
            # A refusal may only mean that the server is still starting.
            if not isinstance(error, ConnectionRefusedError) or time.perf_counter() > deadline:
                raise UserError(
                    f"Cannot connect to {host}:{port} ({os_reason(error)}). "
                    "Start 'nreal-observer serve' first, and check --connect."
                ) from None
            time.sleep(0.1)
