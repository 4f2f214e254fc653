"""Trajectories as TUM text: one `t x y z qx qy qz qw` to a line, in seconds and metres."""

import math
from decimal import Decimal, InvalidOperation
from pathlib import Path

from nreal_observer.calibration.errors import UserError, printable
from nreal_observer.calibration.pose import Pose, checked_pose
from nreal_observer.calibration.units import SECOND
from nreal_observer.calibration.user_files import blaming, decode_text, read_bytes

MAX_TRACE_BYTES = 256 << 20


def format_line(t_ns: int, pose: Pose) -> str:
    return " ".join(f"{number:.6f}" for number in (t_ns / SECOND, *pose.position, *pose.rotation)) + "\n"


def read_trace(path: Path) -> list[tuple[int, Pose]]:
    """The poses in time order, timed from the first."""
    with blaming(path):
        lines = decode_text(read_bytes(path, MAX_TRACE_BYTES)).split("\n")
        rows = [(number, line.partition("#")[0].strip()) for number, line in enumerate(lines, 1)]
        samples = sorted((_parse_line(number, row) for number, row in rows if row), key=lambda sample: sample[0])
        if not samples:
            raise UserError("holds no poses. Each line should be 't x y z qx qy qz qw'.")
    return [(t_ns - samples[0][0], pose) for t_ns, pose in samples]


def _parse_line(number: int, line: str) -> tuple[int, Pose]:
    words = line.replace(",", " ").split()
    try:
        pose = checked_pose([float(word) for word in words[1:]]) if len(words) == 8 else None
        if pose and math.isfinite(float(words[0])):
            return int(Decimal(words[0]) * SECOND), pose  # a float would round epoch times
    except (ValueError, InvalidOperation):
        pass
    raise UserError(f"line {number} should be 't x y z qx qy qz qw' with a unit quaternion, not '{printable(line)}'.")
