"""Reads board files."""

from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
from msgspec import Meta, Struct

from nreal_observer.calibration.board import Anchor, CharucoBoard, Chessboard, MarkerBoard, default_anchor, flat_marker
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.opencv_files import parse_storage
from nreal_observer.calibration.user_files import (
    Point,
    Table,
    blaming,
    convert_table,
    decode_text,
    read_bytes,
    read_toml,
    suggestion,
)

Length = Annotated[float, Meta(ge=0.001, le=1.5, description="in metres, from 0.001 to 1.5 (16 cm is 0.16)")]
Count = Annotated[int, Meta(ge=2, le=100, description="a whole number from 2 to 100")]


class BoardTable(Struct):
    dictionary: Annotated[str, Meta(description='a name such as "DICT_4X4_50", or a path')] | None = None
    marker: Annotated[list[Any], Meta(min_length=1, description="written [[marker]], once for each")] | None = None
    charuco: Annotated[Table, Meta(description="a table, [charuco]")] | None = None
    chessboard: Annotated[Table, Meta(description="a table, [chessboard]")] | None = None


class MarkerTable(Struct):
    id: Annotated[int, Meta(ge=0, description="the marker's number in the dictionary")]
    size: Length | None = None
    center: Point | None = None
    corners: Annotated[tuple[Point, Point, Point, Point], Meta(description="four [x, y, z] in metres")] | None = None


class ChessboardTable(Struct):
    columns: Count
    rows: Count
    square: Length


class CharucoTable(ChessboardTable):
    marker: Length


def read_anchor(path: Path | None) -> Anchor:
    """The board to track against: the file's, or the default printed anchor."""
    board = read_board(path) if path else default_anchor()
    if isinstance(board, Chessboard):
        raise UserError(f"{path}: a chessboard looks the same both ways round, so it cannot be an anchor. Use markers.")
    return board


def read_board(path: Path) -> Anchor | Chessboard:
    with blaming(path):
        table = convert_table(read_toml(path), BoardTable)
        if sum(kind is not None for kind in (table.marker, table.charuco, table.chessboard)) != 1:
            raise UserError("should have exactly one of [[marker]], [charuco] and [chessboard].")
        if table.chessboard is not None:
            with blaming("[chessboard]"):
                chessboard = convert_table(table.chessboard, ChessboardTable)
            return Chessboard(chessboard.columns, chessboard.rows, chessboard.square)
        dictionary = _dictionary(table.dictionary, path.parent)
        if table.marker is not None:
            return _marker_board(table.marker, dictionary)
        with blaming("[charuco]"):
            return _charuco_board(convert_table(table.charuco, CharucoTable), dictionary)


def _marker_board(tables: list[Any], dictionary: cv2.aruco.Dictionary) -> MarkerBoard:
    corners: dict[int, Floats] = {}
    for number, table in enumerate(tables, 1):
        with blaming(f"[[marker]] number {number}"):
            marker = convert_table(table, MarkerTable)
            if marker.id in corners:
                raise UserError(f"id {marker.id} is listed twice. Give each marker its own.")
            if marker.id >= len(dictionary.bytesList):
                raise UserError(f"the dictionary has no id {marker.id}; its last is {len(dictionary.bytesList) - 1}.")
            corners[marker.id] = _corners(marker)
    return MarkerBoard(dictionary, corners)


def _corners(marker: MarkerTable) -> Floats:
    if marker.size is not None and marker.center is not None and marker.corners is None:
        return flat_marker(marker.center, marker.size)
    if marker.corners is None or marker.size is not None or marker.center is not None:
        raise UserError("give either 'size' and 'center', or 'corners'.")
    corners = np.array(marker.corners, dtype=np.float64)
    sides = np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1)
    diagonals = np.linalg.norm(corners[:2] - corners[2:], axis=1) / np.sqrt(2)
    lengths = np.concatenate([sides, diagonals])
    if lengths.min() < 0.001 or lengths.max() > min(1.5, 1.25 * lengths.min()):
        raise UserError("'corners' should go clockwise round a square from its top left, in metres.")
    return corners


def _charuco_board(table: CharucoTable, dictionary: cv2.aruco.Dictionary) -> CharucoBoard:
    if table.marker >= table.square:
        raise UserError("'marker' should be smaller than 'square', as the markers lie inside the white squares.")
    needed = table.columns * table.rows // 2
    if needed > len(dictionary.bytesList):
        raise UserError(
            f"needs {needed} markers, but the dictionary has {len(dictionary.bytesList)}. Name a larger one."
        )
    return CharucoBoard(dictionary, table.columns, table.rows, table.square, table.marker)


def _dictionary(name: str | None, folder: Path) -> cv2.aruco.Dictionary:
    if name is None:
        raise UserError("'dictionary' is missing. Add, for example, dictionary = \"DICT_4X4_50\".")
    predefined = {known.upper(): getattr(cv2.aruco, known) for known in dir(cv2.aruco) if known.startswith("DICT_")}
    for spelling in (name.strip().upper(), f"DICT_{name.strip().upper()}"):
        if spelling in predefined:
            return cv2.aruco.getPredefinedDictionary(predefined[spelling])
    if not Path(name).suffix:
        raise UserError(f"dictionary '{name}' is unknown. {suggestion(name, predefined)}")
    with blaming(f"dictionary {folder / name}"):
        return _custom_dictionary(parse_storage(decode_text(read_bytes(folder / name))))


def _custom_dictionary(table: Table) -> cv2.aruco.Dictionary:
    try:
        count, side = int(table["nmarkers"]), int(table["markersize"])
        correction = int(table.get("maxcorrectionbits", 0))
        codes = [table[f"marker_{index}"] for index in range(count)]
        if not codes or side < 2 or any(len(code) != side * side or set(code) - {"0", "1"} for code in codes):
            raise ValueError
    except (KeyError, TypeError, ValueError):
        raise UserError("should have nmarkers, markersize, and each marker's bits as marker_0, marker_1 …") from None
    cells = [np.array([int(bit) for bit in code], dtype=np.uint8).reshape(side, side) for code in codes]
    byte_lists = np.concatenate([cv2.aruco.Dictionary.getByteListFromBits(bits) for bits in cells])
    return cv2.aruco.Dictionary(byte_lists, side, correction)
