"""Writes mapped markers as an ordinary board file."""

import json
from pathlib import Path

import cv2
import numpy as np

from nreal_observer.calibration.board import MarkerBoard, marker_cells
from nreal_observer.calibration.errors import UserError, os_reason

DICTIONARY_FILE = "dictionary.yml"


def board_text(board: MarkerBoard, dictionary_file: str = DICTIONARY_FILE) -> str:
    """`dictionary_file` is named only for a dictionary that OpenCV does not have; `write_board` writes it too."""
    name = json.dumps(_predefined_name(board.dictionary) or dictionary_file, ensure_ascii=False)
    lines = ["# Markers where tracking found them. Map them again if any is moved.", f"dictionary = {name}"]
    for marker, corners in sorted(board.corners.items()):
        rows = ", ".join(f"[{x:.6f}, {y:.6f}, {z:.6f}]" for x, y, z in corners)
        lines += ["", "[[marker]]", f"id = {marker}", f"corners = [{rows}]"]
    return "\n".join(lines) + "\n"


def write_board(path: Path, board: MarkerBoard) -> None:
    """A dictionary of the user's own goes beside it, as NAME.dictionary.yml."""
    beside = path.with_suffix(f".{DICTIONARY_FILE}")
    try:
        if _predefined_name(board.dictionary) is None:
            beside.write_text(_dictionary_text(board.dictionary), encoding="utf-8")
        path.write_text(board_text(board, beside.name), encoding="utf-8")
    except OSError as error:
        raise UserError(f"{path}: cannot be written ({os_reason(error)}). Check the folder and free space.") from None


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
