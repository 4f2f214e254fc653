"""Who may use the Sharing server. The protocol has no authentication, so all that there is to go by is the address."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network

from nreal_observer.devices.network import is_loopback


class Admission:
    def __init__(self, allowed: Iterable[IPv4Network] = ()) -> None:
        """With no networks given, everyone is allowed."""
        self._allowed = tuple(allowed)
        self._locked_in: set[str] | None = None

    @property
    def is_locked(self) -> bool:
        return self._locked_in is not None

    def lock(self, connected: Iterable[str]) -> None:
        """Those connected now may come back, as after restarting their app. On loopback, each connection is new."""
        self._locked_in = (self._locked_in or set()) | {address for address in connected if not is_loopback(address)}

    def unlock(self) -> None:
        self._locked_in = None

    def refusal(self, address: str) -> str | None:
        """Why the address is kept out, or None if it is not."""
        if self._allowed and not any(IPv4Address(address) in network for network in self._allowed):
            return "it is not on the --allow list"
        if self._locked_in is not None and address not in self._locked_in:
            return "new headsets are locked out"
        return None
