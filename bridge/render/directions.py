"""Orders a line that mixes directions and fonts. Pillow does so only within one font."""

import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import TypeVar

T = TypeVar("T")

KINDS = {"L": "L", "R": "R", "AL": "R", "EN": "N", "AN": "N"}
MIRRORED = str.maketrans("()[]{}<>«»", ")(][}{><»«")


def left_to_right(text: str, styles: Sequence[T]) -> list[tuple[str, T]]:
    """Stretches of one direction and one style, given each letter's style."""
    letters = zip(text, zip(_levels(text), styles, strict=True), strict=True)
    alike = groupby(letters, key=lambda pair: pair[1])
    runs = [("".join(letter for letter, _ in run), level, style) for (level, style), run in alike]
    for least in (2, 1):
        stretches = groupby(runs, key=lambda run: run[1] >= least)
        runs = [run for is_turned, stretch in stretches for run in list(stretch)[:: -1 if is_turned else 1]]
    # With no letter to go by, Pillow would set punctuation from left to right.
    return [
        (run[::-1].translate(MIRRORED) if level == 1 and "R" not in _kinds(run) else run, style)
        for run, level, style in runs
    ]


def _kinds(text: str) -> str:
    """Left to right, right to left, part of a number, or neutral."""
    classes = [unicodedata.bidirectional(letter) for letter in text]
    kinds = [KINDS.get(name, " ") for name in classes]
    for at, name in enumerate(classes):
        before, after = kinds[at - 1] if at else " ", kinds[at + 1] if at + 1 < len(text) else " "
        if name == "NSM":
            kinds[at] = before
        elif (name in ("CS", "ES") and before == after == "N") or (name == "ET" and "N" in (before, after)):
            kinds[at] = "N"
    return "".join(kinds)


def _levels(text: str) -> list[int]:
    """As in Unicode's bidirectional algorithm, less its controls: 1 is right to left, and 2 is within that."""
    kinds = _kinds(text)
    base = last = next((kind for kind in kinds if kind in "LR"), "L")
    sides = ""  # a number is on the side of the letter before it
    for kind in kinds:
        last = kind if kind in "LR" else last
        sides += " " if kind == " " else last
    levels = []
    for at, kind in enumerate(kinds):
        before, after = (base + sides[: at + 1]).rstrip()[-1], (sides[at:] + base).lstrip()[0]
        is_turned = (before if before == after else base) == "R"
        levels.append((2 if kind == "N" else 1) if is_turned else 2 * (base == "R"))
    return levels
