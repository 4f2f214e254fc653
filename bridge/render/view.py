"""Where things fall in a camera's ideal image, and the few rectangles that are worth drawing."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from nreal_observer.bridge.render.layer import Rectangle
from nreal_observer.bridge.render.model import matrix_of
from nreal_observer.bridge.render.warp import Warp
from nreal_observer.calibration.axes import OPENCV_FROM_CAMERA
from nreal_observer.calibration.lens import Floats, Lens
from nreal_observer.calibration.pose import Pose

NEAR = 0.02  # metres
BOX_EDGES = np.array([pair for pair in combinations(range(8), 2) if (pair[0] ^ pair[1]).bit_count() == 1])


class View:
    def __init__(self, lens: Lens, warp: Warp, anchor_from_camera: Pose) -> None:
        self.lens = lens
        self.warp = warp
        self.eye = anchor_from_camera.position
        self.matrix = matrix_of(OPENCV_FROM_CAMERA @ anchor_from_camera.inverse())

    def seen(self, points: Floats) -> Floats:
        """From the anchor frame to OpenCV's camera frame."""
        return np.asarray(points @ self.matrix[:3, :3].T + self.matrix[:3, 3])

    def areas_of(self, boxes: Floats) -> list[Rectangle | None]:
        """For boxes of eight corners each, in the anchor frame."""
        corners = self.seen(boxes)
        ahead = corners[..., 2] >= NEAR
        areas = self._areas(corners)
        for index in np.flatnonzero(~ahead.all(axis=1)):
            points, is_ahead = corners[index], ahead[index]
            crossing = BOX_EDGES[is_ahead[BOX_EDGES[:, 0]] != is_ahead[BOX_EDGES[:, 1]]]
            start, end = points[crossing[:, 0]], points[crossing[:, 1]]
            cut = start + (end - start) * (NEAR - start[:, 2:]) / (end - start)[:, 2:]
            areas[index] = self._areas(np.vstack([points[is_ahead], cut])[None])[0] if len(cut) else None
        return areas

    def tightened(self, area: Rectangle, anchor_from_mesh: Floats, hull: Floats) -> Rectangle | None:
        matrix = self.matrix @ anchor_from_mesh
        points = matrix[:3, :3] @ hull.T + matrix[:3, 3:]
        if points[2].min() < NEAR:
            return area
        tight = self._areas(points.T[None])[0]
        return tight and tight.within(area)

    def clip_from_anchor(self, area: Rectangle, boxes: Floats) -> Floats:
        """Its range of depth fits the boxes, so that faces which lie close keep their order at any distance."""
        lens, (width, height), depths = self.lens, area.size, self.seen(boxes)[..., 2]
        near, far = max(depths.min() / 2, NEAR), max(2 * depths.max(), 2 * NEAR)
        # The lens's pixel centres are whole numbers, where OpenGL's are halves.
        projection = [
            [2 * lens.fx / width, 0, 2 * (lens.cx + 0.5 - area.left) / width - 1, 0],
            [0, 2 * lens.fy / height, 2 * (lens.cy + 0.5 - area.top) / height - 1, 0],
            [0, 0, (far + near) / (far - near), -2 * far * near / (far - near)],
            [0, 0, 1, 0],
        ]
        return np.asarray(np.array(projection) @ self.matrix)

    def _areas(self, points: Floats) -> list[Rectangle | None]:
        lens, depth = self.lens, np.maximum(points[..., 2], NEAR)
        x, y = points[..., 0] / depth * lens.fx + lens.cx, points[..., 1] / depth * lens.fy + lens.cy
        sides = np.column_stack([x.min(axis=1) - 2, y.min(axis=1) - 2, x.max(axis=1) + 3, y.max(axis=1) + 3])
        return [Rectangle(*row).within(self.warp.field) for row in sides.clip(-1e6, 1e6).astype(int).tolist()]


def pixels_in(area: Rectangle) -> int:
    return (area.right - area.left) * (area.bottom - area.top)


def around(areas: Sequence[Rectangle]) -> Rectangle:
    lefts, tops, rights, bottoms = zip(*areas, strict=True)
    return Rectangle(min(lefts), min(tops), max(rights), max(bottoms))


def inside(area: Rectangle, outer: Rectangle) -> tuple[slice, slice]:
    """The slices of an array that covers `outer`."""
    return slice(area.top - outer.top, area.bottom - outer.top), slice(area.left - outer.left, area.right - outer.left)


def tiles_of(areas: Sequence[Rectangle | None], overhead: int) -> list[tuple[Rectangle, list[int]]]:
    """Rectangles that do not overlap, each with the areas in it. One more tile costs as much as `overhead` pixels."""
    tiles: list[tuple[Rectangle, list[int]]] = []
    for index, area in enumerate(areas):
        if area is None:
            continue
        (left, top, right, bottom), members, at = area, [index], 0
        while at < len(tiles):  # in plain numbers, as it runs for every pair
            x0, y0, x1, y1 = tiles[at][0]
            if x0 <= left and y0 <= top and right <= x1 and bottom <= y1:
                tiles[at][1].extend(members)
                break
            width, height = max(right, x1) - min(left, x0), max(bottom, y1) - min(top, y0)
            waste = width * height - (right - left) * (bottom - top) - (x1 - x0) * (y1 - y0)
            if waste <= overhead or (left < x1 and x0 < right and top < y1 and y0 < bottom):
                left, top = min(left, x0), min(top, y0)
                right, bottom, members, at = left + width, top + height, tiles.pop(at)[1] + members, 0
            else:
                at += 1
        else:
            tiles.append((Rectangle(left, top, right, bottom), members))
    return tiles
