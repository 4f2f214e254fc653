"""Who may connect to the Sharing server. A stock app has no authentication, so this goes by the address."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network


def is_local(address: str) -> bool:
    """Whether it is a program on this laptop. Other loopback addresses are devices, which tests can play."""
    return address in ("127.0.0.1", "::1")


class Admission:
    def __init__(self, allowed: Iterable[IPv4Network] = (), locked_in: set[str] | None = None) -> None:
        """With no networks given, everyone is allowed."""
        self._allowed = tuple(allowed)
        self.locked_in = locked_in

    @property
    def is_locked(self) -> bool:
        return self.locked_in is not None

    def lock(self, connected: Iterable[str]) -> None:
        """Those connected now may come back, as after restarting their app. A local program is always new."""
        self.locked_in = (self.locked_in or set()) | {address for address in connected if not is_local(address)}

    def unlock(self) -> None:
        self.locked_in = None

    def refusal(self, address: str) -> str | None:
        """Why the address is kept out, or None if it is not."""
        if self._allowed and not any(IPv4Address(address) in network for network in self._allowed):
            return "it is not on the --allow list"
        if self.locked_in is not None and address not in self.locked_in:
            return "new headsets are locked out"
        return None
