"""Reads the colour of the anchor's white paper in a picture."""

import cv2
import numpy as np

from nreal_observer.bridge.graphics.light import LINEAR, LUMINANCE, SAMPLES_ACROSS, PaperWhite
from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.base.units import MILLISECOND
from nreal_observer.calibration.geometry.axes import UPRIGHT_FROM_WALL
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.markers.board import (
    BORDER_MARKER_CENTRES,
    FITTED_TO_PAGE,
    Anchor,
    marker_cells,
    scale_of,
)
from nreal_observer.calibration.markers.detection import Detector
from nreal_observer.calibration.markers.marker_view import UNIT_SQUARE
from nreal_observer.calibration.markers.pnp import Located, project

READ_EVERY_NS = 120 * MILLISECOND
SAMPLES_PER_CELL = 3
SEARCH_CELLS = 1  # a sheet that was laid by hand, or a drifted pose, may be this far off
MIN_CELL_PX, PURE_CELL_PX = 2.5, 5.0  # in a cell that is smaller than the second, blur mixes in some ink
MAX_MARKERS = 6
MIN_CORRELATION = 0.7
MAX_MARGIN_GAIN = 1.6  # blur darkens the cells of a marker that can be recognised by less than this
CLIPPED, CLIPPED_GAIN = 250, 1.1  # a level; paper that reaches it is at least this much brighter than it looks
# How many times brighter than the palest things around it the anchor may be, if it is perhaps or likely on a screen.
MAX_CONTRAST, MAX_SCREEN_CONTRAST = 10.0, 4.0
PAGE_MARGIN = 0.2  # round the markers, as a share of their extent


class Paper:
    """Measures the light by the white cells and margins of an anchor's markers.

    A marker counts only while its pattern shows, so not under a hand. The default anchor's middle page may be on a
    tablet, whose white says nothing of the room's. So until another sheet is seen, the rest of the picture limits it.
    """

    def __init__(self, anchor: Anchor) -> None:
        corners, scale = Detector(anchor).corners, scale_of(anchor)
        self._ids, self._corners = list(corners), np.array(list(corners.values()))
        self._is_white = [~marker_cells(anchor.dictionary, marker) for marker in corners]
        self._cells = cells = anchor.dictionary.markerSize + 2
        self._may_glow = scale is not None
        self._has_paper_size = scale is None or FITTED_TO_PAGE[0] <= scale <= FITTED_TO_PAGE[1]
        self._mountings = [Pose(), UPRIGHT_FROM_WALL.inverse()]  # `board_from_anchor`, the last that fitted first
        self._read_ns: int | None = None
        steps = np.arange(SAMPLES_PER_CELL * (cells + 2 * (SEARCH_CELLS + 1)))
        shares = ((steps + 0.5) / SAMPLES_PER_CELL - SEARCH_CELLS - 1) / cells
        self._grid = np.stack(np.meshgrid(shares, shares), axis=-1).astype(np.float32)

    def read(self, rgb: Image, located: Located, t_ns: int) -> PaperWhite | None:
        """Returns the median of the markers that show well. Returns None if none does, or if no reading is due."""
        if self._read_ns is not None and 0 <= t_ns - self._read_ns < READ_EVERY_NS:
            return None
        self._read_ns = t_ns
        for index, board_from_anchor in enumerate(self._mountings):
            pose = board_from_anchor @ located.anchor_from_camera
            quads = project(self._corners.reshape(-1, 3), pose, located.lens).reshape(-1, 4, 2)
            if whites := self._whites(rgb, quads):
                self._mountings.insert(0, self._mountings.pop(index))
                break
        else:
            return None
        levels = np.median(list(whites.values()), axis=0)
        white = np.interp(levels, np.arange(256), LINEAR) * np.interp(levels.min(), (CLIPPED, 255), (1, CLIPPED_GAIN))
        self._may_glow &= all(self._ids[at] in BORDER_MARKER_CENTRES for at in whites)
        if not self._may_glow:
            return PaperWhite(white)
        on_page = [marker in BORDER_MARKER_CENTRES for marker in self._ids]
        return self._limited_by_room(white, rgb, quads[on_page].reshape(-1, 2))

    def _whites(self, rgb: Image, quads: Floats) -> dict[int, Floats]:
        """Reads a few of the markers that are wholly in the picture. Small ones serve only if no large one shows."""
        is_inside = ((quads >= 0) & (quads < rgb.shape[1::-1])).all(axis=(1, 2))
        longest = np.linalg.norm(quads - np.roll(quads, 1, axis=1), axis=2).max(axis=1)
        cells_px = np.where(is_inside, _areas(quads) / np.maximum(longest, 1) / self._cells, 0)
        is_readable, is_large = cells_px >= MIN_CELL_PX, cells_px >= min(0.7 * cells_px.max(), PURE_CELL_PX)
        for group in map(np.flatnonzero, (is_readable & is_large, is_readable & ~is_large)):
            tried = group[:: -(-len(group) // MAX_MARKERS) or 1].tolist()
            if whites := {at: white for at in tried if (white := self._white_of(rgb, at, quads[at])) is not None}:
                return whites
        return {}

    def _limited_by_room(self, white: Floats, rgb: Image, page: Floats) -> PaperWhite:
        step, level = max(max(rgb.shape) // SAMPLES_ACROSS, 1), float(white @ LUMINANCE)
        levels = LINEAR[rgb[::step, ::step]] @ LUMINANCE
        low, high = np.nanmin(page, axis=0) / step, np.nanmax(page, axis=0) / step
        places, margin = np.indices(levels.shape)[::-1].transpose(1, 2, 0), PAGE_MARGIN * (high - low) + 1
        around = levels[((places < low - margin) | (places > high + margin)).any(axis=2)]
        if len(around) < levels.size / 8:
            return PaperWhite(white, float(self._has_paper_size))
        usual, palest = np.quantile(around, (0.5, 0.99))
        limited = min(max(level, usual), palest * (MAX_CONTRAST if self._has_paper_size else MAX_SCREEN_CONTRAST))
        change = max(limited, 1e-4) / max(level, 1e-4)
        return PaperWhite(white * change, self._has_paper_size * min(change, 1 / change) ** 2)

    def _white_of(self, rgb: Image, at: int, quad: Floats) -> Floats | None:
        picture_from_marker = cv2.getPerspectiveTransform(UNIT_SQUARE, quad.astype(np.float32))
        places = cv2.perspectiveTransform(self._grid, picture_from_marker)
        patch = cv2.remap(rgb, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        is_white, step = self._is_white[at], SAMPLES_PER_CELL
        pattern = is_white.repeat(step, axis=0).repeat(step, axis=1).astype(np.uint8) * np.uint8(255)
        scores = cv2.matchTemplate(
            cv2.cvtColor(patch[step:-step, step:-step], cv2.COLOR_RGB2GRAY), pattern, cv2.TM_CCOEFF_NORMED
        )
        _, best, _, (left, top) = cv2.minMaxLoc(scores)
        if best < MIN_CORRELATION:
            return None
        # The middle of each cell, and the far side of the margin's cells, where the least ink is blurred in.
        centres = np.r_[0, step * np.arange(1, self._cells + 1) + step // 2, step * (self._cells + 2) - 1]
        samples = patch[np.ix_(top + centres, left + centres)]
        cells, margin = (
            _palest(samples[1:-1, 1:-1][is_white]),
            _palest(samples[np.pad(np.zeros_like(is_white), 1, constant_values=True)]),
        )
        # A marker that was cut out has the table for its margin.
        return margin if 1 < margin.sum() / max(cells.sum(), 1) < MAX_MARGIN_GAIN else cells


def _palest(samples: Image) -> Floats:
    """Returns the mean of the brighter half, as blur and a finger's shadow only darken the paper."""
    return np.asarray(samples[np.argsort(samples.sum(axis=1))[len(samples) // 2 :]].mean(axis=0))


def _areas(quads: Floats) -> Floats:
    (ax, ay), (bx, by) = (quads[:, 2] - quads[:, 0]).T, (quads[:, 3] - quads[:, 1]).T
    return np.asarray(np.abs(ax * by - ay * bx) / 2)
