"""Reads the cells of markers at their centres, where blur and overexposure change them least."""

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats, Image
from nreal_observer.calibration.markers.edge_bias import on_marker, widened
from nreal_observer.calibration.markers.edges import side_geometry

WIDENINGS = np.array([0.1, 0.25, 0.45])  # in cells
MIN_CELL_PX = 3.0
MIN_CONTRAST = 30  # grey levels between the black and the white cells
MIN_GAP = 0.2  # between the darkest white cell and the brightest black one, as a share of that contrast


def cell_levels(gray: Image, quads: Floats, cells: int, margin: int = 0) -> Floats:
    """Returns the level of each cell, by marker, row and column. `margin` adds as many cells all round."""
    centres = (2 * np.arange(-margin, cells + margin) + 1) / cells - 1
    grid = np.stack(np.meshgrid(centres, centres), axis=-1)
    places = on_marker(quads, np.broadcast_to(grid, (len(quads), *grid.shape))).reshape(len(quads), -1, 2)
    levels = cv2.remap(gray, places.astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(levels, np.float64).reshape(len(quads), *grid.shape[:2])


class ShrunkMarkerReader:
    """Reads markers whose white cells have grown, and whose outline has shrunk, too much for OpenCV's reader."""

    def __init__(self, inks: dict[int, Flags]) -> None:
        self._cells = len(next(iter(inks.values())))
        self._codes = {
            np.rot90(ink, turns).tobytes(): (marker, turns) for marker, ink in inks.items() for turns in range(4)
        }

    def read(self, gray: Image, outlines: Floats) -> dict[int, Floats]:
        """Returns the corners of each outline that is clearly one of the markers, with no wrong cell."""
        cell_px = side_geometry(outlines, self._cells)[1].min(axis=1)
        outlines, cell_px = outlines[cell_px > MIN_CELL_PX], cell_px[cell_px > MIN_CELL_PX]
        if not len(outlines):
            return {}
        growth = (cell_px[:, None] * WIDENINGS).reshape(-1, 1).repeat(4, axis=1)
        quads = widened(outlines.repeat(len(WIDENINGS), axis=0), growth)
        levels = cell_levels(gray, quads, self._cells).reshape(len(quads), -1)
        ordered = np.sort(levels, axis=1)
        steps = np.diff(ordered, axis=1)
        contrast, limits = ordered[:, -1] - ordered[:, 0], ordered[np.arange(len(quads)), steps.argmax(axis=1)]
        gaps = steps.max(axis=1) * (contrast > MIN_CONTRAST)
        found = {}
        for index in sorted(np.flatnonzero(gaps > MIN_GAP * contrast).tolist(), key=gaps.__getitem__):
            if code := self._codes.get((levels[index] <= limits[index]).tobytes()):
                outline = outlines[index // len(WIDENINGS)]
                found[code[0]] = np.roll(outline, code[1], axis=0)
        return found
