"""Reads the values of `render`'s options."""

import math
import re
from contextlib import suppress
from fractions import Fraction
from typing import Literal

import click

from nreal_observer.bridge.cli.options import milliseconds
from nreal_observer.bridge.nudges import Nudge
from nreal_observer.bridge.settings import WEARERS_VIEW
from nreal_observer.calibration.decimal_commas import USE_A_POINT, comma_hint, decimal_comma_in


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
    if doubtful := decimal_comma_in(written) or _far_shift(written):
        raise ValueError(
            f"'{doubtful}' in '{text}' looks like a decimal comma. {USE_A_POINT} "
            "If these are two numbers, give each a point: 0.0,5.0."
        )
    with suppress(ValueError):
        numbers = [float(part) for part in written.split(",")]
        if len(numbers) in (3, 4) and all(abs(number) <= 360 for number in numbers):
            if len(numbers) == 4 and "." not in written:  # 0,0,-1,1 is valid, and yet it may be meant as 0,0,-1.1
                reading = "x {:g} m, y {:g} m, z {:g} m and a turn of {:g} degrees".format(*numbers)
                click.echo(f"--nudge {text} is read as {reading}. {USE_A_POINT}", err=True)
            return headset or None, Nudge(*numbers)
    raise ValueError(
        f"'{text}' is not X,Y,Z or X,Y,Z,YAW, in metres and degrees, such as 0.02,0,0,-1.{comma_hint(written)}"
    )


def _far_shift(written: str) -> str | None:
    """0,5,0,0 and 0,0,5,0 would be 5 m with a fourth number, where half a metre with three is far more likely."""
    found = re.fullmatch(r"(-?\d+,(?:[2-9]|\d\d+)),-?\d+,-?\d+|-?\d+,(-?\d+,(?:[2-9]|\d\d+)),0", written.strip())
    return (found[1] or found[2]) if found else None


def moment(text: str | float) -> float:
    """Seconds, or minutes and seconds."""
    with suppress(ValueError):
        parts = [float(part) for part in str(text).split(":")]
        if len(parts) <= 3 and all(0 <= part < 1e6 for part in parts):
            return sum(part * 60.0**power for power, part in enumerate(reversed(parts)))
    raise ValueError(f"'{text}' is not a time such as 12.5 or 1:30.{comma_hint(str(text))}")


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
    raise ValueError(f"'{text}' is not auto, sound, motion or a number of seconds.{comma_hint(text)}")
