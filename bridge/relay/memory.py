"""The relay's state that no headset can send again. The main process has a copy, for a relay that is restarted."""

from dataclasses import dataclass, field

from nreal_observer.calibration.pose import Pose
from nreal_observer.devices.recent import Recent

MAX_VERDICTS, MAX_HIDDEN, MAX_ALIGNMENTS, MAX_STOCK_APPS = 1000, 10_000, 64, 32

# These name an object or a world by what the app itself sends, as the relay's own numbers change when it restarts.
ObjectKey = tuple[str, int | str, int]  # the headset, then a shim's run and number, or a stock key and its count
WorldKey = str | tuple[str, int, int]  # a stock app's GUID, or a shim's name, run and epoch


@dataclass
class RelayMemory:
    """Whoever changes it sets `has_changed`, and the relay then reports it."""

    has_changed: bool = False
    accepted: Recent[str, bool] = field(default_factory=lambda: Recent(MAX_VERDICTS))  # by name; False if removed
    removed_addresses: Recent[str, None] = field(default_factory=lambda: Recent(MAX_VERDICTS))
    has_had_first_device: bool = False
    locked_in: set[str] | None = None  # the addresses that may connect while new headsets are locked out
    hidden: Recent[ObjectKey, None] = field(default_factory=lambda: Recent(MAX_HIDDEN))
    measured: Recent[WorldKey, Pose] = field(default_factory=lambda: Recent(MAX_ALIGNMENTS))
    stock_guids: Recent[str, str] = field(default_factory=lambda: Recent(MAX_STOCK_APPS))  # each headset's latest

    def set_hidden(self, key: ObjectKey, hidden: bool) -> None:
        self.has_changed |= hidden != (key in self.hidden)
        if hidden:
            self.hidden[key] = None
        else:
            self.hidden.pop(key, None)

    def set_measured(self, key: WorldKey, anchor_from_world: Pose) -> None:
        self.measured[key], self.has_changed = anchor_from_world, True

    def is_restart(self, headset: str, guid: str) -> bool:
        """Records a stock app's login, and says whether the headset's last one was by another run of an app."""
        earlier, self.stock_guids[headset] = self.stock_guids.get(headset, guid), guid
        self.has_changed = True
        return earlier != guid
