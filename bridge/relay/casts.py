"""Presents each of Nreal's casts as a Sharing client with no objects, so that the same rule puts it on air."""

from collections.abc import Iterator
from contextlib import ExitStack, closing

from nreal_observer.devices.cast.control import DISCOVERY_REQUEST, CastEnded, CastServer
from nreal_observer.devices.sharing import events
from nreal_observer.devices.sharing.admission import Admission
from nreal_observer.devices.sharing.discovery import Discovery


class Casts:
    """Owns the cast's control and discovery ports. The studio receives the video."""

    def __init__(self, bind: str, control_port: int, discovery_port: int, admission: Admission) -> None:
        self._admission = admission
        self._running: dict[str, bool] = {}  # whether each cast is in the first person
        with ExitStack() as stack:
            self.server = stack.enter_context(closing(CastServer(bind, control_port)))
            self.discovery = Discovery(bind, discovery_port, self.server.port, DISCOVERY_REQUEST, "--cast-ports")
            stack.enter_context(self.discovery.socket)
            self._stack = stack.pop_all()

    def poll(self, now_ns: int) -> Iterator[events.SharingEvent]:
        if attempt := self.discovery.answer(self._admission):
            yield attempt
        for connection, address in self.server.accept():
            if refusal := self._admission.refusal(address):
                connection.close()
                yield events.ConnectionAttempted(address, refusal)
            else:
                self.server.admit(connection, address, now_ns)
        for cast in self.server.poll(now_ns):
            if isinstance(cast, CastEnded):
                self._running.pop(cast.name, None)
                yield events.Left(cast.name, "its cast has ended")
                continue
            if cast.name not in self._running:
                yield events.Joined(cast.name, cast.address, is_cast=True)
            if self._running.get(cast.name) != cast.is_first_person:
                self._running[cast.name] = cast.is_first_person
                yield events.CastDescribed(cast.name, cast.is_first_person)
            yield events.HeartbeatReceived(cast.name)

    def close(self) -> None:
        self._stack.close()
