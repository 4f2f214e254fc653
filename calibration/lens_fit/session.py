"""Collects views of a board from a live camera, a video or photos, and tells the user which views are still needed."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.lens_fit.finder import BoardFinder, board_file_advice
from nreal_observer.calibration.lens_fit.fitting import MIN_VIEWS, LensFit, ModelChoice, fit_lens
from nreal_observer.calibration.lens_fit.patterns import MarkerPattern
from nreal_observer.calibration.lens_fit.views import (
    BoardView,
    blur_limit,
    coverage,
    sharp_views,
    should_keep,
    view_of,
    with_view,
)
from nreal_observer.calibration.markers.board import Board, default_anchor, lens_sheet

PERIOD_NS = 250 * MILLISECOND  # a hand moves the board little in less
SEARCH_PERIODS = 3  # while no board is in view, as a search then costs several times as much
WORKING_SIDE = 2048  # a larger picture is searched at a whole fraction of its size
SMALLEST_SIDE = 48  # a smaller one has no room for a board, and OpenCV's search fails on it
ENOUGH_VIEWS, ENOUGH_COVERAGE, ENOUGH_TILT_DEGREES = 12, 0.6, 30.0
MIRRORED = "The picture is mirrored. Turn off mirroring (or 'flip') in the camera's app or driver."

Outcome = Literal["found", "missing", "mirrored"]


@dataclass(frozen=True)
class LensProgress:
    """How far a lens calibration has come, and what the user should do next."""

    views: int
    coverage: tuple[tuple[float, ...], ...]  # rows of cells over the picture, from 0 (unseen) to 1; empty at first
    hint: str
    is_enough: bool


@dataclass(frozen=True)
class _CollectedViews:
    size: tuple[int, int]
    views: tuple[tuple[BoardView, ...], ...]  # for each board

    @property
    def working_size(self) -> tuple[int, int]:
        fraction = math.ceil(max(self.size) / WORKING_SIDE)
        return max(self.size[0] // fraction, 1), max(self.size[1] // fraction, 1)

    @property
    def best_board(self) -> int:
        """The index of the board with the most views."""
        return max(range(len(self.views)), key=lambda index: len(self.views[index]))


class LensSession:
    """One calibration of a lens. Without a board, it looks for the printed lens sheet and the default anchor.

    The collected views are replaced and never changed, so `fit` may run on another thread while `add` goes on. A
    picture of another size starts the collection again.
    """

    def __init__(self, board: Board | None = None, period_ns: int = PERIOD_NS) -> None:
        self._finders = [BoardFinder(board)] if board else [BoardFinder(lens_sheet()), BoardFinder(default_anchor())]
        self._period_ns = period_ns
        self._collected = _CollectedViews((1, 1), ((),) * len(self._finders))
        self._last_ns: int | None = None
        self._latest: BoardView | None = None
        self._outcome: Outcome = "missing"
        self._counts: dict[Outcome, int] = {"found": 0, "missing": 0, "mirrored": 0}
        self._board_advice: str | None = None

    @property
    def views(self) -> int:
        collected = self._collected
        return len(collected.views[collected.best_board])

    @property
    def is_inverted(self) -> bool:
        finds = self._finders[self._collected.best_board].finds
        return bool(finds) and finds.most_common(1)[0][0].is_inverted

    def add(self, rgb: Image, t_ns: int) -> None:
        """Offers one frame of a video. Most frames are skipped at no cost."""
        period_ns = self._period_ns * (SEARCH_PERIODS if self._outcome == "missing" else 1)
        if self._last_ns is None or not 0 <= t_ns - self._last_ns < period_ns:
            self._last_ns = t_ns
            self._examine(rgb, f"the frame at {t_ns / SECOND:.1f} s", thorough=False)

    def add_photo(self, picture: Image, name: str) -> Outcome:
        """Searches an RGB or grey photo thoroughly."""
        return self._examine(picture, name, thorough=True)

    def progress(self) -> LensProgress:
        collected = self._collected
        if self._last_ns is None and not any(collected.views):
            return LensProgress(0, (), self._hint(None, []), False)
        views = sharp_views(collected.views[collected.best_board])
        cells = coverage(views, *collected.working_size)
        wanted = _next_hint(views, cells)
        return LensProgress(len(views), tuple(map(tuple, cells.tolist())), self._hint(wanted, views), wanted is None)

    def fit(self, model: ModelChoice = "auto") -> LensFit:
        collected = self._collected
        views = collected.views[collected.best_board]
        # Mostly mirrored pictures are an error, unless the mirroring has since been turned off.
        if self._counts["mirrored"] > self._counts["found"] and (self._outcome != "found" or len(views) < MIN_VIEWS):
            raise UserError(MIRRORED)
        if not views:
            printed = "Film the lens sheet that 'board' prints, or describe another board with --board."
            advice = printed if len(self._finders) > 1 else "Check --board, and show all of it, sharp and large."
            raise UserError(f"The board was not found in any picture.\n{self._board_advice or advice}")
        return fit_lens(self._finders[collected.best_board], views, collected.working_size, model).resized(
            *collected.size
        )

    def _examine(self, picture: Image, name: str, thorough: bool) -> Outcome:
        if picture.shape[1::-1] != self._collected.size:
            self._collected = _CollectedViews((picture.shape[1], picture.shape[0]), ((),) * len(self._finders))
        gray = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) if picture.ndim == 3 else picture
        gray = np.asarray(cv2.resize(gray, self._collected.working_size, interpolation=cv2.INTER_AREA), np.uint8)
        self._latest = None
        outcome: Outcome = "missing"
        for index in range(len(self._finders) if min(gray.shape) >= SMALLEST_SIDE else 0):
            outcome = self._collect(index, gray, name, thorough)
            if outcome != "missing" or len(self._collected.views[index]) >= MIN_VIEWS:
                break  # this board is the one being shown
        self._outcome = outcome
        self._counts[outcome] += 1
        return outcome

    def _collect(self, index: int, gray: Image, name: str, thorough: bool) -> Outcome:
        finder = self._finders[index]
        found = finder.find(gray, thorough)
        if found is None:
            is_due = (self._counts["missing"] + 1).bit_count() == 1  # at each power of two, as it doubles the work
            if is_due and len(self._finders) == 1 and not (self.views or self._board_advice):
                self._board_advice = board_file_advice(finder.board, gray)
            return "missing"
        corners, variant = found
        if variant.is_mirrored:
            return "mirrored"
        gray = variant.undone(gray)
        views = list(self._collected.views)
        view = self._latest = view_of(name, corners, finder.pattern.points, gray)
        if view and should_keep(view, views[index]):
            if isinstance(finder.pattern, MarkerPattern):
                view = replace(view, picture=cv2.imencode(".jpg", gray, (cv2.IMWRITE_JPEG_QUALITY, 95))[1].tobytes())
            views[index] = with_view(view, views[index])
            self._collected = replace(self._collected, views=tuple(views))
        return "found" if view else "missing"

    def _hint(self, wanted: str | None, views: list[BoardView]) -> str:
        if self._outcome == "mirrored":
            return MIRRORED
        if views and wanted is None:
            return "That is enough."
        is_anchor_only = self._collected.best_board > 0 and len(views) < MIN_VIEWS  # that lies in view anyway
        if wanted is None or self._latest is None or is_anchor_only:
            return "Show the camera the chessboard (page 8 of the print), close enough to fill a third of the picture."
        return "Move more slowly, or add light." if self._latest.blur_px > blur_limit(views) else wanted


def _next_hint(views: list[BoardView], cells: Floats) -> str | None:
    """Returns what the user should do next, or None if the views are enough."""
    normals = np.array([view.normal for view in views]).reshape(-1, 3)
    is_tilted = (normals @ normals.T < math.cos(math.radians(ENOUGH_TILT_DEGREES))).any()
    if not is_tilted and len(views) >= MIN_VIEWS:
        return "Tilt the sheet: left, right, up and down."
    rows, columns = (math.ceil(side / 3) for side in cells.shape)
    corners = {
        f"{level} {side}": cells[::down, ::across][:rows, :columns].mean()
        for level, down in (("top", 1), ("bottom", -1))
        for side, across in (("left", 1), ("right", -1))
    }
    emptiest = min(corners, key=corners.__getitem__)
    if cells.mean() < ENOUGH_COVERAGE or corners[emptiest] < ENOUGH_COVERAGE / 2:
        return f"Bring the sheet into the picture's {emptiest} corner."
    return None if is_tilted and len(views) >= ENOUGH_VIEWS else "Go on moving and tilting the sheet."
