"""The relay's state that no headset can send again. The main process has a copy, for a relay that is restarted."""

from dataclasses import dataclass, field

from nreal_observer.bridge.storage.headset_store import MAX_VERDICTS
from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.calibration.geometry.pose import Pose

MAX_HIDDEN, MAX_ALIGNMENTS, MAX_STOCK_APPS = 10_000, 64, 32

# These name an object or a world by what the app itself sends, as the relay's own numbers change when it restarts.
ObjectKey = tuple[str, int | str, int]  # the headset, then a shim's run and number, or a stock key and its count
WorldKey = str | tuple[str, int, int]  # a stock app's GUID, or a shim's name, run and epoch


@dataclass
class RelayMemory:
    """The user's decisions about headsets and objects. After a change, set `has_changed`, and the relay sends it."""

    has_changed: bool = False
    # By the headset's name: True if it was accepted, and False if it was removed.
    accepted: BoundedDict[str, bool] = field(default_factory=lambda: BoundedDict(MAX_VERDICTS))
    removed_addresses: BoundedDict[str, None] = field(default_factory=lambda: BoundedDict(MAX_VERDICTS))
    has_had_first_device: bool = False
    locked_in: set[str] | None = None  # the addresses that may connect while new headsets are locked out
    hidden: BoundedDict[ObjectKey, None] = field(default_factory=lambda: BoundedDict(MAX_HIDDEN))
    measured: BoundedDict[WorldKey, Pose] = field(default_factory=lambda: BoundedDict(MAX_ALIGNMENTS))
    # By the headset's name: the GUID of its latest stock app.
    stock_guids: BoundedDict[str, str] = field(default_factory=lambda: BoundedDict(MAX_STOCK_APPS))

    def set_hidden(self, key: ObjectKey, hidden: bool) -> None:
        self.has_changed |= hidden != (key in self.hidden)
        if hidden:
            self.hidden[key] = None
        else:
            self.hidden.pop(key, None)

    def set_measured(self, key: WorldKey, anchor_from_world: Pose) -> None:
        self.measured[key], self.has_changed = anchor_from_world, True

    def is_restart(self, headset: str, guid: str) -> bool:
        """Records a stock app's login, and returns whether the headset's previous login had another GUID."""
        earlier, self.stock_guids[headset] = self.stock_guids.get(headset, guid), guid
        self.has_changed = True
        return earlier != guid
