"""Decides which headsets are on air, and which wait for the user."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network

from nreal_observer.bridge.relay.memory import RelayMemory
from nreal_observer.bridge.relay.outlet import Outlet
from nreal_observer.bridge.reports import HeadsetVerdict
from nreal_observer.devices.sharing.admission import is_local
from nreal_observer.devices.sharing.events import Joined


class Approvals:
    """The verdicts on headsets, by name: a shim's device id, or a stock app's address."""

    def __init__(self, allowed: Iterable[IPv4Network], memory: RelayMemory, outlet: Outlet) -> None:
        self._allowed = tuple(allowed)
        self._memory = memory
        self._outlet = outlet

    def verdict_on(self, name: str) -> bool | None:
        return self._memory.accepted.get(name)

    def needs_no_click(self, login: Joined) -> bool:
        is_allowed = any(IPv4Address(login.address) in network for network in self._allowed)
        return login.is_paired or is_allowed or is_local(login.address)

    def is_removed(self, name: str, login: Joined) -> bool:
        """A removed headset stays out under another name too, unless the user has accepted that name."""
        has_removed_address = login.address in self._memory.removed_addresses
        if login.hello is None:
            return has_removed_address or self.verdict_on(name) is False
        if (verdict := self.verdict_on(name)) is not None:
            return not verdict
        if self.verdict_on(login.hello.device) is False:
            return True
        return has_removed_address and not (login.is_paired or is_local(login.address))

    def admit(self, name: str, login: Joined, is_device_on_air: bool, is_any_on_air: bool) -> bool:
        """Whether the login goes on air. `is_device_on_air` says that another connection of the same glasses is."""
        if self.is_removed(name, login):
            return False
        if is_local(login.address):
            return True  # it leaves the first place free, for the glasses that come after a trial with `simulate`
        is_first = not (self._memory.has_had_first_device or is_any_on_air)
        if not self._memory.has_had_first_device:
            self._memory.has_had_first_device = self._memory.has_changed = True
        if self.verdict_on(name) or self.needs_no_click(login):
            return True
        if is_first and any(self._memory.accepted.values()):
            # The user's own headset may only be late, so this one is not trusted beyond this run.
            self._memory.accepted[name] = self._memory.has_changed = True
            self._outlet.warn(
                f"Headset {name} is new here, and is on air because it connected first. "
                "If it is not yours, throw it out on the dashboard."
            )
        elif is_first or is_device_on_air:
            self.accept(name, login)
        return is_first or is_device_on_air

    def accept(self, name: str, login: Joined) -> None:
        if not (login.hello and is_local(login.address)):
            self._memory.removed_addresses.pop(login.address, None)
        self._memory.has_had_first_device |= not is_local(login.address)
        self._record(name, login.address, True)

    def remove(self, name: str, login: Joined) -> None:
        if not (login.hello and is_local(login.address)):
            self._memory.removed_addresses[login.address] = None
        if name != login.address and not is_local(login.address) and self.verdict_on(login.address):
            self._record(login.address, login.address, False)  # the same glasses' stock connection
        self._record(name, login.address, False)

    def _record(self, name: str, address: str, accepted: bool) -> None:
        self._memory.has_changed = True
        if not name.startswith(address) or not is_local(address):  # local stock programs share one run of names
            self._memory.accepted[name] = accepted
        if not is_local(address):  # a program on this laptop is on air again in the next run
            self._outlet.append(HeadsetVerdict(name, accepted))
