"""Writes mapped markers as an ordinary board file."""

import json
from pathlib import Path

import cv2
import numpy as np

from nreal_observer.calibration.board import MarkerBoard, marker_cells
from nreal_observer.calibration.drafts import write_whole
from nreal_observer.calibration.errors import cannot_write, readable
from nreal_observer.calibration.output_files import Outputs

DICTIONARY_FILE = "dictionary.yml"


def board_text(board: MarkerBoard, dictionary_file: str = DICTIONARY_FILE) -> str:
    """`dictionary_file` is named only for a dictionary that OpenCV does not have."""
    name = json.dumps(_predefined_name(board.dictionary) or dictionary_file, ensure_ascii=False)
    lines = ["# Markers where tracking found them. Map them again if any is moved.", f"dictionary = {name}"]
    for marker, corners in sorted(board.corners.items()):
        rows = ", ".join(f"[{x:.6f}, {y:.6f}, {z:.6f}]" for x, y, z in corners)
        lines += ["", "[[marker]]", f"id = {marker}", f"corners = [{rows}]"]
    return "\n".join(lines) + "\n"


def map_files(path: Path, board: MarkerBoard) -> dict[Path, bytes]:
    """The content of each file. A dictionary of the user's own goes beside the board, as NAME.dictionary.yml."""
    # The board file is UTF-8, so the name that it gives must be too.
    beside = path.with_name(readable(f"{path.stem}.{DICTIONARY_FILE}"))
    own = {} if _predefined_name(board.dictionary) else {beside: _dictionary_text(board.dictionary).encode()}
    return own | {path: board_text(board, beside.name).encode()}


def write_board(path: Path, board: MarkerBoard) -> None:
    """Writes a map among the program's own files, as in a take."""
    try:
        for file, data in map_files(path, board).items():
            write_whole(file, data)
    except OSError as error:
        raise cannot_write(path, error) from None


def save_map(path: Path, board: MarkerBoard) -> None:
    """Writes a map among the user's files, and replaces none of them."""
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
