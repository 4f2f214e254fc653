"""Decides which phone is which camera, and remembers how far its packets have come. No I/O."""

import hashlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal

from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.phone.packets import Microphone

MAX_WAITING = 8
SILENT_AFTER_NS = 5 * SECOND  # an open page sends four pings a second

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
    microphone: Microphone = "on"
    has_filmed: bool = False

    @property
    def id(self) -> str:
        """A name that is the same in every run. It may be shown and stored, as it does not reveal the secret."""
        return hashlib.sha256(self.secret.encode()).hexdigest()[:8]

    def is_silent(self, now_ns: int) -> bool:
        return now_ns - self.last_message_ns >= SILENT_AFTER_NS


class Pairing:
    """Gives phones the slots of the phone cameras. When none is free, a phone waits for approval at the laptop.

    A phone that has filmed keeps its slot until another is approved for it. One that has not loses it when it leaves.
    """

    def __init__(self, slot_count: int = 1) -> None:
        self.slots: list[Phone | None] = [None] * slot_count
        # The phone that last filmed in each slot, in this run or an earlier one. Another thread may read it.
        self.last_ids: Sequence[str | None] = (None,) * slot_count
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
        phone = next((phone for phone in self.slots if phone and phone.secret == secret), None)
        if phone is None:
            phone = self._waiting.pop(secret, None) or Phone(secret, next(self._numbers), description, now_ns)
            phone.last_message_ns, phone.session = now_ns, session
            if (slot := self._free_slot_for(phone, now_ns)) is not None:
                self.slots[slot] = phone
            elif len(self.waiting(now_ns)) >= MAX_WAITING:
                return "refused"
            else:
                self._waiting[secret] = phone
                return "waiting"
        if phone.session != session:  # a reload, or a second tab
            if phone.session:
                self._past_sessions.append(phone.session)
            phone.session, phone.received = session, 0
        phone.last_message_ns = now_ns
        return "paired"

    def on_video(self, slot: int) -> None:
        """Notes that the phone in this slot has sent a picture, so that the slot is its own from now on."""
        if (phone := self.slots[slot]) and not phone.has_filmed:
            phone.has_filmed = True
            others = [None if name == phone.id else name for name in self.last_ids]
            self.last_ids = (*others[:slot], phone.id, *others[slot + 1 :])

    def on_leaving(self, secret: str, session: str) -> None:
        """Handles a page that has been closed, or has given up as the camera was refused."""
        if (waiting := self._waiting.get(secret)) and waiting.session == session:
            del self._waiting[secret]
        for slot, phone in enumerate(self.slots):
            if phone and (phone.secret, phone.session) == (secret, session) and not phone.has_filmed:
                self.slots[slot] = None
        if self.slot_of(secret) is None:
            self._past_sessions.append(session)  # its last pings may still be on their way

    def slot_of(self, secret: str) -> int | None:
        return next((slot for slot, phone in enumerate(self.slots) if phone and phone.secret == secret), None)

    def waiting(self, now_ns: int) -> list[Phone]:
        """Returns the phones that wait for approval, and forgets those that have gone silent."""
        self._waiting = {key: phone for key, phone in self._waiting.items() if not phone.is_silent(now_ns)}
        return sorted(self._waiting.values(), key=lambda phone: phone.number)

    def slot_to_replace(self, on_air: int | None, now_ns: int) -> int | None:
        """Returns the slot for an approved phone when the user has named none, or None if the user must choose.

        It is the only slot, or else one that is off air: the one silent for the longest, or the only one there is.
        """
        if len(self.slots) == 1:
            return 0
        if None in self.slots:
            return self.slots.index(None)
        silent = {slot: one.last_message_ns for slot, one in enumerate(self.slots) if one and one.is_silent(now_ns)}
        off_air = [slot for slot in silent or range(len(self.slots)) if slot != on_air]
        if silent:
            return min(off_air, key=silent.__getitem__, default=None)
        return off_air[0] if len(off_air) == 1 else None

    def approve(self, phone: Phone, slot: int) -> None:
        """Gives a waiting phone this slot. The page of the phone that had it is told that it has been replaced."""
        if leaving := self.slots[slot]:
            self._past_sessions.append(leaving.session)
        self.slots[slot] = self._waiting.pop(phone.secret)

    def refuse(self, phone: Phone) -> None:
        """Refuses a waiting phone, until its page is started again."""
        self._refused.append(self._waiting.pop(phone.secret).session)

    def _free_slot_for(self, phone: Phone, now_ns: int) -> int | None:
        """Prefers the phone's slot of the last run, and then one that no other phone had."""
        free = [
            slot for slot, one in enumerate(self.slots) if not one or (one.is_silent(now_ns) and not one.has_filmed)
        ]
        return min(free, key=lambda slot: {phone.id: 0, None: 1}.get(self.last_ids[slot], 2), default=None)
