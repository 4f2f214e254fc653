"""Parses the values of options as people type them. Each parser raises `ValueError` with a message for the user."""

import math
import re
from contextlib import suppress
from fractions import Fraction
from ipaddress import IPv4Address
from typing import get_args

import click

from nreal_observer.bridge.ipc.settings import WEARERS_VIEW
from nreal_observer.bridge.storage.nudges import Nudge
from nreal_observer.bridge.take.edit import MAX_LEVEL, SyncMethod, shape_ratio
from nreal_observer.calibration.base.decimal_commas import USE_A_POINT, comma_hint, decimal_comma_in
from nreal_observer.calibration.base.errors import warn_user
from nreal_observer.calibration.delay.results import MAX_DELAY_MS
from nreal_observer.devices.network.addresses import LOOPBACK

# The limits are under a thousand times apart, so a number with no unit, or with a comma, has only one reading in range.
MIN_BIT_RATE, MAX_BIT_RATE = 100_000, 50_000_000
BIT_RATE_PREFIXES = {"k": 1000, "m": 1_000_000}
BIT_RATE = re.compile(
    r"(?P<number>[0-9.,][0-9.,' ]*?) ?(?P<prefix>[km])?(?P<unit>bits?|bytes?|b)? ?(ps|/s|/sec)?", re.I
)
DECIMAL = re.compile(r"\d*[.,]?\d+")
GROUPED = re.compile(r"[1-9]\d{0,2}([.,' ])\d{3}(\1\d{3})*")


def seconds(text: str | float) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ValueError(f"'{text}' is not a positive number of seconds.{comma_hint(str(text))}")


def milliseconds(text: str | float) -> float:
    with suppress(ValueError):
        if abs(number := float(str(text).lower().removesuffix("ms"))) <= MAX_DELAY_MS:
            if 0 < abs(number) < 0.5:
                raise click.BadParameter(f"{text} looks like seconds. Give milliseconds, such as {number * 1000:g}.")
            return number
    raise ValueError(
        f"'{text}' is not a number of milliseconds from -{MAX_DELAY_MS} to {MAX_DELAY_MS}.{comma_hint(str(text))}"
    )


def address(text: str) -> str:
    try:
        return LOOPBACK if text.lower() == "localhost" else str(IPv4Address(text))
    except ValueError:
        raise ValueError(f"'{text}' is not an IPv4 address such as 192.168.1.20.") from None


def bit_rate(text: str) -> int:
    """Parses a bit rate such as `4500k`, `4.5M`, `4,5 Mbit/s`, `4500 kbps` or plain `4500`, into bit/s."""
    match = BIT_RATE.fullmatch(" ".join(text.split()))
    if not match or not (numbers := _readings(match["number"])):
        raise ValueError(f"'{text}' is not a bit rate such as 4500k or 4.5M.")
    unit = match["unit"] or ""
    if unit == "B" or unit.lower().startswith("byte"):
        raise ValueError(f"'{text}' may mean bytes or bits. Give bits per second, such as 4500k or 4.5M.")
    factors = (
        [BIT_RATE_PREFIXES[match["prefix"].lower()]]
        if match["prefix"]
        else [1]
        if unit
        else [1, *BIT_RATE_PREFIXES.values()]
    )
    for value in (round(number * factor) for number in numbers for factor in factors):
        if MIN_BIT_RATE <= value <= MAX_BIT_RATE:
            return value
    raise ValueError(f"'{text}' is not a bit rate from {MIN_BIT_RATE // 1000}k to {MAX_BIT_RATE // 1_000_000}M.")


def _readings(number: str) -> list[Fraction]:
    """Returns each value that a number may have, as a point or a comma may start decimals or separate thousands."""
    readings = [Fraction(number.replace(",", "."))] if DECIMAL.fullmatch(number) else []
    return readings + ([Fraction(re.sub(r"\D", "", number))] if GROUPED.fullmatch(number) else [])


def camera(text: str) -> int:
    """Parses a camera's number. The wearer's view is 0."""
    if text.lower() == WEARERS_VIEW:
        return 0
    if re.fullmatch(r"[1-9][0-9]?", text):
        return int(text)
    raise ValueError(f"'{text}' is not a camera's number, from 1, or '{WEARERS_VIEW}'.")


def for_camera(text: str) -> tuple[int | None, str]:
    """Splits `N=VALUE` into the camera's number and the value. The number is None if there is no `N=`."""
    found = re.fullmatch(r"([0-9]{1,2})=(.+)", text)
    return (int(found[1]), found[2]) if found else (None, text)


def delay(text: str) -> tuple[int | None, float]:
    number, value = for_camera(text)
    return number, milliseconds(value)


def nudge(text: str) -> tuple[str | None, Nudge]:
    """Parses `[HEADSET=]X,Y,Z[,YAW]`. The headset is None if it is not named."""
    headset, _, written = text.rpartition("=")
    if suspect := decimal_comma_in(written) or _unlikely_shift(written):
        raise ValueError(
            f"'{suspect}' in '{text}' looks like a decimal comma. {USE_A_POINT} "
            "If these are two numbers, give each a point: 0.0,5.0."
        )
    with suppress(ValueError):
        numbers = [float(part) for part in written.split(",")]
        if len(numbers) in (3, 4) and all(abs(number) <= 360 for number in numbers):
            if len(numbers) == 4 and "." not in written:  # 0,0,-1,1 is valid, and yet it may be meant as 0,0,-1.1
                reading = "x {:g} m, y {:g} m, z {:g} m and a turn of {:g} degrees".format(*numbers)
                warn_user(f"--nudge {text} is read as {reading}. {USE_A_POINT}")
            return headset or None, Nudge(*numbers)
    raise ValueError(
        f"'{text}' is not X,Y,Z or X,Y,Z,YAW, in metres and degrees, such as 0.02,0,0,-1.{comma_hint(written)}"
    )


def _unlikely_shift(written: str) -> str | None:
    """Returns the 0,5 of 0,5,0,0 or 0,0,5,0. Half a metre among three numbers is far likelier than 5 m among four."""
    found = re.fullmatch(r"(-?\d+,(?:[2-9]|\d\d+)),-?\d+,-?\d+|-?\d+,(-?\d+,(?:[2-9]|\d\d+)),0", written.strip())
    return (found[1] or found[2]) if found else None


def time_s(text: str | float) -> float:
    """Parses `S`, `M:S` or `H:M:S`, into seconds."""
    with suppress(ValueError):
        parts = [float(part) for part in str(text).split(":")]
        if len(parts) <= 3 and all(0 <= part < 1e6 for part in parts):
            return sum(part * 60.0**power for power, part in enumerate(reversed(parts)))
    raise ValueError(f"'{text}' is not a time such as 12.5 or 1:30.{comma_hint(str(text))}")


def level(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (number := float(text)) <= MAX_LEVEL:
            return number
    raise ValueError(f"'{text}' is not a level from 0 to {MAX_LEVEL}, where 1 is unchanged.{comma_hint(text)}")


def size(text: str) -> tuple[int | None, int]:
    """Parses `WxH`, or a height alone, for which the width is None."""
    found = re.fullmatch(r"(?:([0-9]{2,5})[x×])?([0-9]{2,5})p?", text.lower())
    if not found or min(int(side) for side in found.groups() if side) < 16:
        raise ValueError(f"'{text}' is not a size such as 1920x1080, or a height such as 720.")
    return int(found[1]) if found[1] else None, int(found[2])


def aspect_ratio(text: str) -> Fraction:
    if ratio := shape_ratio(text):
        return ratio
    raise ValueError(f"'{text}' is not a shape such as 9:16 or 1:1.")


def sync(text: str) -> SyncMethod | float:
    methods: tuple[SyncMethod, ...] = get_args(SyncMethod)
    for method in methods:
        if text.lower() == method:
            return method
    with suppress(ValueError):
        if abs(offset_s := float(text)) < 1e6:
            return offset_s
    raise ValueError(f"'{text}' is not {', '.join(methods)} or a number of seconds.{comma_hint(text)}")
