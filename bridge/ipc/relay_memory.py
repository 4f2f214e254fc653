"""The relay's state that no headset can send again. The main process has a copy, for a relay that is restarted."""

from dataclasses import dataclass, field
from typing import NamedTuple

from nreal_observer.bridge.storage.headset_store import MAX_VERDICTS
from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.calibration.geometry.pose import Pose

MAX_HIDDEN, MAX_ALIGNMENTS, MAX_STOCK_APPS = 10_000, 64, 32

# These name an object or a world by what the app itself sends, as the relay's own numbers change when it restarts.
ObjectKey = tuple[str, str, int]  # the headset, the object's key, and its place among those with that key
WorldKey = str | tuple[str, int, int]  # a stock app's GUID, or a shim's name, run and epoch


class HiddenObject(NamedTuple):
    """The object of a shim that was last hidden in some place."""

    run: int
    number: int  # once it is gone, the highest number until then, as only a later object can take its place
    is_gone: bool = False


@dataclass
class RelayMemory:
    """The user's decisions about headsets and objects. After a change, set `has_changed`, and the relay sends it."""

    has_changed: bool = False
    # By the headset's name: True if it was accepted, and False if it was removed.
    accepted: BoundedDict[str, bool] = field(default_factory=lambda: BoundedDict(MAX_VERDICTS))
    removed_addresses: BoundedDict[str, None] = field(default_factory=lambda: BoundedDict(MAX_VERDICTS))
    has_had_first_device: bool = False
    locked_in: set[str] | None = None  # the addresses that may connect while new headsets are locked out
    # It is remembered until the user shows the object again. A stock object has None.
    hidden: BoundedDict[ObjectKey, HiddenObject | None] = field(default_factory=lambda: BoundedDict(MAX_HIDDEN))
    measured: BoundedDict[WorldKey, Pose] = field(default_factory=lambda: BoundedDict(MAX_ALIGNMENTS))
    # By the headset's name: the GUID of its latest stock app.
    stock_guids: BoundedDict[str, str] = field(default_factory=lambda: BoundedDict(MAX_STOCK_APPS))

    def hide(self, key: ObjectKey, hidden: HiddenObject | None = None) -> None:
        self.hidden[key], self.has_changed = hidden, True

    def show(self, key: ObjectKey) -> None:
        self.hidden.pop(key, None)
        self.has_changed = True

    def set_measured(self, key: WorldKey, anchor_from_world: Pose) -> None:
        self.measured[key], self.has_changed = anchor_from_world, True

    def is_restart(self, headset: str, guid: str) -> bool:
        """Records a stock app's login, and returns whether the headset's previous login had another GUID."""
        earlier, self.stock_guids[headset] = self.stock_guids.get(headset, guid), guid
        self.has_changed = True
        return earlier != guid
