"""Writes the anchor into a take, as a board file that reads back the same."""

from pathlib import Path

from nreal_observer.calibration.board import Anchor, CharucoBoard, MarkerBoard
from nreal_observer.calibration.drafts import write_whole
from nreal_observer.calibration.tracking.map_file import map_files


def copy_board(anchor: Anchor, path: Path) -> None:
    files = map_files(path, MarkerBoard(anchor.dictionary, {}))  # which name the dictionary, and hold it if need be
    lines = [line for line in files[path].decode().splitlines() if not line.startswith("#")]
    if isinstance(anchor, CharucoBoard):
        lines += [
            "",
            "[charuco]",
            *(f"{key} = {getattr(anchor, key)}" for key in ("columns", "rows", "square", "marker")),
        ]
    else:
        for marker, corners in anchor.corners.items():
            lines += ["", "[[marker]]", f"id = {marker}", f"corners = {corners.round(7).tolist()}"]
            lines += ["loose = true"] if marker in anchor.loose else []
    for file, data in (files | {path: "\n".join([*lines, ""]).encode()}).items():
        write_whole(file, data)
