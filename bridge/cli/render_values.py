"""Reads the values of `render`'s options."""

import math
import re
from contextlib import suppress
from fractions import Fraction
from typing import Literal

from nreal_observer.bridge.cli.options import milliseconds
from nreal_observer.bridge.nudges import Nudge
from nreal_observer.bridge.settings import WEARERS_VIEW


def camera(text: str) -> int:
    if text.lower() == WEARERS_VIEW:
        return 0
    if re.fullmatch(r"[1-9][0-9]?", text):
        return int(text)
    raise ValueError(f"'{text}' is not a camera's number, from 1, or '{WEARERS_VIEW}'.")


def for_camera(text: str) -> tuple[int | None, str]:
    found = re.fullmatch(r"([0-9]{1,2})=(.+)", text)
    return (int(found[1]), found[2]) if found else (None, text)


def delay(text: str) -> tuple[int | None, float]:
    number, value = for_camera(text)
    return number, milliseconds(value)


def nudge(text: str) -> tuple[str | None, Nudge]:
    headset, _, written = text.rpartition("=")
    with suppress(ValueError):
        numbers = [float(part) for part in written.split(",")]
        if len(numbers) in (3, 4) and all(abs(number) <= 360 for number in numbers):
            return headset or None, Nudge(*numbers)
    raise ValueError(f"'{text}' is not X,Y,Z or X,Y,Z,YAW, in metres and degrees, such as 0.02,0,0,-1.")


def moment(text: str | float) -> float:
    """Seconds, or minutes and seconds."""
    with suppress(ValueError):
        parts = [float(part) for part in str(text).split(":")]
        if len(parts) <= 3 and all(0 <= part < 1e6 for part in parts):
            return sum(part * 60.0**power for power, part in enumerate(reversed(parts)))
    raise ValueError(f"'{text}' is not a time such as 12.5 or 1:30.")


def size(text: str) -> tuple[int | None, int]:
    found = re.fullmatch(r"(?:([0-9]{2,5})[x×])?([0-9]{2,5})p?", text.lower())
    if not found or min(int(side) for side in found.groups() if side) < 16:
        raise ValueError(f"'{text}' is not a size such as 1920x1080, or a height such as 720.")
    return int(found[1]) if found[1] else None, int(found[2])


def shape(text: str) -> Fraction:
    found = re.fullmatch(r"([1-9][0-9]?)[:x/]([1-9][0-9]?)", text.lower())
    if not found or not 1 / 4 <= int(found[1]) / int(found[2]) <= 4:
        raise ValueError(f"'{text}' is not a shape such as 9:16 or 1:1.")
    return Fraction(int(found[1]), int(found[2]))


def sync(text: str) -> Literal["auto", "sound", "motion"] | float:
    for method in ("auto", "sound", "motion"):
        if text.lower() == method:
            return method
    with suppress(ValueError):
        if math.isfinite(seconds := float(text)) and abs(seconds) < 1e6:
            return seconds
    raise ValueError(f"'{text}' is not auto, sound, motion or a number of seconds.")
