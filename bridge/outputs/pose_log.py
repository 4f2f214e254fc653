"""Poses as a CSV file, for other programs."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from nreal_observer.calibration.errors import cell_text
from nreal_observer.calibration.pose import Pose, Vector

COLUMNS = ("t_ns", "headset", "id", "key", "x", "y", "z", "qx", "qy", "qz", "qw", "sx", "sy", "sz", "flags", "aligned")


class PoseRow(NamedTuple):
    t_ns: int
    headset: str
    id: int
    key: str
    pose: Pose  # in the anchor frame
    scale: Vector
    flags: int | None
    is_aligned: bool


def write_poses(path: Path, rows: Iterable[PoseRow]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(COLUMNS)
        for row in rows:
            numbers = (round(number, 6) for number in (*row.pose.position, *row.pose.rotation, *row.scale))
            names = (cell_text(row.headset), row.id, cell_text(row.key))
            table.writerow((row.t_ns, *names, *numbers, row.flags, int(row.is_aligned)))
