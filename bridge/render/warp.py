"""Bends a pinhole rendering as the real lens bends the world.

OpenGL draws straight edges, so distorting vertices would be wrong along any long one. Instead each pixel of the
picture looks up its own ray in an ideal image, which has the lens's focal length and centre but no distortion.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.render.layer import Rectangle
from nreal_observer.calibration.lens import Lens

GRID_STEP = 4  # the lens is inverted at every fourth pixel, and interpolated between
SEARCH_STEP = 16  # pixels between those that are tried, to find where a rectangle shows
MAX_IDEAL_SIDE = 4096  # a fisheye's rim would need an endless ideal image
NOWHERE = -30_000.0


class Warp:
    def __init__(self, lens: Lens) -> None:
        self._lens = lens
        self._picture = Rectangle(0, 0, lens.width, lens.height)
        self._is_needed = lens.is_distorted
        self.field = self._picture  # the part of the ideal image that the picture sees
        if not self._is_needed:
            return
        # These are the places that cv2.resize takes a coarse image's pixels to stand for. One more lies all round.
        columns, rows = (
            (np.arange(-1, side // GRID_STEP + 2) + 0.5) * GRID_STEP - 0.5 for side in (lens.width, lens.height)
        )
        pixels = np.stack(np.meshgrid(columns, rows), axis=-1)
        ideal = lens.unproject(pixels) * (lens.fx, lens.fy) + (lens.cx, lens.cy)
        fine = cv2.resize(ideal.astype(np.float32), None, fx=GRID_STEP, fy=GRID_STEP, interpolation=cv2.INTER_LINEAR)
        fine = np.nan_to_num(fine[GRID_STEP:, GRID_STEP:][self._picture.slices], nan=NOWHERE)
        self._ideal_x, self._ideal_y = fine.transpose(2, 0, 1).astype(np.float32, order="C")
        self._tried_x, self._tried_y = fine[::SEARCH_STEP, ::SEARCH_STEP].transpose(2, 0, 1).copy()

        reach = max(MAX_IDEAL_SIDE, lens.width, lens.height) / 2
        centre = np.array([lens.cx, lens.cy])
        low = np.fmax(np.nanmin(ideal, axis=(0, 1)), centre - reach).astype(int)
        high = np.fmin(np.nanmax(ideal, axis=(0, 1)), centre + reach).astype(int)
        self.field = Rectangle(int(low[0]), int(low[1]), int(high[0]), int(high[1]))

    def bend(self, ideal: Rectangle, pixels: NDArray[np.uint8]) -> tuple[Rectangle, NDArray[np.uint8]] | None:
        """Part of the ideal image as the camera has it."""
        if not self._is_needed:
            return ideal, pixels
        area = self.area_showing(ideal)
        if area is None:
            return None
        x, y = self._ideal_x[area.slices] - ideal.left, self._ideal_y[area.slices] - ideal.top
        return area, np.asarray(cv2.remap(pixels, x, y, cv2.INTER_LINEAR), dtype=np.uint8)

    def straighten(
        self, area: Rectangle, pixels: NDArray[np.uint8], ideal: Rectangle, size: tuple[int, int]
    ) -> NDArray[np.uint8]:
        """The reverse: what of the camera's pixels falls in a rectangle of the ideal image, at the given size."""
        lens, (across, down) = self._lens, np.divide(ideal.size, size)
        if not self._is_needed:
            left, top = ideal.left - area.left + (across - 1) / 2, ideal.top - area.top + (down - 1) / 2
            matrix = np.array([[across, 0, left], [0, down, top]])
            return np.asarray(cv2.warpAffine(pixels, matrix, size, flags=cv2.WARP_INVERSE_MAP), dtype=np.uint8)
        step = SEARCH_STEP
        columns, rows = ((np.arange(-1, side // step + 2) + 0.5) * step for side in size)
        grid = np.stack(np.meshgrid(ideal.left - 0.5 + columns * across, ideal.top - 0.5 + rows * down), axis=-1)
        seen = lens.project((grid - (lens.cx, lens.cy)) / (lens.fx, lens.fy)) - (area.left, area.top)
        fine = cv2.resize(seen.clip(NOWHERE, -NOWHERE).astype(np.float32), None, fx=step, fy=step)
        x, y = cv2.split(fine[step : step + size[1], step : step + size[0]])
        return np.asarray(cv2.remap(pixels, x, y, cv2.INTER_LINEAR), dtype=np.uint8)

    def area_showing(self, ideal: Rectangle) -> Rectangle | None:
        if not self._is_needed:
            return ideal
        x, y, step = self._tried_x, self._tried_y, SEARCH_STEP
        # A small rectangle can fall between the pixels that are tried, which lie far apart at a fisheye's rim.
        for margin in (step, 4 * step, 16 * step):
            inside = (x > ideal.left - margin) & (x < ideal.right + margin)
            inside &= (y > ideal.top - margin) & (y < ideal.bottom + margin)
            left, top, width, height = (step * side for side in cv2.boundingRect(inside.view(np.uint8)))
            if min(width, height) > step:
                break
        return Rectangle(left - step, top - step, left + width, top + height).within(self._picture)
