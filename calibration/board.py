"""The printed pattern that defines the anchor frame."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.pose import Vector

DEFAULT_DICTIONARY = "DICT_4X4_50"
DEFAULT_MARKER_SIZE = 0.16
DEFAULT_MARKER_CENTRES: dict[int, Vector] = {
    0: (-0.3, 0.0, -0.2),
    1: (0.3, 0.0, -0.2),
    2: (0.3, 0.0, 0.2),
    3: (-0.3, 0.0, 0.2),
}
PICTURE_SIZE = (0.256, 0.176)  # of the picture that the glasses track: what A4 and Letter both have room for
BORDER_MARKER_SIZE = 0.036
BORDER_MARKER_CENTRES: dict[int, Vector] = {  # in the picture's corners, and on its sheet
    4: (-0.11, 0.0, -0.07),
    5: (0.11, 0.0, -0.07),
    6: (0.11, 0.0, 0.07),
    7: (-0.11, 0.0, 0.07),
}
# Not 17 or 37, which are so plain that blurred patterns pass for them.
SPARE_MARKERS = tuple(marker for marker in range(10, 42) if marker not in (17, 37))
WEARER_MARKER = 49  # goes on the glasses, so it is never part of the room
WEARER_MARKER_SIZE = 0.05
# Between the wearer's eyes, for glasses that lie on the picture's mark. They face -Z, so their yaw is 0.
GLASSES_ON_MARK: Vector = (0.0, 0.02, 0.0)


@dataclass(frozen=True)
class MarkerBoard:
    dictionary: cv2.aruco.Dictionary
    corners: dict[int, Floats]  # by id: top left, top right, bottom right, bottom left
    loose: frozenset[int] = frozenset()  # laid by hand, so tracking refines their places


@dataclass(frozen=True)
class CharucoBoard:
    dictionary: cv2.aruco.Dictionary
    columns: int  # squares
    rows: int
    square: float
    marker: float
    legacy: bool = False  # as OpenCV before 4.6 drew it, which differs for an even number of rows


@dataclass(frozen=True)
class Chessboard:
    columns: int  # inner corners
    rows: int
    square: float


Anchor = MarkerBoard | CharucoBoard
Board = Anchor | Chessboard


def possible_prints(anchor: Anchor) -> list[Anchor]:
    """Every layout that the board's description may stand for."""
    if isinstance(anchor, CharucoBoard) and anchor.rows % 2 == 0:
        return [anchor, replace(anchor, legacy=not anchor.legacy)]
    return [anchor]


def flat_marker(centre: Vector, size: float) -> Floats:
    """The corners of a marker that lies face up with its top edge toward -Z."""
    x, y, z = centre
    return np.array(
        [(x + right * size / 2, y, z + near * size / 2) for right, near in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    )


def default_anchor() -> MarkerBoard:
    laid = {marker: flat_marker(centre, DEFAULT_MARKER_SIZE) for marker, centre in DEFAULT_MARKER_CENTRES.items()}
    border = {marker: flat_marker(centre, BORDER_MARKER_SIZE) for marker, centre in BORDER_MARKER_CENTRES.items()}
    dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, DEFAULT_DICTIONARY))
    return MarkerBoard(dictionary, laid | border, frozenset(laid))


def lens_sheet() -> CharucoBoard:
    """The printed sheet for calibrating a lens. Its dictionary is not the anchor's, so both may be in view."""
    return CharucoBoard(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_100), 7, 9, 0.025, 0.018)


def marker_cells(dictionary: cv2.aruco.Dictionary, marker: int) -> np.ndarray:
    """One marker with its border, a cell to an element: True where there is ink."""
    return np.asarray(dictionary.generateImageMarker(marker, dictionary.markerSize + 2) == 0)
