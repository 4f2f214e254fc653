"""Remembers the view of each camera on a tripod, so that the next run can locate it without the anchor."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path

from nreal_observer.bridge.storage.home import home
from nreal_observer.calibration.base.drafts import write_whole
from nreal_observer.calibration.base.errors import UserError, os_reason
from nreal_observer.calibration.room_map.file import encode_room, read_room
from nreal_observer.calibration.room_map.keyframes import RoomKeyframe


class TripodStore:
    """Keeps one `.room` file for each view and anchor. `anchor` is any bytes that tell this anchor from others."""

    def __init__(self, anchor: bytes, warn: Callable[[str], None]) -> None:
        self._folder = home() / "tripods"
        self._anchor = anchor
        self._warn = warn

    def recall(self, view: str) -> tuple[RoomKeyframe, ...]:
        try:
            return read_room(path) if (path := self._path(view)).exists() else ()
        except UserError as error:
            self._warn(f"The camera's last place is not known, so it must see the anchor. {error}")
            return ()

    def remember(self, view: str, keyframe: RoomKeyframe) -> None:
        try:
            write_whole(self._path(view), encode_room([keyframe]), mode=0o600)  # it has a picture of the room
        except OSError as error:
            self._warn(f"The camera's place cannot be remembered in {self._folder} ({os_reason(error)}).")

    def _path(self, view: str) -> Path:
        return self._folder / f"{sha256(view.encode(errors='replace') + self._anchor).hexdigest()[:16]}.room"
