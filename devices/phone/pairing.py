"""Decides which phone is which camera, and remembers how far its packets have come. No I/O."""

import hashlib
from collections import deque
from dataclasses import dataclass
from itertools import count
from typing import Literal

from nreal_observer.calibration.base.units import SECOND

MAX_WAITING = 8
FORGET_AFTER_NS = 5 * SECOND  # a waiting phone that is silent for this long has closed its page

PairingState = Literal["paired", "waiting", "refused", "replaced"]


@dataclass
class Phone:
    """A phone that is paired, or that waits for approval."""

    secret: str  # random; the phone's browser stores it
    number: int  # names it on the dashboard
    description: str
    last_message_ns: int  # when its last message came
    session: str = ""  # one load of the page
    received: int = 0  # the last seq that was passed on
    dropped: int = 0
    overflowed: int = 0
    transport: str = ""
    microphone: str = "on"

    @property
    def id(self) -> str:
        """A name that is the same in every run. It may be shown and stored, as it does not reveal the secret."""
        return hashlib.sha256(self.secret.encode()).hexdigest()[:8]


class Pairing:
    """Gives phones the slots of the phone cameras. When none is free, a phone waits for approval at the laptop."""

    def __init__(self, slot_count: int = 1) -> None:
        self.slots: list[Phone | None] = [None] * slot_count
        self._waiting: dict[str, Phone] = {}
        self._numbers = count(1)
        self._refused: deque[str] = deque(maxlen=1000)
        self._past_sessions: deque[str] = deque(maxlen=1000)

    def on_message(self, secret: str, session: str, description: str, now_ns: int) -> PairingState:
        """Handles a message from a phone, and returns whether the phone is paired."""
        if session in self._past_sessions:
            return "replaced"
        if session in self._refused:
            return "refused"
        if self.slot_of(secret) is None and None in self.slots:
            self.slots[self.slots.index(None)] = Phone(secret, next(self._numbers), description, now_ns)
        phone = next((phone for phone in self.slots if phone and phone.secret == secret), None)
        if phone is None:
            if secret not in self._waiting and len(self.waiting(now_ns)) >= MAX_WAITING:
                return "refused"
            phone = self._waiting.get(secret) or Phone(secret, next(self._numbers), description, now_ns)
            phone.last_message_ns, phone.session = now_ns, session
            self._waiting[secret] = phone
            return "waiting"
        if phone.session != session:  # a reload, or a second tab
            if phone.session:
                self._past_sessions.append(phone.session)
            phone.session, phone.received = session, 0
        phone.last_message_ns = now_ns
        return "paired"

    def slot_of(self, secret: str) -> int | None:
        return next((slot for slot, phone in enumerate(self.slots) if phone and phone.secret == secret), None)

    def waiting(self, now_ns: int) -> list[Phone]:
        """Returns the phones that wait for approval, and forgets those that have gone silent."""
        self._waiting = {
            key: phone for key, phone in self._waiting.items() if now_ns - phone.last_message_ns < FORGET_AFTER_NS
        }
        return list(self._waiting.values())

    def decide(self, number: int, approve: bool, slot: int | None = None) -> bool:
        """Approves or refuses a waiting phone. Returns False if no phone with this number is waiting.

        An approved phone gets the given slot, or else that of the phone that has been silent for the longest.
        """
        phone = next((phone for phone in self._waiting.values() if phone.number == number), None)
        if phone is None:
            return False
        del self._waiting[phone.secret]
        if not approve:
            self._refused.append(phone.session)
            return True
        if slot is None:
            last_message_ns = [paired.last_message_ns if paired else 0 for paired in self.slots]
            slot = last_message_ns.index(min(last_message_ns))
        if leaving := self.slots[slot]:
            self._past_sessions.append(leaving.session)
        self.slots[slot] = phone
        return True
