"""Decides how long a visitor's QR code stays on the audience's screen."""

from dataclasses import dataclass

from nreal_observer.bridge.web.booth.clip_links import ClipLink
from nreal_observer.calibration.base.units import SECOND

SHOWN_NS = 45 * SECOND  # after its visitor has taken the glasses off
HAND_OVER_NS = 20 * SECOND  # the same, once the next visitor has put them on. It is the time to get a phone out
AFTER_OPENING_NS = 5 * SECOND
LONGEST_NS = 180 * SECOND  # for a visitor who keeps the glasses on
A_RECORDING = 0  # stands for the next visitor where no headset says that it is worn. Visits count from 1


@dataclass
class Code:
    link: ClipLink
    id: str  # names this showing in addresses, so that a screen need not know the link's key
    visits: frozenset[int]  # whose clip it is
    shown_ns: int
    left_ns: int  # when they last wore the glasses
    opened_ns: int | None = None
    newcomers: frozenset[int] = frozenset()  # the screen tells them that the code is not theirs


class CodeDisplay:
    """Shows one code at a time. It is gone by the moment at which the next visitor takes the glasses off."""

    def __init__(self) -> None:
        self.code: Code | None = None

    def show(self, now_ns: int, link: ClipLink, code_id: str, visits: frozenset[int]) -> None:
        self.code = Code(link, code_id, visits, now_ns, now_ns)

    def hide(self) -> None:
        self.code = None

    def update(self, now_ns: int, wearers: frozenset[int], is_recording: bool) -> None:
        if (code := self.code) is None:
            return
        if wearers & code.visits and not is_recording:
            code.left_ns = now_ns
        if code.link.is_opened and code.opened_ns is None:
            code.opened_ns = now_ns
        newcomers = (wearers - code.visits) | ({A_RECORDING} if is_recording else set())
        has_one_finished, code.newcomers = bool(code.newcomers - newcomers), newcomers
        ends_ns = [code.link.expires_ns, code.shown_ns + LONGEST_NS]
        ends_ns.append(code.left_ns + (HAND_OVER_NS if newcomers else SHOWN_NS))
        if code.opened_ns is not None:
            ends_ns.append(code.opened_ns + (0 if newcomers else AFTER_OPENING_NS))
        if has_one_finished or now_ns >= min(ends_ns):
            self.hide()
