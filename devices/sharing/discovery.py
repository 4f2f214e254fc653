"""Answers the broadcast with which the glasses look for a server."""

import socket
import time

from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.network import ANY_ADDRESS, addresses_facing, bind_error, is_loopback
from nreal_observer.devices.recent import Recent
from nreal_observer.devices.sharing.admission import Admission
from nreal_observer.devices.sharing.events import Knocked

REQUEST = b"RequestForServerIP"
LOOK_AGAIN_NS = SECOND // 2  # listing the interfaces is slow, and an asker may ask without pause


class Discovery:
    def __init__(self, bind: str, port: int, sharing_port: int) -> None:
        self._bind = bind
        self._sharing_port = sharing_port
        self._facing: Recent[str, tuple[int, list[str]]] = Recent(256)  # by asker, with when it was looked up
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            # A socket bound to one address misses broadcasts, so it hears them all and `answer` picks.
            self.socket.bind((bind if is_loopback(bind) else ANY_ADDRESS, port))
        except OSError as error:
            self.socket.close()
            raise bind_error(error, bind, port, "--discovery-port") from None
        self.socket.setblocking(False)
        self.port: int = self.socket.getsockname()[1]

    def answer(self, admission: Admission) -> Knocked | None:
        """Deals with one waiting datagram."""
        try:
            request, asker = self.socket.recvfrom(2048)
            if request.strip(b"\0 \r\n") != REQUEST:
                return None
            address = self._address_for(asker[0])
            refusal = admission.refusal(asker[0]) if address else "it is not on the network of --bind"
            if not refusal:
                self.socket.sendto(f"{address}:{self._sharing_port}".encode(), asker)
        except OSError:
            return None  # no route back, or Windows reports an earlier asker gone; the glasses ask again in 3 s
        return Knocked(asker[0], refusal)

    def _address_for(self, asker: str) -> str | None:
        if is_loopback(self._bind):
            return self._bind
        now_ns = time.perf_counter_ns()
        if asker not in self._facing or now_ns - self._facing[asker][0] > LOOK_AGAIN_NS:
            self._facing[asker] = (now_ns, addresses_facing(asker))
        _, facing = self._facing[asker]
        if self._bind == ANY_ADDRESS:
            return facing[0]
        return self._bind if self._bind in facing else None
