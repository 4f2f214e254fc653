"""The operator's choices for a booth that runs by itself. They are a part of the saved set-up."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

MIN_TAKE_S, MAX_TAKE_S = 5, 3600
MIN_LINK_MINUTES, MAX_LINK_MINUTES = 1, 24 * 60

SocialCut = Literal["none", "9:16", "1:1"]
TakeSeconds = Annotated[int, Meta(ge=MIN_TAKE_S, le=MAX_TAKE_S)]
LinkMinutes = Annotated[int, Meta(ge=MIN_LINK_MINUTES, le=MAX_LINK_MINUTES)]


class BoothSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """Everything that records visitors unasked, or shows them to others, is off until the operator switches it on."""

    auto_takes: bool = False  # a take starts when someone puts the glasses on
    max_seconds: TakeSeconds = 60  # of a take that the booth starts
    social_cut: SocialCut = "none"
    replays: bool = False
    share_links: bool = False
    link_minutes: LinkMinutes = 60
    address: str = ""  # the laptop's address in those links, if it has that one now. Otherwise its first
    screen_key: str = ""  # a secret. A key that is made from it lets a screen on another device show the QR codes
