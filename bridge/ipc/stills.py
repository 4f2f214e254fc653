"""The lines of JSON between the web server and the `preview` command, which draws the editor's stills."""

from typing import Any

from msgspec import Struct


class StillRequest(Struct, frozen=True):
    """Asks for one frame of the take, with an edit that need not be the stored one."""

    edit: dict[str, Any]  # as `edit_as_table` gives it
    at_s: float
    max_side: int
    is_whole: bool  # without the crop


class Working(Struct, frozen=True, tag="working", tag_field="state"):
    """The still is not ready yet. Any number of these come before the answer."""

    step: str
    share: float = 0.0


class Drawn(Struct, frozen=True, tag="drawn", tag_field="state"):
    """A still, with what the page must know of it and of the take."""

    picture: bytes  # a JPEG
    frame: dict[str, Any]
    facts: dict[str, Any]


class NotDrawn(Struct, frozen=True, tag="failed", tag_field="state"):
    """The take, or a file of the edit, cannot be used."""

    text: str


StillReply = Working | Drawn | NotDrawn
