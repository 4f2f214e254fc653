"""The take's folder, and in it every pose that came while recording: late ones too, which the picture had to guess."""

import csv
import json
from pathlib import Path
from typing import NamedTuple

from nreal_observer.calibration.errors import cell_text
from nreal_observer.calibration.pose import Pose, Vector

FORMAT_VERSION = 1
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


def start_take(folder: Path, start_ns: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for earlier in (*folder.glob("camera-*.mkv"), *folder.glob("frames.csv")):  # of a take that --force is replacing
        earlier.unlink()
    (folder / "take.json").write_text(json.dumps({"format_version": FORMAT_VERSION, "start_ns": start_ns}) + "\n")


class PoseLog:
    def __init__(self, folder: Path) -> None:
        self._file = (folder / "poses.csv").open("w", encoding="utf-8", newline="")
        self._rows = csv.writer(self._file)
        self._rows.writerow(COLUMNS)

    def write(self, row: PoseRow) -> None:
        numbers = (round(number, 6) for number in (*row.pose.position, *row.pose.rotation, *row.scale))
        names = (cell_text(row.headset), row.id, cell_text(row.key))
        self._rows.writerow((row.t_ns, *names, *numbers, row.flags, int(row.is_aligned)))

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()
