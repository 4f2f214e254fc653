"""Moves a layer that an app drew for one camera pose to another pose, and bends it through the real lens.

The layer's coarse depth is first projected forward into the new view. Each pixel of the picture then looks up its
colour in the layer, through the point at that depth on its own ray. So the colour is resampled only once.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import cv2
import numpy as np

from nreal_observer.bridge.graphics.shutter import Grid, Shutter, mean_of
from nreal_observer.bridge.graphics.tile_renderer import occlusion_planes
from nreal_observer.bridge.graphics.view import NEAR, PinholeView, merge_into_tiles
from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.layer import Layer, Rectangle
from nreal_observer.bridge.imaging.warp import OUTSIDE
from nreal_observer.bridge.look.camera_look import PIXEL_VARIANCE, RESAMPLING_VARIANCE
from nreal_observer.calibration.base.arrays import Flags, Floats, Image
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.devices.app_view.layers import LayerImage
from nreal_observer.devices.app_view.packed_frame import DEPTH_STEP

# Returns the inverse depth of the furniture in an area of the ideal image, which is 0 where there is none.
FurnitureDepth = Callable[[Rectangle], Grid]

DEPTH_SPREAD = (7, 7)  # content with no depth takes that of the surfaces this near in the layer
NEIGHBOURS = np.ones((3, 3), np.uint8)
NO_MAP: Any = None  # in place of a second map, as the first holds both x and y
BLOCK = 8  # nodes along one side of the blocks that tiles are made of
TILE_OVERHEAD = 4  # one more tile costs as much as this many blocks
DEPTH_TOLERANCE = 0.06  # furniture must be nearer by this share, so that the depth's noise does not hide what is on it


@dataclass(frozen=True)
class ReprojectedLayer:
    """A layer whose place in the picture is known, and whose pixels have not been resampled yet.

    Its grids have one node for each `step` pixels of `area`, and one more on every side.
    """

    view: PinholeView
    rgba: Image
    area: Rectangle
    step: int
    sources: Sequence[Grid]  # where each node's colour is in `rgba`, for each sampled moment of the exposure
    nodes: Grid  # x and y in the ideal image, 1, and the inverse depth
    anchor_from_node: Floats
    is_covered: Image
    known_inverse_depth: Callable[[], Grid]  # it is 0 where the depth is only assumed
    distance: float  # of the content, on average
    lowest: float  # the height of the lowest content whose depth is known, in the anchor frame
    own_variance: float  # the blur of its pixels once they are resampled, in square pixels of the picture

    def draw(self, cutouts: Sequence[Cutout], furniture: FurnitureDepth | None) -> Iterator[Layer]:
        """Yields the pixels, without those that people or furniture hide."""
        for nodes in self._tiles():
            whole = Rectangle(*(self.step * side for side in nodes)).moved(self.area.left, self.area.top)
            if area := whole.within(self.area):
                layer = Layer(area, mean_of(self._resampled(source, nodes, area) for source in self.sources))
                for cutout in cutouts:
                    self._hide_behind_person(layer, nodes, cutout)
                if furniture:
                    self._hide_behind_furniture(layer, nodes, furniture)
                yield layer

    def _tiles(self) -> list[Rectangle]:
        """Returns rectangles of nodes that hold all the content and do not overlap."""
        covered = self.is_covered[1:-1, 1:-1]
        rows, columns = covered.shape
        blocks = cv2.dilate(covered, np.ones((BLOCK, BLOCK), np.uint8), anchor=(0, 0))[::BLOCK, ::BLOCK].copy()
        boxes = map(cv2.boundingRect, cv2.findContours(blocks, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
        sides = [(x, y, x + width, y + height) for x, y, width, height in boxes]
        tiles = merge_into_tiles(np.array(sides, int), TILE_OVERHEAD)
        nodes = (
            Rectangle(*(BLOCK * side for side in area)).within(Rectangle(0, 0, columns, rows)) for area, _ in tiles
        )
        return list(filter(None, nodes))

    def _resampled(self, source: Grid, nodes: Rectangle, area: Rectangle) -> Image:
        fine = self._upsampled(source, nodes, area)
        return np.asarray(cv2.remap(self.rgba, fine, NO_MAP, cv2.INTER_LINEAR), np.uint8)

    def _upsampled(self, grid: cv2.typing.MatLike, nodes: Rectangle, area: Rectangle) -> cv2.typing.MatLike:
        part, step = grid[nodes.top : nodes.bottom + 2, nodes.left : nodes.right + 2], self.step
        fine = cv2.resize(np.ascontiguousarray(part), None, fx=step, fy=step, interpolation=cv2.INTER_LINEAR)
        return fine[step : step + area.size[1], step : step + area.size[0]]

    def _hide_behind_person(self, layer: Layer, nodes: Rectangle, cutout: Cutout) -> None:
        if (overlap := cutout.area.within(layer.area)) is None:
            return
        plane = occlusion_planes([cutout], self.view)[:1] @ self.anchor_from_node
        behind = cv2.divide(cv2.transform(self.nodes, plane), cv2.extractChannel(self.nodes, 3), scale=255).clip(0, 255)
        part = overlap.slices_in(layer.area)
        share = self._upsampled(behind.astype(np.uint8), nodes, layer.area)[part]
        _dim(layer.rgba[part], cv2.multiply(share, cutout.alpha[overlap.slices_in(cutout.area)], scale=1 / 255))

    def _hide_behind_furniture(self, layer: Layer, nodes: Rectangle, furniture: FurnitureDepth) -> None:
        x, y = self.view.warp.ideal_points(layer.area, 1)
        if ideal := _bounds(x, y).within(self.view.warp.field):
            theirs = cv2.remap(furniture(ideal), x - ideal.left, y - ideal.top, cv2.INTER_NEAREST)[1:-1, 1:-1]
            # An assumed depth could put text that floats over a table under it, so such content always shows.
            known = self.known_inverse_depth()
            is_assumed = (known == 0) & (self.is_covered > 0)
            ours = self._upsampled(np.where(is_assumed, np.float32(1 / NEAR), known), nodes, layer.area)
            is_hidden = cv2.compare(theirs, ours * (1 + DEPTH_TOLERANCE), cv2.CMP_GT)
            _dim(layer.rgba, cv2.blur(is_hidden, (2, 2)))


def reproject(
    image: LayerImage,
    layer_lens: Lens,
    camera_from_layer: Floats,
    view: PinholeView,
    *,
    assumed_depth: float,
    shutter: Shutter | None = None,
) -> ReprojectedLayer | None:
    """Finds where a layer lies in a view. Returns None if it holds nothing that is in view.

    `camera_from_layer` is a 4x4 matrix between OpenCV's camera frames. Content that has no depth, such as text and
    particles, is taken to be `assumed_depth` metres from the layer's camera. With a `shutter`, the camera's own motion
    blurs and shears the layer. That of the app's objects is not known.
    """
    if not image.rgba.size:
        return None
    lens, (points, has_depth) = view.lens, _points_of(image, layer_lens, assumed_depth)
    points = camera_from_layer[:3, :3].astype(np.float32) @ points + camera_from_layer[:3, 3:].astype(np.float32)
    if not (is_ahead := points[2] > NEAR).all():
        points, has_depth = points[:, is_ahead], has_depth[is_ahead]
    inverse = 1 / points[2]
    x, y = points[0] * inverse * lens.fx + lens.cx, points[1] * inverse * lens.fy + lens.cy
    # It is odd, so that the nodes lie on pixels. With less than the depth's spacing, surfaces would have holes.
    zoom = max(lens.fx, lens.fy) / min(layer_lens.fx, layer_lens.fy)
    step = min(max(math.ceil(DEPTH_STEP * zoom) | 1, 3), 63)
    reach = -(-shutter.reach_px(x, y, inverse) // step) if shutter else 0  # in nodes
    ideal = _bounds(x, y, margin=(2 + reach) * step).within(view.warp.field) if len(x) else None
    if ideal is None or (area := view.warp.distorted_area(ideal)) is None:
        return None
    node_x, node_y = view.warp.ideal_points(area, step)
    cells = ((node_x - (ideal.left - 0.5)) / step - 0.5, (node_y - (ideal.top - 0.5)) / step - 0.5)

    def at_nodes(inverse_depths: Grid) -> Grid:
        splatted = _splat(x - ideal.left, y - ideal.top, inverse_depths, ideal.size, step)
        looked_up = cv2.remap(splatted, *cells, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        near = _spread(np.asarray(looked_up, np.float32), (3, 3))
        return _spread(near, (2 * reach + 1, 2 * reach + 1)) if reach else near

    inverse_depth = at_nodes(inverse)
    is_covered = inverse_depth > 0
    inverse_depth[~is_covered] = 1 / assumed_depth
    # A node is the homogeneous point (x, y, 1, inverse depth) of the ideal image, so one matrix takes it to the layer.
    nodes = np.asarray(cv2.merge([node_x, node_y, np.ones_like(node_x), inverse_depth]), np.float32)
    camera_from_node = np.eye(4)
    camera_from_node[:3, :3] = np.linalg.inv(lens.matrix)
    cropped = replace(layer_lens, cx=layer_lens.cx - image.left, cy=layer_lens.cy - image.top)
    layer_from_node = cropped.matrix @ (np.linalg.inv(camera_from_layer) @ camera_from_node)[:3]
    seen: list[cv2.typing.MatLike] = [nodes]
    if shutter:
        origins = shutter.origins(node_x, node_y, inverse_depth)
        seen = [cv2.merge([*origin, np.ones_like(node_x), inverse_depth]) for origin in origins]
    heights = view.matrix[:3, 1].astype(np.float32) @ points + view.eye[1]
    return ReprojectedLayer(
        view,
        image.rgba,
        area,
        step,
        sources=[_source_of(each, layer_from_node, is_covered) for each in seen],
        nodes=nodes,
        anchor_from_node=np.linalg.inv(view.matrix) @ camera_from_node,
        is_covered=is_covered.view(np.uint8),
        known_inverse_depth=cache(lambda: at_nodes(has_depth * inverse)),
        distance=float(points[2].mean()),
        lowest=float(heights.min(initial=math.inf, where=has_depth)),
        own_variance=zoom**2 * (PIXEL_VARIANCE + RESAMPLING_VARIANCE),
    )


def _source_of(nodes: cv2.typing.MatLike, layer_from_node: Floats, is_covered: Flags) -> Grid:
    u, v, w = cv2.split(cv2.transform(nodes, layer_from_node))
    source = np.asarray(cv2.merge([cv2.divide(each, np.maximum(w, np.float32(1e-3))) for each in (u, v)]), np.float32)
    source[~is_covered] = OUTSIDE  # this part of the picture is empty, or was behind something for the layer's camera
    return source


def _points_of(image: LayerImage, lens: Lens, assumed_depth: float) -> tuple[Grid, Flags]:
    """Returns a point in the layer's camera frame for each depth pixel near content, and whether its depth is known.

    The points are the columns of the first array.
    """
    assert image.depth is not None
    coarse = image.rgba  # OpenCV halves a picture far more quickly than it quarters one
    for _ in range(DEPTH_STEP // 2):
        coarse = np.asarray(cv2.resize(coarse, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)
    has_content = cv2.dilate((coarse.view(np.uint32)[..., 0] > 0).view(np.uint8), NEIGHBOURS)
    top, left = image.top // DEPTH_STEP, image.left // DEPTH_STEP
    depth = image.depth[top : top + coarse.shape[0], left : left + coarse.shape[1]]
    inverse = _spread(np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0), DEPTH_SPREAD)
    rows, columns = np.nonzero(has_content)
    inverse = inverse[rows, columns]
    points = np.empty((3, len(inverse)), np.float32)
    points[2] = 1 / np.where(inverse > 0, inverse, np.float32(1 / assumed_depth))
    for axis, (cells, first, centre, focal) in enumerate(
        ((columns, left, lens.cx, lens.fx), (rows, top, lens.cy, lens.fy))
    ):
        pixels = cells.astype(np.float32) * DEPTH_STEP + (DEPTH_STEP * (first + 0.5) - 0.5)
        points[axis] = (pixels - centre) / focal * points[2]
    return points, inverse > 0


def _splat(x: Grid, y: Grid, inverse_depth: Grid, size: tuple[int, int], step: int) -> Grid:
    """Returns the nearest point's inverse depth in each cell of a grid, and 0 for a cell with none."""
    columns, rows = (-(-side // step) for side in size)
    column, row = (np.floor((each + 0.5) / step).clip(-1, 1e6).astype(np.intp) for each in (x, y))
    is_inside = (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
    grid = np.zeros(rows * columns, np.float32)
    np.maximum.at(grid, (row * columns + column)[is_inside], inverse_depth[is_inside])
    return grid.reshape(rows, columns)


def _spread(inverse_depth: Grid, window: tuple[int, int]) -> Grid:
    """Gives each cell that has no depth the mean of those in a window around it."""
    is_known = inverse_depth > 0
    counts = cv2.boxFilter(is_known.view(np.uint8), cv2.CV_32F, window, normalize=False)
    sums = cv2.boxFilter(inverse_depth, cv2.CV_32F, window, normalize=False)
    return np.divide(sums, counts, out=inverse_depth.copy(), where=~is_known & (counts > 0.5))


def _bounds(x: Grid, y: Grid, margin: int = 1) -> Rectangle:
    left, top, right, bottom = (int(side) for side in np.clip([x.min(), y.min(), x.max(), y.max()], -1e6, 1e6))
    return Rectangle(left - margin, top - margin, right + margin + 1, bottom + margin + 1)


def _dim(rgba: Image, hidden: cv2.typing.MatLike) -> None:
    rgba[:] = cv2.multiply(rgba, cv2.merge([cv2.bitwise_not(hidden)] * 4), scale=1 / 255)
