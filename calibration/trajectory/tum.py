"""Reads and writes trajectories as TUM text: one `t x y z qx qy qz qw` to a line, in seconds and metres."""

import math
import re
from decimal import Decimal, InvalidOperation
from itertools import pairwise
from pathlib import Path
from statistics import median_low

from nreal_observer.calibration.base.decimal_commas import comma_hint
from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.text_files import read_text
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.base.user_files import error_context
from nreal_observer.calibration.geometry.pose import Pose, checked_pose

MAX_TRACE_BYTES = 256 << 20
UNITS_NS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
NAMED_UNIT = re.compile(r"#.{0,40}?\b(?:t|time\w*) *[\[(]([mun]?s)[\])]", re.IGNORECASE | re.ASCII)
LATEST_SECONDS = 10**11  # since 1970; any date in milliseconds is later
# Pairs of (steps, seconds). Times with so many steps, each so long, are too sparse to be seconds. The limit is higher
# for a short file, because a few poses that were typed by hand may be far apart.
TOO_SPARSE = ((1, 1000), (2, 11), (9, 2), (300, 1))


def format_line(t_ns: int, pose: Pose) -> str:
    return " ".join(f"{number:.6f}" for number in (t_ns / SECOND, *pose.position, *pose.rotation)) + "\n"


def read_trace(path: Path) -> list[tuple[int, Pose]]:
    """Returns the poses in time order, each with its nanoseconds since the first."""
    with error_context(path):
        text = read_text(path, MAX_TRACE_BYTES)
        rows = [(number, line.partition("#")[0].strip()) for number, line in enumerate(text.split("\n"), 1)]
        samples = sorted((_parse_line(number, row) for number, row in rows if row), key=lambda sample: sample[0])
        if not samples:
            raise UserError("holds no poses. Each line should be 't x y z qx qy qz qw'.")
        unit_ns = _unit_ns([time for time, _ in samples], text)
    return [(int((time - samples[0][0]) * unit_ns), pose) for time, pose in samples]


def _unit_ns(times: list[Decimal], text: str) -> int:
    """Returns the unit of the times. If they cannot be seconds, a comment must name it, as a guess could be wrong."""
    steps = [later - earlier for earlier, later in pairwise(times) if later > earlier]
    step = median_low(steps) if steps else Decimal(0)
    is_sparse = any(len(steps) >= count and step >= longest for count, longest in TOO_SPARSE)
    if not is_sparse and times[-1] < LATEST_SECONDS:
        return SECOND
    if named := NAMED_UNIT.search(text):
        return UNITS_NS[named[1].lower()]
    unit, name = ("ns", "nano") if step >= 10**6 else ("us", "micro") if step >= 10**3 else ("ms", "milli")
    raise UserError(
        f"its times start at {float(times[0]):g} and are {float(step):g} apart, so they look like {name}seconds. "
        f"Give them in seconds, or name their unit in a first line: '# time [{unit}]', or '# time [s]' for seconds."
    )


def _parse_line(number: int, line: str) -> tuple[Decimal, Pose]:
    words = line.replace(";", " ").split()
    # Where spaces or semicolons separate all eight numbers, a comma between digits can only be a decimal comma.
    words = [re.sub(r"(?<=\d),(?=\d)", ".", word) for word in words] if len(words) == 8 else words
    words = " ".join(words).replace(",", " ").split()
    try:
        pose = checked_pose([float(word) for word in words[1:]]) if len(words) == 8 else None
        if pose and math.isfinite(float(words[0])):
            return Decimal(words[0]), pose  # a float would round epoch times
    except (ValueError, InvalidOperation):
        pass
    hint = comma_hint(line) if len(words) > 8 and "." not in line else ""
    raise UserError(
        f"line {number} should be 't x y z qx qy qz qw' with a unit quaternion, not '{printable(line)}'.{hint}"
    )
