"""Maps between a camera's picture and a canvas that lies on a plane in the room."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.geometry.lens import Lens

GRID_POINTS = 17  # the lens is evaluated on a grid of this many points a side, and interpolated
NEAR = 1e-3
OUTSIDE = -1e4


@dataclass(frozen=True)
class PlaneView:
    """One camera's view of a canvas."""

    lens: Lens
    camera_from_canvas: Floats  # takes (x, y, 1) to a point in OpenCV's camera frame, up to a positive scale

    @staticmethod
    def fitted(lens: Lens, on_canvas: Floats, in_camera: Floats) -> "PlaneView":
        """Fits a homography to four or more points. Only their directions count, so any may be behind the camera."""
        centre, spread = on_canvas.mean(axis=0), on_canvas.std()
        normalise = np.array([[1, 0, -centre[0]], [0, 1, -centre[1]], [0, 0, spread]]) / spread
        points = np.column_stack([on_canvas, np.ones(len(on_canvas))]) @ normalise.T
        directions = in_camera / np.linalg.norm(in_camera, axis=1, keepdims=True)
        crosses = np.cross(directions[:, None], np.eye(3))
        equations = np.einsum("nij,nk->nijk", crosses, points).reshape(-1, 9)
        homography = np.linalg.svd(equations, full_matrices=False)[2][-1].reshape(3, 3)
        return PlaneView(lens, homography @ normalise * np.sign(np.sum(points @ homography.T * directions)))

    @property
    def is_edge_on(self) -> bool:
        across, down, origin = self.camera_from_canvas.T
        normal = np.cross(across, down)
        return not abs(normal @ origin) > 1e-4 * np.linalg.norm(normal) * np.linalg.norm(origin)

    def pixels_of(self, on_canvas: Floats) -> Floats:
        """Returns the pixels of points on the canvas, with NaN for those that the camera cannot see."""
        points = on_canvas @ self.camera_from_canvas[:, :2].T + self.camera_from_canvas[:, 2]
        rays = points[:, :2] / np.where(points[:, 2:] > 0, points[:, 2:], np.nan)
        # A lens's distortion may fold a point from far outside back into the picture.
        corner = math.hypot(self.lens.width, self.lens.height) / 2 / self.lens.fx
        is_seen = np.hypot(*rays.T) < (20 if self.lens.model == "fisheye" else 1.5 * corner)
        pixels = np.full(rays.shape, np.nan)
        if is_seen.any():
            pixels[is_seen] = self.lens.project(rays[is_seen])
        return pixels

    def area_of(self, on_canvas: Floats, margin_px: int) -> Rectangle | None:
        """Returns the part of the picture that holds these points."""
        pixels = self.pixels_of(on_canvas)
        if not len(pixels := pixels[np.isfinite(pixels).all(axis=1)]):
            return None
        low, high = np.floor(pixels.min(axis=0)) - margin_px, np.ceil(pixels.max(axis=0)) + margin_px
        area = Rectangle(*low.astype(int).tolist(), *high.astype(int).tolist())
        return area.within(Rectangle(0, 0, self.lens.width, self.lens.height))

    def scales_at(self, on_canvas: Floats) -> tuple[float, float]:
        """Returns the most and the fewest pixels that one step on the canvas takes at this point."""
        x, y, z = self.camera_from_canvas @ (*on_canvas, 1)
        depth = max(z, 0.2 * math.hypot(x, y, z))
        jacobian = np.array([[1, 0, -x / depth], [0, 1, -y / depth]]) @ self.camera_from_canvas[:, :2]
        most, fewest = np.linalg.svd(jacobian, compute_uv=False) * self.lens.fx / depth
        return float(most), float(fewest)

    def canvas_map(self, area: Rectangle, size: tuple[int, int]) -> Floats:
        """Returns the place on the canvas of each pixel, for `area` resized to `size`."""
        pixels = _grid(size, np.divide(area.size, size), (area.left, area.top))
        rays = np.nan_to_num(self.lens.unproject(pixels))
        canvas_from_camera = np.linalg.inv(self.camera_from_canvas)
        fine = _interpolated(rays, size)
        places = cv2.perspectiveTransform(fine, canvas_from_camera)
        horizon = canvas_from_camera[2]
        if (rays @ horizon[:2] + horizon[2]).min() <= 0:
            places[fine @ horizon[:2] + horizon[2] <= 0] = OUTSIDE
        return np.asarray(places)

    def pixel_map(self, size: tuple[int, int]) -> tuple[Floats, Image]:
        """Returns the pixel of each place on the canvas, and a mask of the part that the camera sees."""
        points = 4 * GRID_POINTS
        places = self.pixels_of(_grid(size, np.ones(2), (0, 0), points).reshape(-1, 2)).reshape(points, points, 2)
        pixels = _interpolated(np.nan_to_num(places, nan=1e7), size)
        is_seen = cv2.inRange(pixels, np.zeros(2), np.array([self.lens.width - 1.0, self.lens.height - 1.0]))
        return pixels, np.asarray(is_seen, np.uint8)


def _grid(size: tuple[int, int], step: Floats, origin: tuple[int, int], points: int = GRID_POINTS) -> Floats:
    """Returns evenly spaced points from the first pixel's centre to the last one's, for pixels of size `step`."""
    across, down = ((np.linspace(0, size[i] - 1, points) + 0.5) * step[i] - 0.5 + origin[i] for i in (0, 1))
    return np.dstack(np.meshgrid(across, down))


def _interpolated(grid: Floats, size: tuple[int, int]) -> Floats:
    steps = [(len(grid) - 1) / max(side - 1, 1) for side in size]
    shrink = np.array([[steps[0], 0, 0], [0, steps[1], 0]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(
        cv2.warpAffine(grid.astype(np.float32), shrink, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    )
