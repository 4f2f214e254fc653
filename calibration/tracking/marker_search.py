"""Keeps markers in sight by their edges alone, and looks for others a part of the picture at a time."""

from functools import lru_cache
from itertools import compress

import cv2
import numpy as np

from nreal_observer.calibration.board import WEARER_MARKER, marker_cells
from nreal_observer.calibration.lens import Floats, Lens
from nreal_observer.calibration.tracking.detection import Detector, Image, Window
from nreal_observer.calibration.tracking.edges import fit_edges
from nreal_observer.calibration.tracking.sights import Sights, chess_ids, corner_ids, side_lengths

MOST_FOLLOWED = 32
CORNER_NOISE = 0.1  # pixels, for a large, sharp marker
ROUGH_NOISE = 1.0  # for one whose edges could not be fitted
SHARP_CELL_PX = 4.0  # in a narrower border, blur moves the edge
CHESS_NOISE = 0.15
TILE_PX = 420
UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], dtype=np.float32)


class MarkerSearch:
    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self._turn = 0
        self._ink = lru_cache(256)(lambda marker: marker_cells(detector.dictionary, marker).ravel())
        centres = (np.arange(detector.cells) + 0.5) / detector.cells
        self._cell_centres = np.stack(np.meshgrid(centres, centres), axis=-1).reshape(1, -1, 2)

    def confirm(self, gray: Image, lens: Lens, markers: list[int], quads: Floats, detected: bool = False) -> Sights:
        """Those that are really there. The corners given must be right to a pixel or two."""
        if not markers:
            return Sights()
        inside = ((quads > 1) & (quads < np.array(gray.shape[::-1]) - 2)).all(axis=(1, 2))
        wanted = inside & (side_lengths(quads).min(axis=1) > 4)
        if WEARER_MARKER not in self.detector.corners:
            wanted &= np.array(markers) != WEARER_MARKER
        if not wanted.any():
            return Sights()
        markers = list(compress(markers, wanted))
        passes = 2 if detected or len(markers) < 3 else 1  # a followed marker starts close, and has company
        quads, raggedness = fit_edges(gray, quads[wanted], self.detector.cells, lens, passes)
        sides = side_lengths(quads)
        is_straight = raggedness < np.maximum(0.5, 0.008 * sides.max(axis=1))
        kept = np.ones(len(markers), bool) if detected else is_straight & self._show_their_bits(gray, markers, quads)
        cramped = np.maximum(SHARP_CELL_PX * self.detector.cells / sides.min(axis=1), 1)
        noise = np.where(is_straight, np.hypot(CORNER_NOISE * cramped, raggedness), ROUGH_NOISE)
        return Sights(corner_ids(compress(markers, kept)), quads[kept].reshape(-1, 2), noise[kept].repeat(4))

    def everywhere(self, gray: Image, lens: Lens, seen: Sights) -> Sights:
        return self._with(gray, lens, seen, *self.detector.find(gray, shrink=max(max(gray.shape) // 1900, 1)))

    def near(self, gray: Image, lens: Lens, seen: Sights, quads: Floats) -> Sights:
        """Looks round the places where some markers should be."""
        sides = side_lengths(quads)
        margin = 0.4 * sides.max() + 0.015 * max(gray.shape)
        low, high = np.clip([quads.min(axis=(0, 1)) - margin, quads.max(axis=(0, 1)) + margin], 0, gray.shape[::-1])
        window = (int(low[0]), int(low[1]), int(high[0]), int(high[1]))
        shrink = max(int(sides.min() / (4 * self.detector.cells)), int(np.sqrt(np.prod(high - low)) / TILE_PX), 1)
        self._turn += 1
        return self._with(gray, lens, seen, *self.detector.find(gray, window, shrink, self._turn))

    def sweep(self, gray: Image, lens: Lens, seen: Sights, number: int) -> Sights:
        """One of the looks that, in turn, cover the whole picture at every scale."""
        looks = _looks(gray.shape[1], gray.shape[0])
        window, shrink = looks[number % len(looks)]
        return self._with(gray, lens, seen, *self.detector.find(gray, window, shrink, number // len(looks)))

    def with_chess_corners(self, gray: Image, seen: Sights) -> Sights:
        charuco = self.detector.charuco
        known = [pair for pair in zip(seen.markers, seen.quads, strict=True) if pair[0] in self.detector.corners]
        if not charuco or not known or not (found := charuco.find(gray, known)):
            return seen
        return Sights.joined(seen, Sights(chess_ids(found[0]), found[1], np.full(len(found[0]), CHESS_NOISE)))

    def _with(self, gray: Image, lens: Lens, seen: Sights, markers: list[int], quads: Floats) -> Sights:
        apart = np.linalg.norm(quads.mean(axis=1)[:, None] - seen.quads.mean(axis=1), axis=2)
        sides = side_lengths(quads).min(axis=1)
        new = np.flatnonzero((apart > sides[:, None] / 2).all(axis=1)).tolist()
        new.sort(key=lambda index: (markers[index] not in self.detector.corners, -sides[index]))
        new = new[: MOST_FOLLOWED - len(seen) // 4]
        if not new:
            return seen
        return Sights.joined(seen, self.confirm(gray, lens, [markers[index] for index in new], quads[new], True))

    def _show_their_bits(self, gray: Image, markers: list[int], quads: Floats) -> np.ndarray:
        warps = [cv2.getPerspectiveTransform(UNIT_SQUARE, quad) for quad in quads.astype(np.float32)]
        places = np.concatenate([cv2.perspectiveTransform(self._cell_centres, warp) for warp in warps]).astype("f4")
        levels = cv2.remap(gray, places[..., 0], places[..., 1], cv2.INTER_LINEAR).astype(np.float64)
        ink = np.array([self._ink(marker) for marker in markers])
        black, white = ((levels * part).sum(axis=1) / np.maximum(part.sum(axis=1), 1) for part in (ink, ~ink))
        wrong = ((levels < (black + white)[:, None] / 2) != ink).sum(axis=1)
        return np.asarray((white - black > 15) & (wrong <= ink.shape[1] // 12))


@lru_cache(4)
def _looks(width: int, height: int) -> list[tuple[Window, int]]:
    """Tiles overlap by more than the size at which the next coarser scale reads a marker."""
    looks, shrink = [], max(max(width, height) // 1900, 1)
    while True:
        tile, overlap = TILE_PX * shrink, 90 * shrink
        lefts, tops = (
            np.linspace(0, max(side - tile, 0), max(-((overlap - side) // (tile - overlap)), 1)).astype(int).tolist()
            for side in (width, height)
        )
        looks += [((left, top, left + tile, top + tile), shrink) for top in tops for left in lefts]
        if len(lefts) == len(tops) == 1:
            return looks
        shrink *= 2 if max(width, height) <= 2 * tile else 4
