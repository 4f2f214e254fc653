"""Which phone is the camera, and how far its packets have come. No I/O."""

from collections import deque
from dataclasses import dataclass
from itertools import count
from typing import Literal

from nreal_observer.calibration.units import SECOND

MAX_WAITING = 8
FORGET_AFTER_NS = 5 * SECOND  # a waiting phone that has closed its page

Standing = Literal["paired", "waiting", "refused", "replaced"]


@dataclass
class Phone:
    secret: str  # made up by its browser, and kept there
    number: int  # names it on the dashboard
    description: str
    heard_ns: int
    session: str = ""  # one load of the page
    received: int = 0  # the last seq that was passed on
    dropped: int = 0
    overflowed: int = 0
    transport: str = ""


class Pairing:
    """The first phone is paired at once. Any other waits until someone at the laptop approves it."""

    def __init__(self) -> None:
        self.paired: Phone | None = None
        self._waiting: dict[str, Phone] = {}
        self._numbers = count(1)
        self._refused: deque[str] = deque(maxlen=1000)
        self._past_sessions: deque[str] = deque(maxlen=1000)

    def hear(self, secret: str, session: str, description: str, now_ns: int) -> Standing:
        if session in self._past_sessions:
            return "replaced"
        if session in self._refused:
            return "refused"
        self.paired = self.paired or Phone(secret, next(self._numbers), description, now_ns)
        if not self.is_paired(secret):
            if secret not in self._waiting and len(self.waiting(now_ns)) >= MAX_WAITING:
                return "refused"
            phone = self._waiting.get(secret) or Phone(secret, next(self._numbers), description, now_ns)
            phone.heard_ns, phone.session = now_ns, session
            self._waiting[secret] = phone
            return "waiting"
        if self.paired.session != session:  # a reload, or a second tab
            if self.paired.session:
                self._past_sessions.append(self.paired.session)
            self.paired.session, self.paired.received = session, 0
        self.paired.heard_ns = now_ns
        return "paired"

    def is_paired(self, secret: str) -> bool:
        return self.paired is not None and self.paired.secret == secret

    def waiting(self, now_ns: int) -> list[Phone]:
        self._waiting = {
            key: phone for key, phone in self._waiting.items() if now_ns - phone.heard_ns < FORGET_AFTER_NS
        }
        return list(self._waiting.values())

    def decide(self, number: int, approve: bool) -> bool:
        """False if no such phone is waiting. An approved one takes over from the paired one."""
        phone = next((phone for phone in self._waiting.values() if phone.number == number), None)
        if phone is None:
            return False
        del self._waiting[phone.secret]
        if not approve:
            self._refused.append(phone.session)
            return True
        if self.paired:
            self._past_sessions.append(self.paired.session)
        self.paired = phone
        return True
