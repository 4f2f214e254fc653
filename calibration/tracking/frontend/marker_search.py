"""Follows known markers by their edges, and detects new ones in one tile of the picture at a time."""

from functools import lru_cache
from itertools import compress

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats, Image
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.markers.board import WEARER_MARKER, marker_cells
from nreal_observer.calibration.markers.detection import Detector, Window
from nreal_observer.calibration.markers.marker_fit import MarkerFitter
from nreal_observer.calibration.markers.marker_view import UNIT_SQUARE
from nreal_observer.calibration.tracking.map.observations import Observations, chess_ids, corner_ids, side_lengths

MAX_MARKERS = 32
CORNER_NOISE = 0.1  # pixels, for a large, sharp marker
ROUGH_NOISE = 1.0  # for a marker whose edges could not be fitted
SHARP_CELL_PX = 4.0  # in a narrower border, blur moves the edge
CHESS_NOISE = 0.15
TILE_PX = 420


class MarkerSearch:
    """Finds markers at a fraction of the cost of detecting them in the whole of every frame.

    Each search returns the fiducials in `seen`, and those that it found besides.
    """

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self._fitter = MarkerFitter(detector.dictionary)
        self._attempt = 0
        self._ink = lru_cache(256)(lambda marker: marker_cells(detector.dictionary, marker).ravel())
        centres = (np.arange(detector.cells) + 0.5) / detector.cells
        self._cell_centres = np.stack(np.meshgrid(centres, centres), axis=-1).reshape(1, -1, 2)

    def confirm(
        self, gray: Image, lens: Lens, markers: list[int], quads: Floats, detected: bool = False
    ) -> Observations:
        """Refines the markers' corners, and keeps the markers that are really there.

        `quads` must be right to a pixel or two. With `detected`, the detector has already checked the markers' bits.
        """
        if not markers:
            return Observations()
        inside = ((quads > 1) & (quads < np.array(gray.shape[::-1]) - 2)).all(axis=(1, 2))
        wanted = inside & (side_lengths(quads).min(axis=1) > 4)
        if WEARER_MARKER not in self.detector.corners:
            wanted &= np.array(markers) != WEARER_MARKER
        if not wanted.any():
            return Observations()
        markers = list(compress(markers, wanted))
        gray = self.detector.black_on_white(gray)
        fitted = (self._fitter.fit_new if detected else self._fitter.fit_followed)(gray, lens, markers, quads[wanted])
        quads, edge_rms = fitted.quads, fitted.edge_rms
        if fitted.has_faint_outlines:
            self.detector.suspect_cut_outs()
        sides = side_lengths(quads)
        is_straight = edge_rms < np.maximum(0.5, 0.008 * sides.max(axis=1))
        kept = np.ones(len(markers), bool) if detected else is_straight & self._bits_match(gray, markers, quads)
        blur_factor = np.maximum(SHARP_CELL_PX * self.detector.cells / sides.min(axis=1), 1)
        noise = np.hypot(np.hypot(CORNER_NOISE * blur_factor, edge_rms), fitted.uncertainty)
        noise = np.where(is_straight, noise, np.fmax(noise, ROUGH_NOISE))
        return Observations(corner_ids(compress(markers, kept)), quads[kept].reshape(-1, 2), noise[kept].repeat(4))

    def everywhere(self, gray: Image, lens: Lens, seen: Observations) -> Observations:
        return self._with_detected(gray, lens, seen, *self.detector.find(gray, shrink=max(max(gray.shape) // 1900, 1)))

    def near(self, gray: Image, lens: Lens, seen: Observations, quads: Floats) -> Observations:
        """Searches round the places where some markers should be."""
        sides = side_lengths(quads)
        margin = 0.4 * sides.max() + 0.015 * max(gray.shape)
        low, high = np.clip([quads.min(axis=(0, 1)) - margin, quads.max(axis=(0, 1)) + margin], 0, gray.shape[::-1])
        window = (int(low[0]), int(low[1]), int(high[0]), int(high[1]))
        shrink = max(int(sides.min() / (4 * self.detector.cells)), int(np.sqrt(np.prod(high - low)) / TILE_PX), 1)
        self._attempt += 1
        return self._with_detected(gray, lens, seen, *self.detector.find(gray, window, shrink, self._attempt))

    def sweep(self, gray: Image, lens: Lens, seen: Observations, number: int) -> Observations:
        """Searches one tile. Successive numbers cover the whole picture at every scale."""
        tiles = _tiles(gray.shape[1], gray.shape[0])
        window, shrink = tiles[number % len(tiles)]
        return self._with_detected(gray, lens, seen, *self.detector.find(gray, window, shrink, number // len(tiles)))

    def with_chess_corners(self, gray: Image, seen: Observations) -> Observations:
        charuco = self.detector.charuco
        known = [pair for pair in zip(seen.markers, seen.quads, strict=True) if pair[0] in self.detector.corners]
        if not charuco or not known or not (found := charuco.find(gray, known)):
            return seen
        return Observations.joined(
            seen, Observations(chess_ids(found[0]), found[1], np.full(len(found[0]), CHESS_NOISE))
        )

    def _with_detected(
        self, gray: Image, lens: Lens, seen: Observations, markers: list[int], quads: Floats
    ) -> Observations:
        apart = np.linalg.norm(quads.mean(axis=1)[:, None] - seen.quads.mean(axis=1), axis=2)
        sides = side_lengths(quads).min(axis=1)
        new = np.flatnonzero((apart > sides[:, None] / 2).all(axis=1)).tolist()
        new.sort(key=lambda index: (markers[index] not in self.detector.corners, -sides[index]))
        new = new[: MAX_MARKERS - len(seen) // 4]
        if not new or self.detector.is_layout_in_doubt:
            return seen
        found = self.confirm(gray, lens, [markers[index] for index in new], quads[new], detected=True)
        return Observations.joined(seen, found)

    def _bits_match(self, gray: Image, markers: list[int], quads: Floats) -> Flags:
        warps = [cv2.getPerspectiveTransform(UNIT_SQUARE, quad) for quad in quads.astype(np.float32)]
        places = np.concatenate([cv2.perspectiveTransform(self._cell_centres, warp) for warp in warps]).astype("f4")
        levels = cv2.remap(gray, places[..., 0], places[..., 1], cv2.INTER_LINEAR).astype(np.float64)
        ink = np.array([self._ink(marker) for marker in markers])
        black, white = ((levels * part).sum(axis=1) / np.maximum(part.sum(axis=1), 1) for part in (ink, ~ink))
        wrong = ((levels < (black + white)[:, None] / 2) != ink).sum(axis=1)
        return np.asarray((white - black > 15) & (wrong <= ink.shape[1] // 12))


@lru_cache(4)
def _tiles(width: int, height: int) -> list[tuple[Window, int]]:
    """Returns each tile and its reduction. Tiles overlap by more than the marker size that the next scale can read."""
    tiles, shrink = [], max(max(width, height) // 1900, 1)
    while True:
        tile, overlap = TILE_PX * shrink, 90 * shrink
        lefts, tops = (
            np.linspace(0, max(side - tile, 0), max(-((overlap - side) // (tile - overlap)), 1)).astype(int).tolist()
            for side in (width, height)
        )
        tiles += [((left, top, left + tile, top + tile), shrink) for top in tops for left in lefts]
        if len(lefts) == len(tops) == 1:
            return tiles
        shrink *= 2 if max(width, height) <= 2 * tile else 4
