"""Which phone is the camera, and how far its packets have come. No I/O."""

import hashlib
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
    microphone: str = "on"

    @property
    def id(self) -> str:
        """It is the same in every run, and may be shown and stored: the secret cannot be worked out from it."""
        return hashlib.sha256(self.secret.encode()).hexdigest()[:8]


class Pairing:
    """Phones take the free seats at once. Any other waits until someone at the laptop approves it."""

    def __init__(self, seats: int = 1) -> None:
        self.seats: list[Phone | None] = [None] * seats
        self._waiting: dict[str, Phone] = {}
        self._numbers = count(1)
        self._refused: deque[str] = deque(maxlen=1000)
        self._past_sessions: deque[str] = deque(maxlen=1000)

    def hear(self, secret: str, session: str, description: str, now_ns: int) -> Standing:
        if session in self._past_sessions:
            return "replaced"
        if session in self._refused:
            return "refused"
        if self.seat_of(secret) is None and None in self.seats:
            self.seats[self.seats.index(None)] = Phone(secret, next(self._numbers), description, now_ns)
        phone = next((phone for phone in self.seats if phone and phone.secret == secret), None)
        if phone is None:
            if secret not in self._waiting and len(self.waiting(now_ns)) >= MAX_WAITING:
                return "refused"
            phone = self._waiting.get(secret) or Phone(secret, next(self._numbers), description, now_ns)
            phone.heard_ns, phone.session = now_ns, session
            self._waiting[secret] = phone
            return "waiting"
        if phone.session != session:  # a reload, or a second tab
            if phone.session:
                self._past_sessions.append(phone.session)
            phone.session, phone.received = session, 0
        phone.heard_ns = now_ns
        return "paired"

    def seat_of(self, secret: str) -> int | None:
        return next((seat for seat, phone in enumerate(self.seats) if phone and phone.secret == secret), None)

    def waiting(self, now_ns: int) -> list[Phone]:
        self._waiting = {
            key: phone for key, phone in self._waiting.items() if now_ns - phone.heard_ns < FORGET_AFTER_NS
        }
        return list(self._waiting.values())

    def decide(self, number: int, approve: bool, seat: int | None = None) -> bool:
        """False if no such phone is waiting. An approved one takes the seat, or else that of the one longest silent."""
        phone = next((phone for phone in self._waiting.values() if phone.number == number), None)
        if phone is None:
            return False
        del self._waiting[phone.secret]
        if not approve:
            self._refused.append(phone.session)
            return True
        if seat is None:
            heard_ns = [seated.heard_ns if seated else 0 for seated in self.seats]
            seat = heard_ns.index(min(heard_ns))
        if leaving := self.seats[seat]:
            self._past_sessions.append(leaving.session)
        self.seats[seat] = phone
        return True
