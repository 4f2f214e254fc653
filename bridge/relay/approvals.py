"""Decides which headsets are on air and which wait for the user, and remembers the devices that did not get in."""

import logging
from collections.abc import Container, Iterable
from ipaddress import IPv4Address, IPv4Network

from nreal_observer.bridge.ipc.events import ConnectionAttempt, HeadsetVerdict, UnpairedApp
from nreal_observer.bridge.ipc.relay_memory import RelayMemory
from nreal_observer.bridge.relay.outbox import RelayOutbox
from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.sharing.admission import is_local
from nreal_observer.devices.sharing.events import Joined

MAX_DEVICES = 16
ATTEMPT_MEMORY_NS = 120 * SECOND
MISMATCH_MEMORY_NS = 15 * SECOND  # a shim that has not found its own laptop tries again much sooner

logger = logging.getLogger(__name__)


class Approvals:
    """Holds the user's verdicts on headsets, by name. The name is a shim's device id, or a stock app's address."""

    def __init__(self, allowed: Iterable[IPv4Network], memory: RelayMemory, outbox: RelayOutbox) -> None:
        self._allowed = tuple(allowed)
        self._memory = memory
        self._outbox = outbox

    def verdict_on(self, name: str) -> bool | None:
        """Returns True for an accepted headset, False for a removed one, and None if there is no verdict."""
        return self._memory.accepted.get(name)

    def is_trusted(self, login: Joined) -> bool:
        """Tells whether a login needs no verdict, because it is paired, allowed by --allow, or on this laptop."""
        is_allowed = any(IPv4Address(login.address) in network for network in self._allowed)
        return login.is_paired or is_allowed or is_local(login.address)

    def is_removed(self, name: str, login: Joined) -> bool:
        """Tells whether the user removed this headset. That holds under a new name too, until it is accepted."""
        has_removed_address = login.address in self._memory.removed_addresses
        if login.hello is None:
            return has_removed_address or self.verdict_on(name) is False
        if (verdict := self.verdict_on(name)) is not None:
            return not verdict
        if self.verdict_on(login.hello.device) is False:
            return True
        return has_removed_address and not (login.is_paired or is_local(login.address))

    def admit(self, name: str, login: Joined, *, is_device_on_air: bool, is_any_on_air: bool) -> bool:
        """Decides whether a login goes on air. `is_device_on_air` says that the same glasses' other app is."""
        if self.is_removed(name, login):
            return False
        if is_local(login.address):
            return True  # it does not count as the first device, as real glasses may follow a trial with `simulate`
        is_first = not (self._memory.has_had_first_device or is_any_on_air)
        if not self._memory.has_had_first_device:
            self._memory.has_had_first_device = self._memory.has_changed = True
        if self.verdict_on(name) or self.is_trusted(login):
            return True
        if is_first and any(self._memory.accepted.values()):
            # The user's own headset may only be late, so this one is not trusted beyond this run.
            self._memory.accepted[name] = self._memory.has_changed = True
            self._outbox.warn(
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
        if not name.startswith(address) or not is_local(address):  # local stock programs reuse their names
            self._memory.accepted[name] = accepted
        if not is_local(address):  # a program on this laptop is on air again in the next run
            self._outbox.append(HeadsetVerdict(name, accepted))


class UnconnectedDevices:
    """Remembers the latest discovery requests, refusals and wrong pairing keys, so that the checklist can show them."""

    def __init__(self, outbox: RelayOutbox) -> None:
        self._outbox = outbox
        self._attempts: BoundedDict[str, tuple[int, str | None]] = BoundedDict(MAX_DEVICES)
        self._mismatches: BoundedDict[UnpairedApp, int] = BoundedDict(MAX_DEVICES)

    def add_attempt(self, t_ns: int, address: str, refusal: str | None) -> None:
        if refusal and refusal != self._attempts.get(address, (0, None))[1]:  # glasses try again every 3 s
            logger.info("A device at %s was refused: %s.", address, refusal)
        self._attempts[address] = (t_ns, refusal)
        self._outbox.warn(refusal and f"A headset at {address} was refused: {refusal}.")

    def add_mismatch(self, t_ns: int, address: str, device: str) -> None:
        mismatch = UnpairedApp(device, address)
        if mismatch not in self._mismatches:
            logger.info("Headset %s at %s was refused: it is paired with another laptop.", device, address)
        self._mismatches[mismatch] = t_ns
        self._outbox.warn(f"{mismatch.problem}. {mismatch.advice}")

    def forget(self, address: str, name: str) -> None:
        """Forgets a device that has now logged in."""
        self._attempts.pop(address, None)
        self._mismatches.pop(UnpairedApp(name, address), None)

    def forget_refusals(self, refusal: str) -> None:
        """Forgets the devices that were refused for a reason that no longer holds."""
        for address in [address for address, (_, reason) in self._attempts.items() if reason == refusal]:
            del self._attempts[address]

    def attempts(self, now_ns: int, connected: Container[str]) -> tuple[ConnectionAttempt, ...]:
        return tuple(
            ConnectionAttempt(address, refusal)
            for address, (t_ns, refusal) in self._attempts.items()
            if now_ns - t_ns < ATTEMPT_MEMORY_NS and (refusal or address not in connected)
        )

    def mismatches(self, now_ns: int) -> tuple[UnpairedApp, ...]:
        return tuple(mismatch for mismatch, t_ns in self._mismatches.items() if now_ns - t_ns < MISMATCH_MEMORY_NS)
