"""Devices that have tried to reach the service and are not connected, so that the checklist can say why."""

from collections.abc import Container

from nreal_observer.bridge.relay.outlet import Outlet
from nreal_observer.bridge.reports import KeyMismatch, Knock
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.recent import Recent

MAX_DEVICES = 16
KNOCK_MEMORY_NS = 120 * SECOND
MISMATCH_MEMORY_NS = 15 * SECOND  # a shim that has not found its own laptop tries again much sooner


class UnconnectedDevices:
    """The latest discovery requests, refused connections and pairing keys that did not match."""

    def __init__(self, outlet: Outlet) -> None:
        self._outlet = outlet
        self._knocks: Recent[str, tuple[int, str | None]] = Recent(MAX_DEVICES)
        self._mismatches: Recent[KeyMismatch, int] = Recent(MAX_DEVICES)

    def add_knock(self, t_ns: int, address: str, refusal: str | None) -> None:
        self._knocks[address] = (t_ns, refusal)
        self._outlet.warn(refusal and f"A headset at {address} was refused: {refusal}.")

    def add_mismatch(self, t_ns: int, address: str, device: str) -> None:
        mismatch = KeyMismatch(device, address)
        self._mismatches[mismatch] = t_ns
        self._outlet.warn(f"{mismatch.problem}. {mismatch.advice}")

    def forget(self, address: str, name: str) -> None:
        """For a device that has now logged in."""
        self._knocks.pop(address, None)
        self._mismatches.pop(KeyMismatch(name, address), None)

    def knocks(self, now_ns: int, connected: Container[str]) -> tuple[Knock, ...]:
        return tuple(
            Knock(address, refusal)
            for address, (t_ns, refusal) in self._knocks.items()
            if now_ns - t_ns < KNOCK_MEMORY_NS and (refusal or address not in connected)
        )

    def mismatches(self, now_ns: int) -> tuple[KeyMismatch, ...]:
        return tuple(mismatch for mismatch, t_ns in self._mismatches.items() if now_ns - t_ns < MISMATCH_MEMORY_NS)
