"""Finds a board however it was printed or filmed: as described, inverted, or in a mirror."""

from collections import Counter, deque
from dataclasses import dataclass

import numpy as np

from nreal_observer.calibration.board import Board, CharucoBoard, Chessboard
from nreal_observer.calibration.lens_fit.patterns import Corners, Image, Pattern, pattern_of

CLEARLY_MORE = 1.5


@dataclass(frozen=True)
class Look:
    is_inverted: bool = False
    is_mirrored: bool = False

    def undone(self, gray: Image) -> Image:
        gray = np.ascontiguousarray(gray[:, ::-1]) if self.is_mirrored else gray
        return np.asarray(255 - gray, np.uint8) if self.is_inverted else gray


class Finder:
    def __init__(self, board: Board) -> None:
        self.board = board
        self.pattern = pattern_of(board)
        self.finds: Counter[Look] = Counter()
        # A chessboard is its own mirror image.
        mirrors = (False,) if isinstance(board, Chessboard) else (False, True)
        self._look, *others = (Look(inverted, mirrored) for mirrored in mirrors for inverted in (False, True))
        self._others = deque(others)

    def find(self, gray: Image, thorough: bool) -> tuple[Corners, Look] | None:
        """Tries what worked last. If that shows little it tries one other look, or if `thorough` all of them."""
        best = self.pattern.find(self._look.undone(gray), thorough)
        for _ in range(len(self._others) if thorough else 1):
            if 2 * _count(best) > len(self.pattern.points):
                break
            look = self._others.popleft()
            other = self.pattern.find(look.undone(gray), thorough)
            if _count(other) > CLEARLY_MORE * _count(best):
                best, look, self._look = other, self._look, look
            self._others.append(look)
        if best is None:
            return None
        self.finds[self._look] += 1
        return best, self._look


def misdescription(board: Board, gray: Image) -> str | None:
    """The usual slip in a board file, if the picture shows the board that was meant."""
    meant: Pattern
    if isinstance(board, Chessboard) and min(board.columns, board.rows) > 3:
        meant = pattern_of(Chessboard(board.columns - 1, board.rows - 1, board.square))
        advice = (
            f"A chessboard is counted in inner corners: give columns = {board.columns - 1} and rows = {board.rows - 1}."
        )
        return advice if meant.find(gray, False) else None
    if isinstance(board, CharucoBoard):
        for columns, rows in ((board.rows, board.columns), (board.columns + 1, board.rows + 1)):
            if columns * rows // 2 <= len(board.dictionary.bytesList):
                meant = pattern_of(CharucoBoard(board.dictionary, columns, rows, board.square, board.marker))
                if meant.find(gray, False):
                    return f"The board in view has columns = {columns} and rows = {rows}, counted in squares."
    return None


def _count(corners: Corners | None) -> int:
    return len(corners.ids) if corners else 0
