"""Projects content into a camera's ideal image, and groups it into the few tiles that are worth drawing."""

from itertools import combinations

import numpy as np

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.imaging.warp import Warp
from nreal_observer.bridge.models.model import matrix_of
from nreal_observer.calibration.base.arrays import Floats, Ints
from nreal_observer.calibration.geometry.axes import OPENCV_FROM_CAMERA
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose

NEAR = 0.02  # metres to the near clipping plane
POINT_SHARE, MIN_POINT_PX = 1 / 240, 2.0  # a point's width, as a share of the picture's shorter side
BOX_EDGES = np.array([pair for pair in combinations(range(8), 2) if (pair[0] ^ pair[1]).bit_count() == 1])

Tile = tuple[Rectangle, list[int]]  # an area that is drawn in one go, and its meshes' indices in the draw list


class PinholeView:
    """A located camera without its distortion, which `warp` applies afterwards."""

    def __init__(self, lens: Lens, warp: Warp, anchor_from_camera: Pose) -> None:
        self.lens = lens
        self.warp = warp
        self.picture = Rectangle(0, 0, lens.width, lens.height)
        self.eye = anchor_from_camera.position
        self.matrix = matrix_of(OPENCV_FROM_CAMERA @ anchor_from_camera.inverse())

    @property
    def point_px(self) -> float:
        """The width of a point, which glTF leaves open. A line is half as wide."""
        return max(POINT_SHARE * min(self.lens.width, self.lens.height), MIN_POINT_PX)

    def to_camera(self, points: Floats) -> Floats:
        """Transforms points from the anchor frame to OpenCV's camera frame."""
        return np.asarray(points.reshape(-1, 3) @ self.matrix[:3, :3].T + self.matrix[:3, 3]).reshape(points.shape)

    def screen_areas(self, boxes: Floats) -> Ints:
        """Returns a row with the sides of the rectangle that each box covers. It is empty if that is out of view.

        The boxes are in the anchor frame.
        """
        corners = self.to_camera(boxes)
        ahead = corners[..., 2] >= NEAR
        areas = self._bounding_rectangles(corners)
        # A box that crosses the near plane is clipped there.
        for index in np.unique(np.flatnonzero(~ahead) // 8):
            points, is_ahead = corners[index], ahead[index]
            crossing = BOX_EDGES[is_ahead[BOX_EDGES[:, 0]] != is_ahead[BOX_EDGES[:, 1]]]
            start, end = points[crossing[:, 0]], points[crossing[:, 1]]
            cut = start + (end - start) * (NEAR - start[:, 2:]) / (end - start)[:, 2:]
            areas[index] = self._bounding_rectangles(np.vstack([points[is_ahead], cut])[None])[0] if len(cut) else 0
        return areas

    def hull_area(self, area: Rectangle, anchor_from_mesh: Floats, hull: Floats) -> Rectangle | None:
        """Shrinks a mesh's `area` to its projected hull, unless that crosses the near plane."""
        matrix = self.matrix @ anchor_from_mesh
        points = matrix[:3, :3] @ hull.T + matrix[:3, 3:]
        if points[2].min() < NEAR:
            return area
        return Rectangle(*self._bounding_rectangles(points.T[None])[0]).within(area)

    def clipped(self, areas: Ints) -> Ints:
        """Limits rows of rectangles to the part of the ideal image that the picture sees."""
        left, top, right, bottom = self.warp.field
        return np.asarray(areas.clip((left, top, left, top), (right, bottom, right, bottom)))

    def clip_from_anchor(self, area: Rectangle, boxes: Floats) -> Floats:
        """Returns the view-projection matrix for one tile.

        Its depth range fits the boxes, so that faces which lie close together keep their order at any distance.
        """
        lens, (width, height), depths = self.lens, area.size, self.to_camera(boxes)[..., 2]
        near, far = max(depths.min() / 2, NEAR), max(2 * depths.max(), 2 * NEAR)
        # The lens's pixel centres are whole numbers, where OpenGL's are halves.
        projection = [
            [2 * lens.fx / width, 0, 2 * (lens.cx + 0.5 - area.left) / width - 1, 0],
            [0, 2 * lens.fy / height, 2 * (lens.cy + 0.5 - area.top) / height - 1, 0],
            [0, 0, (far + near) / (far - near), -2 * far * near / (far - near)],
            [0, 0, 1, 0],
        ]
        return np.asarray(np.array(projection) @ self.matrix)

    def _bounding_rectangles(self, points: Floats) -> Ints:
        lens = self.lens
        low, high = box_bounds(points[..., :2] / np.maximum(points[..., 2:], NEAR))
        sides = np.hstack([low, high]) * ((lens.fx, lens.fy) * 2) + ((lens.cx, lens.cy) * 2) + (-2, -2, 3, 3)
        return self.clipped(sides.clip(-1e6, 1e6).astype(int))


def box_bounds(points: Floats) -> tuple[Floats, Floats]:
    """Returns the least and the greatest coordinates in each group of points."""
    # NumPy is several times quicker when the longer of the two runs is the inner one.
    order, axis = ((1, 0, 2), 0) if len(points) > points.shape[1] else ((0, 2, 1), 2)
    ordered = np.ascontiguousarray(points.transpose(order))
    return ordered.min(axis=axis), ordered.max(axis=axis)


def merge_into_tiles(areas: Ints, overhead: int) -> list[Tile]:
    """Merges rows of rectangles into tiles that do not overlap. One more tile costs as much as `overhead` pixels."""
    tiles: list[Tile] = []
    for index, (left, top, right, bottom) in enumerate(areas.tolist()):
        if left >= right or top >= bottom:
            continue
        indices, at = [index], 0
        while at < len(tiles):  # this runs for every pair, so it uses plain integers
            x0, y0, x1, y1 = tiles[at][0]
            if x0 <= left and y0 <= top and right <= x1 and bottom <= y1:
                tiles[at][1].extend(indices)
                break
            width, height = max(right, x1) - min(left, x0), max(bottom, y1) - min(top, y0)
            waste = width * height - (right - left) * (bottom - top) - (x1 - x0) * (y1 - y0)
            if waste <= overhead or (left < x1 and x0 < right and top < y1 and y0 < bottom):
                left, top = min(left, x0), min(top, y0)
                right, bottom, indices, at = left + width, top + height, tiles.pop(at)[1] + indices, 0
            else:
                at += 1
        else:
            tiles.append((Rectangle(left, top, right, bottom), indices))
    return tiles
