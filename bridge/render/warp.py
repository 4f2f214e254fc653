"""Bends a pinhole rendering as the real lens bends the world.

OpenGL draws straight edges, so distorting vertices would be wrong along any long one. Instead each pixel of the
picture looks up its own ray in an ideal image, which has the lens's focal length and centre but no distortion.
"""

import cv2
import numpy as np

from nreal_observer.bridge.render.layer import Layer, Rectangle
from nreal_observer.calibration.lens import Lens

GRID_STEP = 4  # the lens is inverted at every fourth pixel, and interpolated between
MAX_IDEAL_SIDE = 4096  # a fisheye's rim would need an endless ideal image
NOWHERE = -30_000.0


class Warp:
    def __init__(self, lens: Lens) -> None:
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
        self._coarse = ideal.astype(np.float32)
        fine = cv2.resize(self._coarse, None, fx=GRID_STEP, fy=GRID_STEP, interpolation=cv2.INTER_LINEAR)
        fine = np.nan_to_num(fine[GRID_STEP:, GRID_STEP:][self._picture.slices], nan=NOWHERE)
        self._ideal_x, self._ideal_y = fine.transpose(2, 0, 1).astype(np.float32, order="C")

        reach = max(MAX_IDEAL_SIDE, lens.width, lens.height) / 2
        centre = np.array([lens.cx, lens.cy])
        low = np.fmax(np.nanmin(ideal, axis=(0, 1)), centre - reach).astype(int)
        high = np.fmin(np.nanmax(ideal, axis=(0, 1)), centre + reach).astype(int)
        self.field = Rectangle(int(low[0]), int(low[1]), int(high[0]), int(high[1]))

    def apply(self, ideal: Layer) -> Layer | None:
        if not self._is_needed:
            return ideal
        area = self._area_showing(ideal.area)
        if area is None:
            return None
        x, y = self._ideal_x[area.slices] - ideal.area.left, self._ideal_y[area.slices] - ideal.area.top
        bent = cv2.remap(ideal.rgba, x, y, cv2.INTER_LINEAR)
        return Layer(area, np.asarray(bent, dtype=np.uint8))

    def _area_showing(self, ideal: Rectangle) -> Rectangle | None:
        margin = 4 * GRID_STEP  # or a small rectangle could fall between the grid's points
        x, y = self._coarse[..., 0], self._coarse[..., 1]
        inside = (x > ideal.left - margin) & (x < ideal.right + margin)
        inside &= (y > ideal.top - margin) & (y < ideal.bottom + margin)
        left, top, width, height = (GRID_STEP * side for side in cv2.boundingRect(inside.view(np.uint8)))
        return Rectangle(left - 2 * GRID_STEP, top - 2 * GRID_STEP, left + width, top + height).within(self._picture)
