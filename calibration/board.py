"""The printed pattern that defines the anchor frame."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.pose import Vector

DEFAULT_DICTIONARY = "DICT_4X4_50"
DEFAULT_MARKER_SIZE = 0.16
WEARER_MARKER = 49  # goes on the glasses, so it is never part of the room
DEFAULT_MARKER_CENTRES: dict[int, Vector] = {
    0: (-0.3, 0.0, -0.2),
    1: (0.3, 0.0, -0.2),
    2: (0.3, 0.0, 0.2),
    3: (-0.3, 0.0, 0.2),
}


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
    corners = {marker: flat_marker(centre, DEFAULT_MARKER_SIZE) for marker, centre in DEFAULT_MARKER_CENTRES.items()}
    return MarkerBoard(
        cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, DEFAULT_DICTIONARY)), corners, frozenset(corners)
    )


def marker_cells(dictionary: cv2.aruco.Dictionary, marker: int) -> np.ndarray:
    """One marker with its border, a cell to an element: True where there is ink."""
    return np.asarray(dictionary.generateImageMarker(marker, dictionary.markerSize + 2) == 0)
