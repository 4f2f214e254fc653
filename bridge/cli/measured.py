"""The `--measured` option, with which the user says how large a print really is."""

import re
from pathlib import Path

import click

from nreal_observer.calibration.base.errors import warn_user
from nreal_observer.calibration.markers.ruler import RULER_CM

CM_PER_UNIT = {"": 1.0, "cm": 1.0, "mm": 0.1, "m": 100.0, "in": 2.54, "inch": 2.54, "inches": 2.54, '"': 2.54}
LENGTH = re.compile(r'(\d+\.?\d*|\.\d+) *([a-z"]*)')
# A longer length is more likely to be the page's than the ruler's. A4 enlarged to A3 has a ruler of 14.1 cm.
LONGEST_RULER_CM = 15.0
MIN_SCALE, MAX_SCALE = 0.2, 5.0


def length_cm(text: str, usual_unit: str = "") -> float:
    """Parses a length, into centimetres. A number alone is in `usual_unit`, or else in centimetres."""
    typed = LENGTH.fullmatch(text.strip().lower().replace(",", "."))
    if not typed or typed[2] not in CM_PER_UNIT:
        raise ValueError(f"'{text}' is not a length such as 9.7, 97mm or 3.82in.")
    return float(typed[1]) * CM_PER_UNIT[typed[2] or usual_unit]


def print_scale(text: str) -> float:
    """Parses the ruler's length, or `MEASURED/INTENDED` for any other length, into the print's scale."""
    parts = re.split(r"/|\bfor\b|\bof\b", text.lower())
    if len(parts) > 2 or not all(part.strip() for part in parts):
        raise ValueError(f"'{text}' is not the ruler's length, such as 9.4cm, or two lengths, such as 22.7/29.7.")
    unit = next((found[0] for part in parts if (found := re.search(r'[a-z"]+', part)) and found[0] in CM_PER_UNIT), "")
    measured, intended = [*(length_cm(part.strip(), unit) for part in parts), RULER_CM][:2]
    if len(parts) == 1 and measured > LONGEST_RULER_CM:
        raise ValueError(
            f"{measured:g} cm is far from the ruler's {RULER_CM} cm. Check the unit, as in 94mm. For the width of the "
            f"picture's page, give {measured:g}/29.7 (A4) or {measured:g}/27.94 (Letter). For a ruler that is really "
            f"so long, give {measured:g}/{RULER_CM}."
        )
    if not intended or not MIN_SCALE <= measured / intended <= MAX_SCALE:
        raise ValueError(
            f"{measured:g} cm in place of {intended:g} cm is not from {MIN_SCALE:.0%} to {MAX_SCALE:.0%} of the "
            "intended size. Check the unit, as in 9.4cm, 94mm or 3.7in."
        )
    return measured / intended


measured_option = click.option(
    "--measured",
    "print_scale",
    type=print_scale,
    metavar="LENGTH[/INTENDED]",
    help="How long the anchor's 10 cm ruler really is, on paper or on a screen, such as 9.4cm. "
    "Or any other length and what it should be, such as 22.7/29.7 for the width of an A4 page.",
)


def explain_for_headsets(board: Path | None, scale: float) -> None:
    """Checks that the board can be scaled, and says what the glasses need, as they track the picture themselves."""
    from nreal_observer.calibration.markers.board import PICTURE_SIZE, SAME_SCALE, scale_of
    from nreal_observer.calibration.markers.board_reader import read_anchor
    from nreal_observer.calibration.markers.print_size import at_scale

    if scale_of(at_scale(read_anchor(board), scale, warn_user)) and abs(scale - 1) >= SAME_SCALE:
        warn_user(
            f"The anchor is {scale:.0%} of its intended size, so its picture is {scale * PICTURE_SIZE[0]:.3f} m wide. "
            "For an app with the shim, enter that width in its image database. Otherwise the glasses may misplace "
            f"the anchor by {abs(1 / scale - 1):.0%} of their distance from it."
        )
