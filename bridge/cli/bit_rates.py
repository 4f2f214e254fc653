"""Reads a bit rate as people type it: `4500k`, `4.5M`, `4,5 Mbit/s`, `4500 kbps` or plain `4500`."""

import re
from fractions import Fraction

# They are less than a thousand times apart, so a number with no unit, or with a comma, has only one reading in range.
LOWEST, HIGHEST = 100_000, 50_000_000
UNITS = {"k": 1000, "m": 1_000_000}
BIT_RATE = re.compile(
    r"(?P<number>[0-9.,][0-9.,' ]*?) ?(?P<prefix>[km])?(?P<unit>bits?|bytes?|b)? ?(ps|/s|/sec)?", re.I
)
DECIMAL = re.compile(r"\d*[.,]?\d+")
GROUPED = re.compile(r"[1-9]\d{0,2}([.,' ])\d{3}(\1\d{3})*")


def bit_rate(text: str) -> int:
    """In bit/s. Raises ValueError with a message for the user."""
    match = BIT_RATE.fullmatch(" ".join(text.split()))
    if not match or not (numbers := _readings(match["number"])):
        raise ValueError(f"'{text}' is not a bit rate such as 4500k or 4.5M.")
    unit = match["unit"] or ""
    if unit == "B" or unit.lower().startswith("byte"):
        raise ValueError(f"'{text}' may mean bytes or bits. Give bits per second, such as 4500k or 4.5M.")
    factors = [UNITS[match["prefix"].lower()]] if match["prefix"] else [1] if unit else [1, *UNITS.values()]
    for value in (round(number * factor) for number in numbers for factor in factors):
        if LOWEST <= value <= HIGHEST:
            return value
    raise ValueError(f"'{text}' is not a bit rate from {LOWEST // 1000}k to {HIGHEST // 1_000_000}M.")


def _readings(number: str) -> list[Fraction]:
    """A point or a comma may start the decimals, or separate the thousands."""
    readings = [Fraction(number.replace(",", "."))] if DECIMAL.fullmatch(number) else []
    return readings + ([Fraction(re.sub(r"\D", "", number))] if GROUPED.fullmatch(number) else [])
