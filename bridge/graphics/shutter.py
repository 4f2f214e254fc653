"""Says when a camera exposes each pixel, and how far things have moved by then: motion blur and the rolling shutter."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.graphics.draw_list import DrawList
from nreal_observer.bridge.graphics.view import NEAR, PinholeView
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.look.camera_look import FrameLook
from nreal_observer.calibration.base.arrays import Floats, Image

MIN_STREAK_PX, SAMPLE_SPACING_PX = 1.5, 1.8
MIN_SAMPLES, MAX_SAMPLES = 4, 12
MAX_REACH = 0.1  # of the picture's longer side
MAX_OFFSET = 0.6  # pictures from the middle; what lies farther out is never exposed
GRID_STEP = 16

Grid = NDArray[np.floating[Any]]  # 32-bit, as OpenCV needs


class Shutter:
    """The exposure of one frame. Times count from the middle of the exposure of the picture's middle."""

    def __init__(self, look: FrameLook, view: PinholeView) -> None:
        self._view, lens = view, view.lens
        self._exposure_s = look.camera.exposure_s
        self._velocity_from_anchor = look.velocity_from_anchor
        self._velocity_from_camera = view.matrix @ look.velocity_from_anchor @ np.linalg.inv(view.matrix)
        self._size, self._focal = np.array([lens.width, lens.height]), np.array([lens.fx, lens.fy])
        self._readout_s = np.array(look.camera.readout_s)
        self._max_reach_px = MAX_REACH * max(lens.width, lens.height)

    @staticmethod
    def of(look: FrameLook | None, view: PinholeView) -> "Shutter | None":
        """Returns None if motion does not change the picture."""
        return Shutter(look, view) if look and look.camera.shows_motion else None

    def uniforms(self, moment_s: float) -> dict[str, Floats]:
        """Returns the uniforms with which the vertex shader moves each vertex to where this moment finds it."""
        matrix, shutter = self._view.matrix, np.zeros((4, 4))
        shutter[:, 0] = (self._readout_s * self._focal / self._size) @ matrix[:2]
        shutter[:, 1], shutter[0, 2] = matrix[2], moment_s
        return {"shutter": shutter, "velocity_from_anchor": self._velocity_from_anchor}

    def moments(self, streak_px: float, most: int = MAX_SAMPLES) -> list[float]:
        """Returns evenly spread times within the exposure, enough of them to draw a smooth streak of this length."""
        count = (
            min(max(math.ceil(streak_px / SAMPLE_SPACING_PX), MIN_SAMPLES), most) if streak_px >= MIN_STREAK_PX else 1
        )
        return [self._exposure_s * ((index + 0.5) / count - 0.5) for index in range(count)]

    def mesh_motion(self, draw_list: DrawList) -> tuple[Floats, Floats]:
        """Returns for each mesh the length of its streak, and how far it may show from its place, in pixels."""
        view, corners = self._view, np.pad(draw_list.corners, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        velocities = (corners @ self._velocity_from_anchor[:3].T + draw_list.corner_velocities) @ view.matrix[:3, :3].T
        points = view.to_camera(draw_list.corners)
        depths = np.maximum(points[..., 2], np.maximum(np.linalg.norm(points, axis=2) / 2, NEAR))
        offsets = (points[..., :2] / depths[..., None] * self._focal / self._size).clip(-MAX_OFFSET, MAX_OFFSET)
        flows = (velocities[..., :2] * self._focal - offsets * self._size * velocities[..., 2:]) / depths[..., None]
        speeds = np.linalg.norm(flows, axis=2) + draw_list.deformation_speeds[:, None] * self._focal[0] / depths
        reaches = speeds * (np.abs(offsets @ self._readout_s) + self._exposure_s / 2)
        return speeds.max(axis=1) * self._exposure_s, np.minimum(reaches.max(axis=1), self._max_reach_px)

    def flow(self, x: Grid, y: Grid, inverse_depth: Grid | float) -> tuple[Grid, Grid, Grid]:
        """Returns the pixels a second at which still points of the ideal image move, and when their exposure is."""
        lens, (width, height) = self._view.lens, self._size.tolist()
        across, down = (x - lens.cx) / lens.fx, (y - lens.cy) / lens.fy
        vx, vy, vz = (
            a * across + b * down + c + d * inverse_depth for a, b, c, d in self._velocity_from_camera[:3].tolist()
        )
        readout_x, readout_y = self._readout_s.tolist()
        lateness = readout_x * ((x - lens.cx) / width).clip(-1, 1) + readout_y * ((y - lens.cy) / height).clip(-1, 1)
        return lens.fx * (vx - across * vz), lens.fy * (vy - down * vz), lateness

    def reach_px(self, x: Grid, y: Grid, inverse_depth: Grid | float) -> int:
        """Returns how far from its place any of these still points may show."""
        vx, vy, lateness = self.flow(x, y, inverse_depth)
        reaches = np.hypot(vx, vy) * (np.abs(lateness) + self._exposure_s / 2)
        return round(min(float(reaches.max(initial=0)), self._max_reach_px))

    def origins(
        self, x: Grid, y: Grid, inverse_depth: Grid | float, most: int = MAX_SAMPLES
    ) -> Iterator[tuple[Grid, Grid]]:
        """Yields, for several moments, where the still points that these pixels then see are at time 0."""
        vx, vy, lateness = self.flow(x, y, inverse_depth)
        for moment_s in self.moments(float(np.hypot(vx, vy).max()) * self._exposure_s, most):
            yield x - vx * (lateness + moment_s), y - vy * (lateness + moment_s)

    def expose(self, pixels: Image, area: Rectangle, inverse_depth: float, most: int) -> Image:
        """Returns what the camera records of a still, flat picture that covers an area of the ideal image."""
        (height, width), step = pixels.shape[:2], area.size[0] / pixels.shape[1]
        columns, rows = (
            (np.arange(-1, side // GRID_STEP + 2, dtype=np.float32) + 0.5) * GRID_STEP for side in (width, height)
        )
        x, y = np.meshgrid(area.left - 0.5 + columns * step, area.top - 0.5 + rows * step)

        def sample(x: Grid, y: Grid) -> Image:
            coarse = cv2.merge([(x - area.left + 0.5) / step - 0.5, (y - area.top + 0.5) / step - 0.5])
            fine = cv2.resize(coarse, None, fx=GRID_STEP, fy=GRID_STEP)[GRID_STEP:, GRID_STEP:][:height, :width]
            return np.asarray(
                cv2.remap(pixels, fine[..., 0], fine[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE),
                np.uint8,
            )

        return mean_of(sample(*origin) for origin in self.origins(x, y, inverse_depth, most))


def mean_of(samples: Iterable[Image]) -> Image:
    """Averages one or more pictures."""
    remaining = iter(samples)
    total, count = next(remaining), 1
    for sample in remaining:
        total, count = np.asarray(cv2.add(total, sample, dtype=cv2.CV_16U)), count + 1
    return total if count == 1 else np.asarray(cv2.convertScaleAbs(total, alpha=1 / count), np.uint8)
