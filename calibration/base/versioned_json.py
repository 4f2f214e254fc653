"""Encodes and decodes the JSON files that the program stores. Each names the version of its format."""

from typing import TypeVar

import msgspec

from nreal_observer.calibration.base.errors import LaterVersionError, UserError

Stored = TypeVar("Stored", bound=msgspec.Struct)


class _Version(msgspec.Struct):
    format_version: int


def check_format_version(found: int, supported: int) -> None:
    if found > supported:
        raise LaterVersionError("was written by a later nreal-observer. Update this one.")


def decode_versioned(text: str, schema: type[Stored], supported: int, if_damaged: str) -> Stored:
    """Decodes a stored file. `if_damaged` tells the user what to do about one that cannot be decoded.

    The version is checked first, because a later format need not fit the schema.
    """
    try:
        check_format_version(msgspec.json.decode(text, type=_Version).format_version, supported)
        return msgspec.json.decode(text, type=schema)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"is damaged ({error}). {if_damaged}") from None


def encode_indented(stored: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(stored)) + b"\n"
