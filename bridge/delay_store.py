"""Each camera's measured delay, remembered from one run to the next."""

from collections.abc import Callable
from typing import Annotated

import msgspec

from nreal_observer.bridge.camera_names import stored_name
from nreal_observer.bridge.settings import MAX_DELAY_MS
from nreal_observer.bridge.storage import home
from nreal_observer.calibration.drafts import update_file
from nreal_observer.calibration.errors import UserError, os_reason
from nreal_observer.calibration.text_files import read_utf8

FORMAT_VERSION = 1


class MeasuredDelay(msgspec.Struct, frozen=True):
    ms: Annotated[float, msgspec.Meta(ge=-MAX_DELAY_MS, le=MAX_DELAY_MS)]
    error_ms: float


class _File(msgspec.Struct):
    format_version: int
    cameras: dict[str, MeasuredDelay]


class DelayStore:
    """A file that cannot be read is reported, and left as it is."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._path = home() / "delays.json"
        self._warn = warn

    def recall(self, camera: str) -> MeasuredDelay | None:
        return (self._read() or {}).get(camera)

    def remember(self, camera: str, delay: MeasuredDelay) -> None:
        def with_delay() -> bytes | None:
            if (known := self._read()) is None:
                return None
            return msgspec.json.format(msgspec.json.encode(_File(FORMAT_VERSION, known | {camera: delay}))) + b"\n"

        try:
            update_file(self._path, with_delay)
        except OSError as error:
            self._warn(f"The delay cannot be remembered in {self._path} ({os_reason(error)}).")

    def _read(self) -> dict[str, MeasuredDelay] | None:
        if not self._path.exists():
            return {}
        try:
            stored = msgspec.json.decode(read_utf8(self._path), type=_File)
            if stored.format_version > FORMAT_VERSION:
                raise UserError("a later nreal-observer wrote it")
        except (msgspec.DecodeError, RecursionError, UserError) as error:
            self._warn(f"{self._path} cannot be used ({error}), so no delay is remembered. Delete it to start afresh.")
            return None
        return {stored_name(name): delay for name, delay in stored.cameras.items()}
