"""Reads and checks board files, which are TOML."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
from msgspec import Meta, Struct

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.text_files import read_text
from nreal_observer.calibration.base.user_files import (
    MAX_TOML_BYTES,
    Point,
    Switch,
    Table,
    convert_table,
    error_context,
    read_toml,
    suggestion,
)
from nreal_observer.calibration.lens_files.opencv_storage import parse_storage
from nreal_observer.calibration.markers.board import (
    Anchor,
    Board,
    CharucoBoard,
    Chessboard,
    MarkerBoard,
    default_anchor,
    flat_marker,
)
from nreal_observer.calibration.room_map.file import read_room
from nreal_observer.calibration.room_map.keyframes import RoomKeyframe

Length = Annotated[float, Meta(ge=0.001, le=1.5, description="in metres, from 0.001 to 1.5 (16 cm is 0.16)")]
Count = Annotated[int, Meta(ge=2, le=100, description="a whole number from 2 to 100")]
MAX_BOARD_METRES = 5.0  # of a chessboard or a ChArUco board
MAX_CELLS, MAX_CODES = 16, 10_000  # of a dictionary file
FAR_SIDES, FAR_METRES = 100, 20.0  # no camera that can read a marker also sees what is this far from it


class BoardTable(Struct):
    """The top level of a board file."""

    dictionary: Annotated[str, Meta(description='a name such as "DICT_4X4_50", or a path')] | None = None
    room: Annotated[str, Meta(description="the path of a .room file")] | None = None
    on_wall: Annotated[bool, Meta(description="true or false")] | None = None
    marker: Annotated[list[Any], Meta(min_length=1, description="written [[marker]], once for each")] | None = None
    charuco: Annotated[Table, Meta(description="a table, [charuco]")] | None = None
    chessboard: Annotated[Table, Meta(description="a table, [chessboard]")] | None = None


class MarkerTable(Struct):
    """One [[marker]] of a board file."""

    id: Annotated[int, Meta(ge=0, le=1_000_000, description="the marker's number in the dictionary")]
    size: Length | None = None
    center: Point | None = None
    corners: Annotated[tuple[Point, Point, Point, Point], Meta(description="four [x, y, z] in metres")] | None = None
    loose: Switch = False


class ChessboardTable(Struct):
    """The [chessboard] of a board file."""

    columns: Count
    rows: Count
    square: Length


class CharucoTable(ChessboardTable):
    """The [charuco] of a board file."""

    marker: Length


def read_anchor(path: Path | None) -> Anchor:
    """Returns the board to track against: the file's, or the default anchor if there is no file."""
    board = read_board(path) if path else default_anchor()
    if isinstance(board, Chessboard):
        raise UserError(f"{path}: a chessboard looks the same both ways round, so it cannot be an anchor. Use markers.")
    return board


def read_board(path: Path) -> Board:
    with error_context(path):
        table = convert_table(read_toml(path), BoardTable)
        if sum(kind is not None for kind in (table.marker, table.charuco, table.chessboard)) != 1:
            raise UserError("should have exactly one of [[marker]], [charuco] and [chessboard].")
        if table.chessboard is not None:
            with error_context("[chessboard]"):
                return _chessboard(convert_table(table.chessboard, ChessboardTable))
        dictionary = _dictionary(table.dictionary, path.parent)
        if table.marker is not None:
            return replace(
                _marker_board(table.marker, dictionary), room=_room(table.room, path.parent), is_on_wall=table.on_wall
            )
        if table.room is not None or table.on_wall is not None:
            raise UserError("'room' and 'on_wall' go with [[marker]], not with [charuco].")
        with error_context("[charuco]"):
            return _charuco_board(convert_table(table.charuco, CharucoTable), dictionary)


def _marker_board(tables: list[Any], dictionary: cv2.aruco.Dictionary) -> MarkerBoard:
    corners: dict[int, Floats] = {}
    loose = set()
    for number, table in enumerate(tables, 1):
        with error_context(f"[[marker]] number {number}"):
            marker = convert_table(table, MarkerTable)
            if marker.id in corners:
                raise UserError(f"id {marker.id} is listed twice. Give each marker its own.")
            if marker.id >= len(dictionary.bytesList):
                raise UserError(f"the dictionary has no id {marker.id}; its last is {len(dictionary.bytesList) - 1}.")
            corners[marker.id] = _corners(marker)
            if marker.loose:
                loose.add(marker.id)
    _refuse_centimetres(corners)
    return MarkerBoard(dictionary, corners, frozenset(loose))


def _refuse_centimetres(corners: dict[int, Floats]) -> None:
    """Refuses places that seem to be in centimetres: one marker is far away, or each is far from every other."""
    quads = np.array(list(corners.values()))
    centres, far = quads.mean(axis=1), FAR_SIDES * np.linalg.norm(quads[:, 1] - quads[:, 0], axis=1)
    distances = np.linalg.norm(centres, axis=1)
    is_scattered = len(quads) > 1 and all(
        (np.linalg.norm(centres - centre, axis=1) < reach).sum() == 1
        for centre, reach in zip(centres, far, strict=True)
    )
    if is_scattered or (distances > np.maximum(far, FAR_METRES)).any():
        raise UserError(
            f"the 'center' of marker {list(corners)[distances.argmax()]} is {distances.max():.3g} m from the origin. "
            "Is it in centimetres? Give it in metres (30 cm is 0.3)."
        )


def _corners(marker: MarkerTable) -> Floats:
    if marker.size is not None and marker.center is not None and marker.corners is None:
        return flat_marker(marker.center, marker.size)
    if marker.corners is None or marker.size is not None or marker.center is not None:
        raise UserError("give either 'size' and 'center', or 'corners'.")
    corners = np.array(marker.corners, dtype=np.float64)
    sides = np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1)
    diagonals = np.linalg.norm(corners[:2] - corners[2:], axis=1) / np.sqrt(2)
    lengths = np.concatenate([sides, diagonals])
    if lengths.min() < 0.001 or lengths.max() > 1.25 * lengths.min():
        raise UserError("'corners' should go clockwise round a square from its top left, in metres.")
    if sides.min() > 1.5:
        raise UserError(f"'corners' make a marker {sides.mean():.3g} m wide. Give them in metres (16 cm is 0.16).")
    return corners


def _chessboard(table: ChessboardTable) -> Chessboard:
    if min(table.columns, table.rows) < 3:
        raise UserError("'columns' and 'rows' count inner corners, and there must be at least 3 of each.")
    _refuse_oversized(table)
    return Chessboard(table.columns, table.rows, table.square)


def _refuse_oversized(table: ChessboardTable) -> None:
    if (metres := max(table.columns, table.rows) * table.square) > MAX_BOARD_METRES:
        raise UserError(f"'square' makes the board {metres:.3g} m long. Give it in metres (1 cm is 0.01).")


def _charuco_board(table: CharucoTable, dictionary: cv2.aruco.Dictionary) -> CharucoBoard:
    if table.marker >= table.square:
        raise UserError("'marker' should be smaller than 'square', as the markers lie inside the white squares.")
    _refuse_oversized(table)
    needed = table.columns * table.rows // 2
    if needed > len(dictionary.bytesList):
        raise UserError(
            f"needs {needed} markers, but the dictionary has {len(dictionary.bytesList)}. Name a larger one."
        )
    return CharucoBoard(dictionary, table.columns, table.rows, table.square, table.marker)


def board_inputs(path: Path | None) -> list[Path]:
    """Returns the board file and the files that it names, so that no output replaces one."""
    if path is None:
        return []
    with suppress(UserError):  # `read_board` reports the error
        named = [value for key, value in read_toml(path).items() if key.lower() in ("dictionary", "room")]
        return [path, *(path.parent / name for name in named if isinstance(name, str))]
    return [path]


def _room(name: str | None, folder: Path) -> tuple[RoomKeyframe, ...] | None:
    if name is None:
        return None
    try:
        return read_room(folder / name)
    except UserError as error:
        raise UserError(f"{error} To use the markers alone, delete the line 'room'.") from None


def _dictionary(name: str | None, folder: Path) -> cv2.aruco.Dictionary:
    if name is None:
        raise UserError("'dictionary' is missing. Add, for example, dictionary = \"DICT_4X4_50\".")
    predefined = {known.upper(): getattr(cv2.aruco, known) for known in dir(cv2.aruco) if known.startswith("DICT_")}
    for spelling in (name.strip().upper(), f"DICT_{name.strip().upper()}"):
        if spelling in predefined:
            return cv2.aruco.getPredefinedDictionary(predefined[spelling])
    if not Path(name).suffix:
        raise UserError(f"dictionary '{printable(name)}' is unknown. {suggestion(name, predefined)}")
    with error_context(f"dictionary {printable(str(folder / name), 300)}"):
        return _custom_dictionary(parse_storage(read_text(folder / name, MAX_TOML_BYTES)))


def _custom_dictionary(table: Table) -> cv2.aruco.Dictionary:
    try:
        count, side = int(table["nmarkers"]), int(table["markersize"])
        correction = int(table.get("maxcorrectionbits", 0))
        if count > MAX_CODES or side > MAX_CELLS:
            raise UserError(f"has over {MAX_CODES:,} markers or {MAX_CELLS} cells a side, which is too many.")
        codes = [table[f"marker_{index}"] for index in range(count)]
        is_bits = re.compile(f"[01]{{{side * side}}}").fullmatch
        if not codes or side < 2 or not 0 <= correction < side * side or not all(map(is_bits, codes)):
            raise ValueError
    except (KeyError, OverflowError, TypeError, ValueError):
        raise UserError("should have nmarkers, markersize, and each marker's bits as marker_0, marker_1 …") from None
    cells = [np.array([int(bit) for bit in code], dtype=np.uint8).reshape(side, side) for code in codes]
    byte_lists = np.concatenate([cv2.aruco.Dictionary.getByteListFromBits(bits) for bits in cells])
    return cv2.aruco.Dictionary(byte_lists, side, correction)
