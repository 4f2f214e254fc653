"""Applies the real lens's distortion to a pinhole rendering.

OpenGL draws straight edges, so distorting only the vertices would be wrong along any long edge. Instead, each pixel of
the picture looks up its own ray in the "ideal image", which has the lens's focal length and centre but no distortion.
"""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.geometry.lens import Lens

GRID_STEP = 4  # the lens is inverted at every fourth pixel, and interpolated between
SEARCH_STEP = 16  # pixels between the samples of the coarse maps
MAX_IDEAL_SIDE = 4096  # a fisheye's rim would need an infinite ideal image
OUTSIDE = -30_000.0  # a map coordinate that lies outside every image


class Warp:
    """Maps pixels between one lens's ideal image and its distorted picture."""

    def __init__(self, lens: Lens) -> None:
        self._lens = lens
        self._picture = Rectangle(0, 0, lens.width, lens.height)
        self._is_distorted = lens.is_distorted
        self.field = self._picture  # the part of the ideal image that the picture sees
        if not self._is_distorted:
            return
        # OpenCV's resize takes a coarse image's pixels to stand at these positions. There is one extra on every side.
        columns, rows = (
            (np.arange(-1, side // GRID_STEP + 2) + 0.5) * GRID_STEP - 0.5 for side in (lens.width, lens.height)
        )
        pixels = np.stack(np.meshgrid(columns, rows), axis=-1)
        ideal = lens.unproject(pixels) * (lens.fx, lens.fy) + (lens.cx, lens.cy)
        fine = cv2.resize(ideal.astype(np.float32), None, fx=GRID_STEP, fy=GRID_STEP, interpolation=cv2.INTER_LINEAR)
        fine = np.nan_to_num(fine[GRID_STEP:, GRID_STEP:][self._picture.slices], nan=OUTSIDE)
        self._ideal_x, self._ideal_y = fine.transpose(2, 0, 1).astype(np.float32, order="C")
        self._coarse_x, self._coarse_y = fine[::SEARCH_STEP, ::SEARCH_STEP].transpose(2, 0, 1).copy()

        max_radius = max(MAX_IDEAL_SIDE, lens.width, lens.height) / 2
        centre = np.array([lens.cx, lens.cy])
        low = np.fmax(np.nanmin(ideal, axis=(0, 1)), centre - max_radius).astype(int)
        high = np.fmin(np.nanmax(ideal, axis=(0, 1)), centre + max_radius).astype(int)
        self.field = Rectangle(int(low[0]), int(low[1]), int(high[0]), int(high[1]))

    def distort(self, ideal: Rectangle, pixels: Image) -> tuple[Rectangle, Image] | None:
        """Returns part of the ideal image as the camera shows it, with its area. Returns None if it is out of view."""
        if not self._is_distorted:
            return ideal, pixels
        area = self.distorted_area(ideal)
        if area is None:
            return None
        x, y = self._ideal_x[area.slices] - ideal.left, self._ideal_y[area.slices] - ideal.top
        return area, np.asarray(cv2.remap(pixels, x, y, cv2.INTER_LINEAR), dtype=np.uint8)

    def undistort(self, area: Rectangle, pixels: Image, ideal: Rectangle, size: tuple[int, int]) -> Image:
        """Resamples the camera's `pixels`, which cover `area`, into the rectangle `ideal` at the given size."""
        lens, (step_x, step_y) = self._lens, np.divide(ideal.size, size)
        if not self._is_distorted:
            left, top = ideal.left - area.left + (step_x - 1) / 2, ideal.top - area.top + (step_y - 1) / 2
            matrix = np.array([[step_x, 0, left], [0, step_y, top]])
            return np.asarray(cv2.warpAffine(pixels, matrix, size, flags=cv2.WARP_INVERSE_MAP), dtype=np.uint8)
        step = SEARCH_STEP
        columns, rows = ((np.arange(-1, side // step + 2) + 0.5) * step for side in size)
        grid = np.stack(np.meshgrid(ideal.left - 0.5 + columns * step_x, ideal.top - 0.5 + rows * step_y), axis=-1)
        distorted = lens.project((grid - (lens.cx, lens.cy)) / (lens.fx, lens.fy)) - (area.left, area.top)
        fine = cv2.resize(distorted.clip(OUTSIDE, -OUTSIDE).astype(np.float32), None, fx=step, fy=step)
        x, y = cv2.split(fine[step : step + size[1], step : step + size[0]])
        return np.asarray(cv2.remap(pixels, x, y, cv2.INTER_LINEAR), dtype=np.uint8)

    def ideal_points(self, area: Rectangle, step: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Returns the x and y in the ideal image of a grid of the picture's pixels.

        The grid has the middle pixel of each square of `step` pixels in `area`, and one more on every side.
        """
        columns, rows = (
            start + step // 2 + step * np.arange(-1, -(-side // step) + 1)
            for start, side in zip(area[:2], area.size, strict=True)
        )
        x, y = np.meshgrid(columns.astype(np.float32), rows.astype(np.float32))
        if not self._is_distorted:
            return x, y
        # Past the picture's edge, the distortion at the edge is used.
        inside_x, inside_y = columns.clip(0, self._lens.width - 1), rows.clip(0, self._lens.height - 1)
        at = np.ix_(inside_y, inside_x)
        x, y = self._ideal_x[at] + (x - inside_x), self._ideal_y[at] + (y - inside_y[:, None])
        return x.astype(np.float32), y.astype(np.float32)

    def distorted_area(self, ideal: Rectangle) -> Rectangle | None:
        """Returns the part of the picture that shows a rectangle of the ideal image, or None if no part does."""
        if not self._is_distorted:
            return ideal
        x, y, step = self._coarse_x, self._coarse_y, SEARCH_STEP
        # A small rectangle can fall between the coarse samples, which lie far apart at a fisheye's rim.
        for margin in (step, 4 * step, 16 * step):
            inside = (x > ideal.left - margin) & (x < ideal.right + margin)
            inside &= (y > ideal.top - margin) & (y < ideal.bottom + margin)
            left, top, width, height = (step * side for side in cv2.boundingRect(inside.view(np.uint8)))
            if min(width, height) > step:
                break
        return Rectangle(left - step, top - step, left + width, top + height).within(self._picture)


@lru_cache(maxsize=4)
def _distorted_warp(lens: Lens) -> Warp:
    return Warp(lens)


def warp_of(lens: Lens) -> Warp:
    """Returns a lens's warp. That of a distorted lens is slow to make, so the latest ones are shared."""
    return _distorted_warp(lens) if lens.is_distorted else Warp(lens)
