"""Recognises numbers that were typed with a decimal comma, where a comma also separates numbers."""

import re
from collections.abc import Sequence
from itertools import pairwise

USE_A_POINT = "Write decimals with a point, not a comma: 0.5."

SPACED_COMMA = re.compile(r"\s,|,\s")
COMMA_DECIMAL = re.compile(r"[-+]?\d++,\d++(?:[eE][-+]?\d++)?")
# Nobody writes a whole number as -0 or 05, so these are the two halves of a decimal.
HALVES = re.compile(r"(?<![\w.])(?:-0,\d++|\d++,0\d++)(?!\.)")


def decimal_comma_in(numbers: str) -> str | None:
    """Returns the part of a typed list that may be a decimal, such as the 0,5 of `0,5, 1`. `0,5,1` has none."""
    if halves := HALVES.search(numbers):
        return halves[0]
    parts = [part.strip() for part in SPACED_COMMA.split(numbers.strip().removesuffix(","))]
    joined = [part for part in parts if "," in part]
    # A part such as 0,0,1 or 0.5,1 shows that this writer puts no space after a separating comma.
    if len(parts) > 1 and all(COMMA_DECIMAL.fullmatch(part) for part in joined):
        return next((part for part in joined if part != "0,0"), None)
    return None


def split_decimal_in(values: Sequence[object]) -> str | None:
    """Returns two neighbours in a parsed list that may be the halves of a decimal, joined by their comma.

    Both must be whole numbers, and the second must be above 0.
    """
    for first, second in pairwise(map(str, values)):
        if COMMA_DECIMAL.fullmatch(pair := f"{first},{second}") and second.strip("0"):
            return pair
    return None


def comma_hint(text: str) -> str:
    """Returns a sentence to add to an error about this text, if a decimal comma may be the cause."""
    return f" {USE_A_POINT}" if re.search(r"\d,\d", text) else ""
