"""The headsets that were accepted or removed, saved for later runs."""

from pathlib import Path

import msgspec

from nreal_observer.bridge.relay.memory import MAX_VERDICTS
from nreal_observer.bridge.storage import home
from nreal_observer.calibration.drafts import update_file
from nreal_observer.calibration.errors import UserError, cannot_write
from nreal_observer.calibration.text_files import read_utf8
from nreal_observer.calibration.user_files import blaming

FORMAT_VERSION = 1


class _File(msgspec.Struct):
    format_version: int
    accepted: dict[str, bool]  # by name, the newest last; false for one that was removed


def headsets_path() -> Path:
    return home() / "headsets.json"


def read_verdicts() -> dict[str, bool]:
    path = headsets_path()
    if not path.exists():
        return {}
    with blaming(path):
        try:
            stored = msgspec.json.decode(read_utf8(path), type=_File)
        except msgspec.DecodeError as error:
            raise UserError(f"is damaged ({error}). Correct it, or delete it to forget the headsets.") from None
        if stored.format_version > FORMAT_VERSION:
            raise UserError("was written by a later nreal-observer. Update this one, or delete the file.")
    return stored.accepted


def save_verdict(name: str, accepted: bool) -> None:
    """What another service has saved meanwhile stays."""

    def new_content() -> bytes:
        others = [(other, verdict) for other, verdict in read_verdicts().items() if other != name]
        verdicts = dict([*others, (name, accepted)][-MAX_VERDICTS:])
        return msgspec.json.format(msgspec.json.encode(_File(FORMAT_VERSION, verdicts))) + b"\n"

    try:
        update_file(headsets_path(), new_content)
    except OSError as error:
        raise cannot_write(headsets_path(), error) from None
