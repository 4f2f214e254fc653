"""Finds a board however it was printed or filmed: as described, inverted, or in a mirror."""

from collections import Counter, deque
from dataclasses import dataclass

import numpy as np

from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.lens_fit.patterns import Corners, Pattern, pattern_of
from nreal_observer.calibration.markers.board import Board, CharucoBoard, Chessboard

CLEARLY_MORE = 1.5


@dataclass(frozen=True)
class PrintVariant:
    """How a board in the picture differs from its description."""

    is_inverted: bool = False
    is_mirrored: bool = False

    def undone(self, gray: Image) -> Image:
        """Returns the picture as it would look with the board as described."""
        gray = np.ascontiguousarray(gray[:, ::-1]) if self.is_mirrored else gray
        return np.asarray(255 - gray, np.uint8) if self.is_inverted else gray


class BoardFinder:
    """Finds one board in pictures, and remembers which variant of it was seen."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self.pattern = pattern_of(board)
        self.finds: Counter[PrintVariant] = Counter()
        # A chessboard is its own mirror image.
        mirrors = (False,) if isinstance(board, Chessboard) else (False, True)
        self._variant, *others = (
            PrintVariant(inverted, mirrored) for mirrored in mirrors for inverted in (False, True)
        )
        self._others = deque(others)

    def find(self, gray: Image, thorough: bool) -> tuple[Corners, PrintVariant] | None:
        """Tries the variant that worked last. If that finds little, tries one other variant, or all if `thorough`."""
        best = self.pattern.find(self._variant.undone(gray), thorough)
        for _ in range(len(self._others) if thorough else 1):
            if 2 * _count(best) > len(self.pattern.points):
                break
            variant = self._others.popleft()
            other = self.pattern.find(variant.undone(gray), thorough)
            if _count(other) > CLEARLY_MORE * _count(best):
                best, variant, self._variant = other, self._variant, variant
            self._others.append(variant)
        if best is None:
            return None
        self.finds[self._variant] += 1
        return best, self._variant


def board_file_advice(board: Board, gray: Image) -> str | None:
    """Returns advice if the picture shows the board with rows and columns swapped or counted the other way."""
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
