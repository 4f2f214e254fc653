"""Writes poses as a CSV file, for other programs."""

import csv
from collections.abc import Iterable
from pathlib import Path

from nreal_observer.bridge.world.state import PoseRow
from nreal_observer.calibration.base.errors import cell_text

COLUMNS = ("t_ns", "headset", "id", "key", "x", "y", "z", "qx", "qy", "qz", "qw", "sx", "sy", "sz", "flags", "aligned")


def write_poses(path: Path, rows: Iterable[PoseRow]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(COLUMNS)
        for row in rows:
            numbers = (round(number, 6) for number in (*row.pose.position, *row.pose.rotation, *row.scale))
            names = (cell_text(row.headset), row.id, cell_text(row.key))
            table.writerow((row.t_ns, *names, *numbers, row.flags, int(row.is_aligned)))
