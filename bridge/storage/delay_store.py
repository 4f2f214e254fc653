"""Remembers each camera's measured delay from one run to the next."""

from collections.abc import Callable
from typing import Annotated

import msgspec

from nreal_observer.bridge.storage.camera_names import stored_name
from nreal_observer.bridge.storage.home import home
from nreal_observer.calibration.base.drafts import update_file
from nreal_observer.calibration.base.errors import UserError, os_reason
from nreal_observer.calibration.base.text_files import read_utf8
from nreal_observer.calibration.base.versioned_json import decode_versioned, encode_indented
from nreal_observer.calibration.delay.results import MAX_DELAY_MS

FORMAT_VERSION = 1


class MeasuredDelay(msgspec.Struct, frozen=True):
    """How late a camera's pictures are, and the uncertainty of that measurement."""

    ms: Annotated[float, msgspec.Meta(ge=-MAX_DELAY_MS, le=MAX_DELAY_MS)]
    error_ms: float


class _File(msgspec.Struct):
    format_version: int
    cameras: dict[str, MeasuredDelay]


class DelayStore:
    """Reads and updates delays.json. If the file cannot be read, the store warns and leaves the file unchanged."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._path = home() / "delays.json"
        self._warn = warn

    def recall(self, camera: str) -> MeasuredDelay | None:
        return (self._read() or {}).get(camera)

    def remember(self, camera: str, delay: MeasuredDelay) -> None:
        def with_delay() -> bytes | None:
            if (known := self._read()) is None:
                return None
            return encode_indented(_File(FORMAT_VERSION, known | {camera: delay}))

        try:
            update_file(self._path, with_delay)
        except OSError as error:
            self._warn(f"The delay cannot be remembered in {self._path} ({os_reason(error)}).")

    def _read(self) -> dict[str, MeasuredDelay] | None:
        if not self._path.exists():
            return {}
        try:
            stored = decode_versioned(read_utf8(self._path), _File, FORMAT_VERSION, "Delete it to start afresh.")
        except UserError as error:
            self._warn(f"{self._path} cannot be used, so no delay is remembered. It {error}")
            return None
        return {stored_name(name): delay for name, delay in stored.cameras.items()}
