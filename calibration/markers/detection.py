"""Detects ArUco markers and ChArUco corners in a grey picture."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Floats, Image, Ints
from nreal_observer.calibration.geometry.axes import from_opencv_board
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.markers.board import Anchor, CharucoBoard, marker_cells, scale_of
from nreal_observer.calibration.markers.cells import ShrunkMarkerReader
from nreal_observer.calibration.markers.cut_outs import CutOutFinder
from nreal_observer.calibration.markers.marker_fit import MarkerFitter

Window = tuple[int, int, int, int]  # left, top, right, bottom

MIN_CHARUCO_CORNERS = 6
SHORTEST_OUTLINE_PX = 40
THRESHOLD_SIZES = (13, 23, 7)  # of the adaptive threshold's window
CONVINCING_MARKERS = 2  # a pattern in the room may look like one marker
SAME_OUTLINE = 0.03  # of the perimeter. With more, the edge of a white margin hides the marker's own outline
MAX_CUT_OUTS = 12
OTHER_PRINT_PERIOD = 3  # one search in this many also looks for an inverted or a cut-out print


@dataclass(frozen=True)
class Correspondences:
    """3D points and their pixels, which PnP accepts or rejects together: a marker's corners, or a ChArUco board's."""

    points: Floats  # in the anchor frame
    pixels: Floats


@dataclass(frozen=True)
class Detection:
    """What one picture shows of the anchor."""

    markers: list[Correspondences]
    chess_corners: Correspondences | None
    foreign_ids: list[int]  # in the dictionary but not on the board


def aruco_detector(dictionary: cv2.aruco.Dictionary) -> cv2.aruco.ArucoDetector:
    parameters = cv2.aruco.DetectorParameters()
    parameters.perspectiveRemovePixelPerCell = 6
    return cv2.aruco.ArucoDetector(dictionary, parameters)


class Detector:
    """Finds one anchor's markers, and its ChArUco corners if it has any.

    Until it has seen the anchor, it also looks for a print that is inverted, or whose markers were cut out.
    """

    def __init__(self, anchor: Anchor) -> None:
        self.dictionary = anchor.dictionary
        self.cells = anchor.dictionary.markerSize + 2
        self._markers = aruco_detector(anchor.dictionary)
        self._parameters = self._markers.getDetectorParameters()
        self._parameters.minMarkerDistanceRate = SAME_OUTLINE
        self.charuco: CharucoCorners | None = None
        if isinstance(anchor, CharucoBoard):
            self.charuco = CharucoCorners(anchor)
            self.corners = self.charuco.marker_corners
        else:
            self.corners = anchor.corners
        self._fitter = MarkerFitter(anchor.dictionary)
        self._inks = {marker: marker_cells(anchor.dictionary, marker) for marker in self.corners}
        self._shrunk_markers = ShrunkMarkerReader(self._inks)
        self._enough = min(CONVINCING_MARKERS, len(self.corners))
        self.is_inverted = False
        self._knows_polarity = scale_of(anchor) is not None  # `board` prints black on white
        sides = {marker: float(np.linalg.norm(quad[1] - quad[0])) for marker, quad in self.corners.items()}
        self._large = [marker for marker, side in sides.items() if side > max(sides.values()) / 2]
        self._is_cut_out: bool | None = False if self.charuco else None  # None until that is known
        self._searches = 0
        self.is_layout_in_doubt = False  # if so, tracking must not start from these markers yet

    def learn_print_from(self, other: "Detector") -> None:
        """Takes over what a detector for another layout has found out about the same print."""
        self.is_inverted, self._knows_polarity = other.is_inverted, other._knows_polarity
        self._is_cut_out = other._is_cut_out

    def for_trial(self) -> "Detector":
        """Returns a copy for one search, which tries every kind of print and teaches this detector nothing."""
        trial = copy(self)
        trial._searches, trial._fitter = 0, MarkerFitter(self.dictionary)
        return trial

    def suspect_cut_outs(self) -> None:
        """Goes on looking for cut-out markers, as outlines that were found once may be too faint the next time."""
        if self._is_cut_out is False and not self.charuco:
            self._is_cut_out = None

    def black_on_white(self, gray: Image) -> Image:
        """Returns the picture as it would look if the print were not inverted."""
        return np.asarray(cv2.bitwise_not(gray), np.uint8) if self.is_inverted else gray

    @property
    def outline(self) -> Floats:
        """Every marker corner of the anchor."""
        return np.concatenate(list(self.corners.values()))

    def detect(self, gray: Image, lens: Lens) -> Detection:
        """Finds the anchor in the whole picture, with sub-pixel corners."""
        ids, rough = self.find(gray)
        refined = self._fitter.fit_new(self.black_on_white(gray), lens, ids, rough).quads
        known = [(marker, pixels) for marker, pixels in zip(ids, refined, strict=True) if marker in self.corners]
        chess = self.charuco.find(gray, known) if self.charuco and known else None
        return Detection(
            markers=[Correspondences(self.corners[marker], pixels) for marker, pixels in known],
            chess_corners=Correspondences(self.charuco.points[chess[0]], chess[1]) if self.charuco and chess else None,
            foreign_ids=sorted(set(ids) - set(self.corners)),
        )

    def find(
        self, gray: Image, window: Window | None = None, shrink: int = 1, attempt: int | None = None
    ) -> tuple[list[int], Floats]:
        """Returns the ids and rough corners of all markers in the window, which is first reduced by `shrink`.

        With `attempt`, only one threshold size is tried. Successive attempts try different ones.
        """
        left, top, right, bottom = window or (0, 0, gray.shape[1], gray.shape[0])
        part = gray[top:bottom, left:right]
        if min(part.shape) < 8 * shrink:
            return [], np.zeros((0, 4, 2))
        part = shrunk(part, shrink)
        settings = self._parameters
        sizes = (3, 23) if attempt is None else (THRESHOLD_SIZES[attempt % len(THRESHOLD_SIZES)],) * 2
        settings.adaptiveThreshWinSizeMin, settings.adaptiveThreshWinSizeMax = sizes
        shortest = 0.02 * max(gray.shape) / shrink if attempt is None else 0
        settings.minMarkerPerimeterRate = max(shortest, 0 if window is None else SHORTEST_OUTLINE_PX) / max(part.shape)
        self._markers.setDetectorParameters(settings)
        ids, quads = self._find_outlines(self.black_on_white(part))
        tries_other_prints = self._searches % OTHER_PRINT_PERIOD == 0
        self._searches += 1
        if not self._knows_polarity and (tries_other_prints or self._count_own(ids)):
            ids, quads = self._choose_polarity(part, ids, quads)
        if self._is_cut_out is None and len(set(ids).intersection(self._large)) == len(self._large):
            self._is_cut_out = False
        if self._is_cut_out or (self._is_cut_out is None and tries_other_prints and window is None):
            ids, quads = self._with_cut_outs(self.black_on_white(part), ids, quads)
        return ids, (quads + 0.5) * shrink - 0.5 + (left, top)

    def _find_outlines(self, gray: Image) -> tuple[list[int], Floats]:
        quads, found, rejected = self._markers.detectMarkers(gray)
        ids = [] if found is None else [int(marker) for marker in np.ravel(found)]
        more = self._shrunk_markers.read(gray, np.array(rejected, dtype=np.float64).reshape(-1, 4, 2))
        return _joined(ids, np.array(quads, dtype=np.float64).reshape(-1, 4, 2), more)

    def _count_own(self, ids: list[int]) -> int:
        return len(self.corners.keys() & ids)

    def _choose_polarity(self, gray: Image, ids: list[int], quads: Floats) -> tuple[list[int], Floats]:
        """Returns the markers of the inverted picture instead, and keeps to that, if it shows more of the anchor."""
        other = self._find_outlines(np.asarray(cv2.bitwise_not(gray), np.uint8))
        plain, inverted = self._count_own(ids), self._count_own(other[0])
        self._knows_polarity = abs(plain - inverted) >= self._enough
        self.is_inverted = self._knows_polarity and inverted > plain
        return other if self.is_inverted else (ids, quads)

    @cached_property
    def _cut_outs(self) -> CutOutFinder:
        return CutOutFinder({marker: self._inks[marker] for marker in self._large[:MAX_CUT_OUTS]})

    def _with_cut_outs(self, gray: Image, ids: list[int], quads: Floats) -> tuple[list[int], Floats]:
        """Adds the anchor's markers that show no outline."""
        more = self._cut_outs.find(gray, skipped=ids)
        if not self._is_cut_out and (not more or self._count_own([*ids, *more]) < self._enough):
            return ids, quads
        self._is_cut_out = True
        return _joined(ids, quads, more)


def _joined(ids: list[int], quads: Floats, more: dict[int, Floats]) -> tuple[list[int], Floats]:
    more = {marker: quad for marker, quad in more.items() if marker not in ids}
    return [*ids, *more], np.array([*quads, *more.values()]).reshape(-1, 4, 2)


def shrunk(gray: Image, factor: int) -> Image:
    """Reduces the picture by a whole factor, by averaging."""
    if factor == 1:
        return gray
    height, width = gray.shape[0] // factor, gray.shape[1] // factor
    whole = gray[: height * factor, : width * factor]
    if factor % 2:  # OpenCV averages quickly only by twos
        return np.ascontiguousarray(cv2.blur(whole, (factor, factor))[factor // 2 :: factor, factor // 2 :: factor])
    return shrunk(np.asarray(cv2.resize(whole, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)), factor // 2)


class CharucoCorners:
    """Finds a ChArUco board's chess corners from the markers that were already detected."""

    def __init__(self, anchor: CharucoBoard) -> None:
        board = cv2.aruco.CharucoBoard((anchor.columns, anchor.rows), anchor.square, anchor.marker, anchor.dictionary)
        board.setLegacyPattern(anchor.legacy)
        self._size = (anchor.columns * anchor.square, anchor.rows * anchor.square)
        self.points = self._in_anchor_frame(board.getChessboardCorners())
        self.marker_corners = dict(enumerate(map(self._in_anchor_frame, board.getObjPoints())))
        self._detector = cv2.aruco.CharucoDetector(board)

    def _in_anchor_frame(self, points: object) -> Floats:
        rows = np.asarray(points, dtype=np.float64).reshape(-1, 3)
        return np.array([from_opencv_board(x, y, *self._size) for x, y, _ in rows])

    def find(self, gray: Image, markers: list[tuple[int, Floats]]) -> tuple[Ints, Floats] | None:
        """Returns the corners' rows in `points` and their pixels, or None if there are too few."""
        quads = [pixels.astype(np.float32).reshape(1, 4, 2) for _, pixels in markers]
        ids = np.array([[marker] for marker, _ in markers], dtype=np.int32)
        pixels, found, _, _ = self._detector.detectBoard(gray, markerCorners=quads, markerIds=ids)
        if found is None or len(found) < MIN_CHARUCO_CORNERS:
            return None
        return np.ravel(found).astype(np.int64), np.asarray(pixels, dtype=np.float64).reshape(-1, 2)
