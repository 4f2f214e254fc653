"""How much care a picture gets."""

from enum import IntEnum


class Quality(IntEnum):
    LOWEST = 0
    LOW = 1
    REDUCED = 2
    LIVE = 3
    BEST = 4
