"""The printed boards. An anchor is the board that defines the origin, the axes and the scale."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats
from nreal_observer.calibration.geometry.pose import Vector
from nreal_observer.calibration.room_map.keyframes import RoomKeyframe

DEFAULT_DICTIONARY = "DICT_4X4_50"
DEFAULT_MARKER_SIZE = 0.16
DEFAULT_MARKER_CENTRES: dict[int, Vector] = {
    0: (-0.3, 0.0, -0.2),
    1: (0.3, 0.0, -0.2),
    2: (0.3, 0.0, 0.2),
    3: (-0.3, 0.0, 0.2),
}
PICTURE_SIZE = (0.256, 0.176)  # of the picture that the glasses track; it fits on both A4 and Letter
BORDER_MARKER_SIZE = 0.036
BORDER_MARKER_CENTRES: dict[int, Vector] = {  # in that picture's corners, on the same sheet
    4: (-0.11, 0.0, -0.07),
    5: (0.11, 0.0, -0.07),
    6: (0.11, 0.0, 0.07),
    7: (-0.11, 0.0, 0.07),
}
# Markers 17 and 37 are left out. They are so plain that blurred patterns are mistaken for them.
SPARE_MARKERS = tuple(marker for marker in range(10, 42) if marker not in (17, 37))
WEARER_MARKER = 49  # is worn on the glasses, so it is never mapped
WEARER_MARKER_SIZE = 0.05
# The head's origin when the glasses lie on the picture's mark. They then face -Z, so their yaw is 0.
GLASSES_ON_MARK: Vector = (0.0, 0.02, 0.0)
# The guides place each sheet by its edges, and a printer does not scale the paper. This much of a marker's distance
# from the origin is paper: along X, half of both sides of a sheet, and along Z, half of its long side.
# These are the means for A4 and Letter, which differ by less than a millimetre in the result.
PAPER_METRES = np.array([0.2506, 0.0, 0.1441])
FITTED_TO_PAGE = (0.85, 1.1)  # outside these scales the paper has another size too, or the print is on a screen
SAME_SCALE = 0.003
SAME_PROPORTIONS = 0.02


@dataclass(frozen=True)
class MarkerBoard:
    """ArUco markers at known places in the anchor frame, in metres."""

    dictionary: cv2.aruco.Dictionary
    corners: dict[int, Floats]  # by id: top left, top right, bottom right, bottom left
    loose: frozenset[int] = frozenset()  # the ids of markers that are laid by hand, whose places tracking refines
    room: tuple[RoomKeyframe, ...] | None = None  # only a saved map has the room round its markers
    is_on_wall: bool | None = None  # whether the plane Y = 0 hangs on a wall; None if that is not known


@dataclass(frozen=True)
class CharucoBoard:
    """A chessboard with an ArUco marker in each white square. Lengths are in metres."""

    dictionary: cv2.aruco.Dictionary
    columns: int  # squares
    rows: int
    square: float
    marker: float
    legacy: bool = False  # as OpenCV before 4.6 drew it, which differs for an even number of rows


@dataclass(frozen=True)
class Chessboard:
    """A plain chessboard. It can calibrate a lens, but cannot be an anchor."""

    columns: int  # inner corners
    rows: int
    square: float


Anchor = MarkerBoard | CharucoBoard
Board = Anchor | Chessboard


def possible_prints(anchor: Anchor) -> list[Anchor]:
    """Returns every layout in which a board with this description may have been printed."""
    if isinstance(anchor, CharucoBoard) and anchor.rows % 2 == 0:
        return [anchor, replace(anchor, legacy=not anchor.legacy)]
    scale = scale_of(anchor) or 1.0
    is_fitted_to_page = FITTED_TO_PAGE[0] <= scale <= FITTED_TO_PAGE[1] and abs(scale - 1) >= SAME_SCALE
    if is_fitted_to_page and isinstance(anchor, MarkerBoard) and _lies_as(anchor, printed_anchor(scale)):
        return [anchor, replace(anchor, corners=laid_by_guides(scale).corners)]
    return [anchor]


def flat_marker(centre: Vector, size: float) -> Floats:
    """Returns the corners of a marker that lies face up with its top edge toward -Z."""
    x, y, z = centre
    return np.array(
        [(x + right * size / 2, y, z + near * size / 2) for right, near in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    )


def default_anchor() -> MarkerBoard:
    """Returns the anchor that `board` prints: four sheets laid by hand round the picture that the glasses track."""
    laid = {marker: flat_marker(centre, DEFAULT_MARKER_SIZE) for marker, centre in DEFAULT_MARKER_CENTRES.items()}
    border = {marker: flat_marker(centre, BORDER_MARKER_SIZE) for marker, centre in BORDER_MARKER_CENTRES.items()}
    dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, DEFAULT_DICTIONARY))
    return MarkerBoard(dictionary, laid | border, frozenset(laid))


def printed_anchor(scale: float) -> MarkerBoard:
    """Returns the default anchor as a poster or a screen shows it, at this share of its intended size."""
    anchor = default_anchor()
    return replace(anchor, corners={marker: scale * quad for marker, quad in anchor.corners.items()})


def laid_by_guides(scale: float) -> MarkerBoard:
    """Returns the default anchor as its sheets lie, if a printer has scaled what is on them."""
    anchor = printed_anchor(scale)
    shifts = {marker: (1 - scale) * np.sign(centre) * PAPER_METRES for marker, centre in DEFAULT_MARKER_CENTRES.items()}
    return replace(anchor, corners={marker: quad + shifts.get(marker, 0) for marker, quad in anchor.corners.items()})


def scale_of(anchor: Anchor) -> float | None:
    """Returns the scale of the anchor that `board` prints, or of a map of it. Returns None for any other board."""
    intended = default_anchor()
    if isinstance(anchor, CharucoBoard) or not _has_dictionary_of(anchor, intended):
        return None
    scales = {
        m: _side(quad) / _side(intended.corners[m]) for m, quad in anchor.corners.items() if m in intended.corners
    }
    if not (scales.keys() & DEFAULT_MARKER_CENTRES and scales.keys() & BORDER_MARKER_CENTRES):
        return None
    scale = float(np.median(list(scales.values())))
    agreeing = sum(abs(each / scale - 1) < SAME_PROPORTIONS for each in scales.values())
    return scale if agreeing > len(DEFAULT_MARKER_CENTRES) else None


def lens_sheet() -> CharucoBoard:
    """Returns the printed board for calibrating a lens. Its dictionary is not the anchor's, so both may be in view."""
    return CharucoBoard(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_100), 7, 9, 0.025, 0.018)


def marker_cells(dictionary: cv2.aruco.Dictionary, marker: int) -> Flags:
    """Returns a marker's cells, with its border: True where there is ink."""
    return np.asarray(dictionary.generateImageMarker(marker, dictionary.markerSize + 2) == 0)


def _has_dictionary_of(anchor: MarkerBoard, other: MarkerBoard) -> bool:
    return np.array_equal(anchor.dictionary.bytesList, other.dictionary.bytesList)


def _side(quad: Floats) -> float:
    return float(np.linalg.norm(quad - np.roll(quad, 1, axis=0), axis=1).mean())


def _lies_as(anchor: MarkerBoard, other: MarkerBoard) -> bool:
    if anchor.corners.keys() != other.corners.keys() or anchor.loose != other.loose:
        return False
    return all(np.allclose(quad, other.corners[marker], atol=1e-4) for marker, quad in anchor.corners.items())
