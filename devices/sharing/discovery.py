"""Answers the broadcast with which the glasses look for a server."""

import socket
import time

from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.network.addresses import ANY_ADDRESS, addresses_facing, bind_error, is_loopback
from nreal_observer.devices.sharing.admission import Admission
from nreal_observer.devices.sharing.events import ConnectionAttempted

REQUEST = b"RequestForServerIP"
INTERFACE_CACHE_NS = SECOND // 2  # listing the interfaces is slow, and a client may ask without pause


class Discovery:
    """Owns the UDP socket on which the glasses ask for the server's address."""

    def __init__(
        self, bind: str, port: int, server_port: int, request: bytes = REQUEST, option: str = "--discovery-port"
    ) -> None:
        """Nreal's cast asks in the same way as Sharing, with another `request`. `option` chooses the port."""
        self._bind = bind
        self._server_port = server_port
        self._request = request
        self._facing: BoundedDict[str, tuple[int, list[str]]] = BoundedDict(256)  # by client, with the time
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            # A socket bound to one address misses broadcasts, so this one receives all and `answer` filters them.
            self.socket.bind((bind if is_loopback(bind) else ANY_ADDRESS, port))
        except OSError as error:
            self.socket.close()
            raise bind_error(error, bind, port, option) from None
        self.socket.setblocking(False)
        self.port: int = self.socket.getsockname()[1]

    def answer(self, admission: Admission) -> ConnectionAttempted | None:
        """Reads one datagram, and answers it if it is a request from an address that may connect."""
        try:
            request, client = self.socket.recvfrom(2048)
            if request.strip(b"\0 \r\n") != self._request:
                return None
            address = self._address_for(client[0])
            refusal = admission.refusal(client[0]) if address else "it is not on the network of --bind"
            if not refusal:
                self.socket.sendto(f"{address}:{self._server_port}".encode(), client)
        except OSError:
            return None  # no route back, or Windows reports that an earlier client has gone; glasses retry in 3 s
        return ConnectionAttempted(client[0], refusal)

    def _address_for(self, client: str) -> str | None:
        if is_loopback(self._bind):
            return self._bind
        now_ns = time.perf_counter_ns()
        if client not in self._facing or now_ns - self._facing[client][0] > INTERFACE_CACHE_NS:
            self._facing[client] = (now_ns, addresses_facing(client))
        _, facing = self._facing[client]
        if self._bind == ANY_ADDRESS:
            return facing[0]
        return self._bind if self._bind in facing else None
