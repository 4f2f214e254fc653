"""Remembers which headsets the operator has accepted or removed."""

from pathlib import Path

import msgspec

from nreal_observer.bridge.storage.home import home
from nreal_observer.calibration.base.drafts import update_file
from nreal_observer.calibration.base.errors import write_errors
from nreal_observer.calibration.base.text_files import read_utf8
from nreal_observer.calibration.base.user_files import error_context
from nreal_observer.calibration.base.versioned_json import decode_versioned, encode_indented

FORMAT_VERSION = 1
MAX_VERDICTS = 1000


class _File(msgspec.Struct):
    format_version: int
    accepted: dict[str, bool]  # by name, the newest last; false for one that was removed


def headsets_path() -> Path:
    return home() / "headsets.json"


def read_verdicts() -> dict[str, bool]:
    """Returns whether each known headset was accepted, by name."""
    path = headsets_path()
    if not path.exists():
        return {}
    with error_context(path):
        advice = "Correct it, or delete it to forget the headsets."
        return decode_versioned(read_utf8(path), _File, FORMAT_VERSION, advice).accepted


def save_verdict(name: str, accepted: bool) -> None:
    """Saves one headset's verdict, and keeps those that another service has saved meanwhile."""

    def new_content() -> bytes:
        others = [(other, verdict) for other, verdict in read_verdicts().items() if other != name]
        verdicts = dict([*others, (name, accepted)][-MAX_VERDICTS:])
        return encode_indented(_File(FORMAT_VERSION, verdicts))

    with write_errors(headsets_path()):
        update_file(headsets_path(), new_content)
