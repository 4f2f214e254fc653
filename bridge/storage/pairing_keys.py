"""Stores this laptop's pairing keys, and reads and writes the key in a copy of the shim's C# source."""

import re
import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import msgspec

from nreal_observer.bridge.storage.home import home
from nreal_observer.bridge.storage.redaction import register_secrets
from nreal_observer.calibration.base.drafts import update_file
from nreal_observer.calibration.base.errors import UserError, write_errors
from nreal_observer.calibration.base.text_files import read_text, read_utf8
from nreal_observer.calibration.base.user_files import error_context
from nreal_observer.calibration.base.versioned_json import decode_versioned, encode_indented
from nreal_observer.devices.shim.pairing import KEY_BYTES

FORMAT_VERSION = 1
KEY_FILE = "PairingKey.cs"
KEY_IN_SOURCE = re.compile(r'(?<=Hex = ")[^"\n]*(?=";)')
HEX_KEY = f"^[0-9a-fA-F]{{{2 * KEY_BYTES}}}$"
READ_AGAIN_S = 1.0


class _File(msgspec.Struct):
    format_version: int
    keys: list[Annotated[str, msgspec.Meta(pattern=HEX_KEY)]]  # the first goes into new copies of the shim


def keys_path() -> Path:
    return home() / "pairing-keys.json"


def read_keys() -> list[bytes]:
    path = keys_path()
    if not path.exists():
        return []
    with error_context(path):
        advice = f"Delete it, and run 'nreal-observer pair' with each app's {KEY_FILE}."
        stored = decode_versioned(read_utf8(path), _File, FORMAT_VERSION, advice)
    keys = [bytes.fromhex(key) for key in stored.keys]
    register_secrets(*(repr(key)[2:-1] for key in keys))  # `redact` knows a key in hexadecimal by its form
    return keys


def own_key() -> bytes:
    """Returns the key for new copies of the shim, and creates it on the first call."""
    _add_key(lambda keys: None if keys else secrets.token_bytes(KEY_BYTES))
    return read_keys()[0]


def add_key(key: bytes) -> bool:
    """Stores a key, and returns whether this laptop did not have it before."""
    return _add_key(lambda keys: None if key in keys else key)


def key_in(source_file: Path) -> bytes | None:
    """Returns the key in a copy of the shim's key file, or None if the key is blank. No error quotes the file."""
    with error_context(source_file):
        found = KEY_IN_SOURCE.search(read_text(source_file))
        if found is None or (found[0] and not re.match(HEX_KEY, found[0])):
            raise UserError(f"holds no pairing key. Use the {KEY_FILE} that 'nreal-observer shim' wrote, unchanged.")
    return bytes.fromhex(found[0]) or None


def with_key(source: bytes, key: bytes) -> bytes:
    """Returns the source of the shim's key file with this key in it."""
    return KEY_IN_SOURCE.sub(key.hex(), source.decode()).encode()


class KeyCache:
    """Gives the relay the keys, and reads them again each second, so that a new key needs no restart."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._keys: list[bytes] = []
        self._due_s = 0.0

    def keys(self) -> list[bytes]:
        if time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + READ_AGAIN_S
            try:
                self._keys = read_keys()
            except (UserError, OSError) as error:
                self._warn(str(error))
        return self._keys


def _add_key(choose: Callable[[list[bytes]], bytes | None]) -> bool:
    """Stores the key that `choose` returns for the stored keys, unless it returns None. Returns whether it did."""
    added: list[bytes] = []

    def new_content() -> bytes | None:
        keys = read_keys()
        if (key := choose(keys)) is None:
            return None
        added.append(key)
        return encode_indented(_File(FORMAT_VERSION, [one.hex() for one in (*keys, key)]))

    with write_errors(keys_path()):
        update_file(keys_path(), new_content, mode=0o600)
    return bool(added)
