"""Gathers views of a board, from a live camera, a video or photos, and says what is still wanted."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from nreal_observer.calibration.board import Board, default_anchor, lens_sheet
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.lens_fit.finder import Finder, misdescription
from nreal_observer.calibration.lens_fit.fitting import MIN_VIEWS, LensFit, ModelChoice, fit_lens
from nreal_observer.calibration.lens_fit.patterns import Image, MarkerPattern
from nreal_observer.calibration.lens_fit.views import (
    View,
    blur_limit,
    coverage,
    is_welcome,
    sharp_ones,
    view_of,
    with_view,
)
from nreal_observer.calibration.units import MILLISECOND, SECOND

PERIOD_NS = 250 * MILLISECOND  # a hand moves the board little in less
SEARCH_PERIODS = 3  # while no board is in view, as a look then costs several times as much
WORKING_SIDE = 2048  # a larger picture is searched at a whole fraction of its size
SMALLEST_SIDE = 48  # a smaller one has no room for a board, and OpenCV's search fails on it
ENOUGH_VIEWS, ENOUGH_COVERAGE, ENOUGH_TILT_DEGREES = 12, 0.6, 30.0
MIRRORED = "The picture is mirrored. Turn off mirroring (or 'flip') in the camera's app or driver."

Outcome = Literal["found", "missing", "mirrored"]


@dataclass(frozen=True)
class LensProgress:
    views: int
    coverage: tuple[tuple[float, ...], ...]  # rows of cells over the picture, from 0 (unseen) to 1; empty at first
    hint: str
    is_enough: bool


@dataclass(frozen=True)
class _Gathered:
    size: tuple[int, int]
    views: tuple[tuple[View, ...], ...]  # for each board

    @property
    def working_size(self) -> tuple[int, int]:
        fraction = math.ceil(max(self.size) / WORKING_SIDE)
        return max(self.size[0] // fraction, 1), max(self.size[1] // fraction, 1)

    @property
    def leader(self) -> int:
        """The board that has been seen most."""
        return max(range(len(self.views)), key=lambda index: len(self.views[index]))


class LensSession:
    """With no board it looks for the printed lens sheet, or else the default anchor.

    What has been gathered is replaced and never changed, so `fit` may run on another thread while `add` goes on.
    A picture of another size starts afresh.
    """

    def __init__(self, board: Board | None = None, period_ns: int = PERIOD_NS) -> None:
        self._finders = [Finder(board)] if board else [Finder(lens_sheet()), Finder(default_anchor())]
        self._period_ns = period_ns
        self._gathered = _Gathered((1, 1), ((),) * len(self._finders))
        self._last_ns: int | None = None
        self._latest: View | None = None
        self._outcome: Outcome = "missing"
        self._tally: dict[Outcome, int] = {"found": 0, "missing": 0, "mirrored": 0}
        self._slip: str | None = None

    @property
    def views(self) -> int:
        gathered = self._gathered
        return len(gathered.views[gathered.leader])

    @property
    def is_inverted(self) -> bool:
        finds = self._finders[self._gathered.leader].finds
        return bool(finds) and finds.most_common(1)[0][0].is_inverted

    def add(self, rgb: Image, t_ns: int) -> None:
        """One frame of a video. Most are passed over at no cost."""
        period_ns = self._period_ns * (SEARCH_PERIODS if self._outcome == "missing" else 1)
        if self._last_ns is None or not 0 <= t_ns - self._last_ns < period_ns:
            self._last_ns = t_ns
            self._examine(rgb, f"the frame at {t_ns / SECOND:.1f} s", thorough=False)

    def add_photo(self, picture: Image, name: str) -> Outcome:
        """RGB or grey."""
        return self._examine(picture, name, thorough=True)

    def progress(self) -> LensProgress:
        gathered = self._gathered
        if self._last_ns is None and not any(gathered.views):
            return LensProgress(0, (), self._hint(None, []), False)
        views = sharp_ones(gathered.views[gathered.leader])
        cells = coverage(views, *gathered.working_size)
        wanted = _wanted(views, cells)
        return LensProgress(len(views), tuple(map(tuple, cells.tolist())), self._hint(wanted, views), wanted is None)

    def fit(self, model: ModelChoice = "auto") -> LensFit:
        gathered = self._gathered
        views = gathered.views[gathered.leader]
        # Unless the mirroring has since been turned off.
        if self._tally["mirrored"] > self._tally["found"] and (self._outcome != "found" or len(views) < MIN_VIEWS):
            raise UserError(MIRRORED)
        if not views:
            printed = "Film the lens sheet that 'board' prints, or describe another board with --board."
            advice = printed if len(self._finders) > 1 else "Check --board, and show all of it, sharp and large."
            raise UserError(f"The board was not found in any picture.\n{self._slip or advice}")
        return fit_lens(self._finders[gathered.leader], views, gathered.working_size, model).resized(*gathered.size)

    def _examine(self, picture: Image, name: str, thorough: bool) -> Outcome:
        if picture.shape[1::-1] != self._gathered.size:
            self._gathered = _Gathered((picture.shape[1], picture.shape[0]), ((),) * len(self._finders))
        gray = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) if picture.ndim == 3 else picture
        gray = np.asarray(cv2.resize(gray, self._gathered.working_size, interpolation=cv2.INTER_AREA), np.uint8)
        self._latest = None
        outcome: Outcome = "missing"
        for index in range(len(self._finders) if min(gray.shape) >= SMALLEST_SIDE else 0):
            outcome = self._gather(index, gray, name, thorough)
            if outcome != "missing" or len(self._gathered.views[index]) >= MIN_VIEWS:
                break  # this board is the one being shown
        self._outcome = outcome
        self._tally[outcome] += 1
        return outcome

    def _gather(self, index: int, gray: Image, name: str, thorough: bool) -> Outcome:
        finder = self._finders[index]
        found = finder.find(gray, thorough)
        if found is None:
            is_due = (self._tally["missing"] + 1).bit_count() == 1  # ever more rarely, as it takes as long again
            if is_due and len(self._finders) == 1 and not (self.views or self._slip):
                self._slip = misdescription(finder.board, gray)
            return "missing"
        corners, look = found
        if look.is_mirrored:
            return "mirrored"
        gray = look.undone(gray)
        views = list(self._gathered.views)
        view = self._latest = view_of(name, corners, finder.pattern.points, gray)
        if view and is_welcome(view, views[index]):
            if isinstance(finder.pattern, MarkerPattern):
                view = replace(view, picture=cv2.imencode(".jpg", gray, (cv2.IMWRITE_JPEG_QUALITY, 95))[1].tobytes())
            views[index] = with_view(view, views[index])
            self._gathered = replace(self._gathered, views=tuple(views))
        return "found" if view else "missing"

    def _hint(self, wanted: str | None, views: list[View]) -> str:
        if self._outcome == "mirrored":
            return MIRRORED
        if views and wanted is None:
            return "That is enough."
        if wanted is None or self._latest is None:
            return "Show the sheet to the camera, close enough to fill a third of the picture."
        return "Move more slowly, or add light." if self._latest.blur_px > blur_limit(views) else wanted


def _wanted(views: list[View], cells: Floats) -> str | None:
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
