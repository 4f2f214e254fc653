"""A stored file of a later format is told apart from a damaged one."""

import msgspec
import pytest

from nreal_observer.calibration.base.errors import LaterVersionError, UserError
from nreal_observer.calibration.base.user_files import error_context
from nreal_observer.calibration.base.versioned_json import decode_versioned


class Stored(msgspec.Struct):
    format_version: int
    count: int


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ('{"format_version": 2, "count": "of another type"}', LaterVersionError, "a later nreal-observer"),
        ('{"format_version": 1, "count": "of another type"}', UserError, "is damaged .*count.* Restore it"),
        ('{"format_version": 1, "cou', UserError, "is damaged"),
        ('{"a": ' + "[" * 100_000, UserError, "is damaged"),
    ],
    ids=["later", "wrong type", "cut short", "deep"],
)
def test_the_error_keeps_its_kind_and_names_the_file(text, kind, message):
    with pytest.raises(UserError, match=f"^a.json: .*{message}") as raised, error_context("a.json"):
        decode_versioned(text, Stored, 1, "Restore it.")
    assert raised.type is kind
