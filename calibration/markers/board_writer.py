"""Writes an anchor or a marker map as a board file that reads back the same."""

import json
from pathlib import Path

import cv2
import numpy as np

from nreal_observer.calibration.base.drafts import write_whole
from nreal_observer.calibration.base.errors import cannot_write, readable
from nreal_observer.calibration.base.output_files import Outputs
from nreal_observer.calibration.markers.board import Anchor, CharucoBoard, MarkerBoard, marker_cells
from nreal_observer.calibration.room_map.file import encode_room

HEADER = "# A board file for --board, in metres. If a marker is moved, correct its corners or map it again."


def map_files(path: Path, anchor: Anchor) -> dict[Path, bytes]:
    """Returns the content of the board file, of NAME.room, and of NAME.dictionary.yml if OpenCV lacks the dictionary.

    The TOML is written by hand because `msgspec.toml.encode` writes no comment, and puts each number of a marker's
    corners on a line of its own.
    """
    files = {}
    dictionary = _predefined_name(anchor.dictionary)
    if dictionary is None:
        dictionary = readable(f"{path.stem}.dictionary.yml")  # the board file is UTF-8, so this name must be too
        files[path.with_name(dictionary)] = _dictionary_text(anchor.dictionary).encode()
    lines = [HEADER, f"dictionary = {json.dumps(dictionary, ensure_ascii=False)}"]
    if isinstance(anchor, CharucoBoard):
        lines += ["", "[charuco]"]
        lines += [f"{key} = {getattr(anchor, key)}" for key in ("columns", "rows", "square", "marker")]
    else:
        if anchor.room is not None:
            room = readable(f"{path.stem}.room")
            files[path.with_name(room)] = encode_room(anchor.room)
            lines.append(f"room = {json.dumps(room, ensure_ascii=False)}")
        lines += [] if anchor.is_on_wall is None else [f"on_wall = {json.dumps(anchor.is_on_wall)}"]
        for marker, corners in anchor.corners.items():
            rows = ", ".join(f"[{x:.7f}, {y:.7f}, {z:.7f}]" for x, y, z in corners)
            lines += ["", "[[marker]]", f"id = {marker}", f"corners = [{rows}]"]
            lines += ["loose = true"] if marker in anchor.loose else []
    return files | {path: "\n".join([*lines, ""]).encode()}


def write_board(path: Path, anchor: Anchor) -> None:
    """Writes a board file among the program's own files, as in a take. It replaces an older one."""
    try:
        for file, data in map_files(path, anchor).items():
            write_whole(file, data)
    except OSError as error:
        raise cannot_write(path, error) from None


def save_map(path: Path, board: MarkerBoard) -> None:
    """Writes a marker map among the user's files. It refuses to replace any of them."""
    with Outputs(force=False) as outputs:
        for output, data in [(outputs.file(file), data) for file, data in map_files(path, board).items()]:
            output.write(data)


def _predefined_name(dictionary: cv2.aruco.Dictionary) -> str | None:
    for name in sorted(name for name in dir(cv2.aruco) if name.startswith("DICT_")):
        known = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, name))
        if known.markerSize == dictionary.markerSize and np.array_equal(known.bytesList, dictionary.bytesList):
            return name
    return None


def _dictionary_text(dictionary: cv2.aruco.Dictionary) -> str:
    count = len(dictionary.bytesList)
    lines = ["%YAML:1.0", "---", f"nmarkers: {count}", f"markersize: {dictionary.markerSize}"]
    lines.append(f"maxCorrectionBits: {dictionary.maxCorrectionBits}")
    for marker in range(count):
        bits = "".join("0" if ink else "1" for ink in marker_cells(dictionary, marker)[1:-1, 1:-1].ravel())
        lines.append(f'marker_{marker}: "{bits}"')
    return "\n".join(lines) + "\n"
