"""Decides who may connect to the Sharing server. A stock app has no authentication, so this goes by the address."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network

LOCKED_OUT = "new headsets are locked out"


def is_local(address: str) -> bool:
    """Tells whether an address is a program on this laptop. Other loopback addresses count as devices, for tests."""
    return address in ("127.0.0.1", "::1")


class Admission:
    """Checks addresses against the --allow list and the dashboard's lock."""

    def __init__(self, allowed: Iterable[IPv4Network] = (), locked_in: set[str] | None = None) -> None:
        """If `allowed` is empty, every address is allowed."""
        self._allowed = tuple(allowed)
        self.locked_in = locked_in

    @property
    def is_locked(self) -> bool:
        return self.locked_in is not None

    def lock(self, connected: Iterable[str]) -> None:
        """Refuses new addresses. Connected devices may return after a restart of their app; local programs may not."""
        self.locked_in = (self.locked_in or set()) | {address for address in connected if not is_local(address)}

    def unlock(self) -> None:
        self.locked_in = None

    def refusal(self, address: str) -> str | None:
        """Returns the reason why an address may not connect, or None if it may."""
        if self._allowed and not any(IPv4Address(address) in network for network in self._allowed):
            return "it is not on the --allow list"
        if self.locked_in is not None and address not in self.locked_in:
            return LOCKED_OUT
        return None
