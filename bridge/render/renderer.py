"""Renders items as a located camera sees them. Only the rectangle that holds them is drawn and read back."""

from collections.abc import Sequence
from itertools import combinations

import moderngl
import numpy as np

from nreal_observer.bridge.render.context import create_context
from nreal_observer.bridge.render.layer import Layer, Rectangle
from nreal_observer.bridge.render.model import Item, Mesh, matrix_of
from nreal_observer.bridge.render.painter import Painter
from nreal_observer.bridge.render.warp import Warp
from nreal_observer.calibration.axes import OPENCV_FROM_CAMERA
from nreal_observer.calibration.lens import Floats, Lens
from nreal_observer.calibration.pose import Pose

NEAR, FAR = 0.02, 200.0  # metres
SAMPLES = 4
SIZE_STEP = 128  # buffers come in few sizes, so that they are seldom made anew
BOX_EDGES = np.array([pair for pair in combinations(range(8), 2) if (pair[0] ^ pair[1]).bit_count() == 1])


class Renderer:
    """Use it from the thread that made it."""

    def __init__(self) -> None:
        self._context = create_context()
        self._painter = Painter(self._context)
        self._warp: tuple[Lens, Warp] | None = None
        self._buffers: tuple[moderngl.Framebuffer, moderngl.Framebuffer] | None = None
        self.description = str(self._context.info["GL_RENDERER"])

    def draw(self, items: Sequence[Item], lens: Lens, anchor_from_camera: Pose) -> Layer | None:
        """None if nothing is in view."""
        if self._warp is None or self._warp[0] != lens:
            self._warp = (lens, Warp(lens))
        warp = self._warp[1]
        view = matrix_of(OPENCV_FROM_CAMERA @ anchor_from_camera.inverse())

        visible: list[tuple[tuple[bool, float], Item, Mesh]] = []
        areas: list[Rectangle] = []
        for item in items:
            matrix = view @ item.anchor_from_model
            for mesh in item.model:
                corners = mesh.box_corners @ matrix[:3, :3].T + matrix[:3, 3]
                if area := _area_of(corners, lens, warp.field):
                    blends = mesh.material.alpha_mode == "BLEND" or item.tint[3] < 1
                    depth = float(corners[:, 2].mean())
                    # Solid things first and nearest first; then see-through things, farthest first.
                    visible.append(((blends, -depth if blends else depth), item, mesh))
                    areas.append(area)
        if not visible:
            return None
        lefts, tops, rights, bottoms = zip(*areas, strict=True)
        area = Rectangle(min(lefts), min(tops), max(rights), max(bottoms))

        with self._context:
            multisampled, resolved = self._prepare(area.size)
            clip_from_anchor = _projection(lens, area) @ view
            for (blends, _), item, mesh in sorted(visible, key=lambda entry: entry[0]):
                multisampled.depth_mask = not blends
                (self._context.enable if blends else self._context.disable)(moderngl.BLEND)
                self._painter.paint(item, mesh, clip_from_anchor, anchor_from_camera.position)
            self._context.copy_framebuffer(resolved, multisampled)
            pixels = resolved.read(viewport=(0, 0, *area.size), components=4)
            self._context.gc()
        return warp.apply(Layer(area, np.frombuffer(pixels, np.uint8).reshape(*area.size[::-1], 4)))

    def close(self) -> None:
        self._context.release()

    def _prepare(self, size: tuple[int, int]) -> tuple[moderngl.Framebuffer, moderngl.Framebuffer]:
        context = self._context
        # Clearing and resolving cost by the buffer's size, so it also shrinks.
        if self._buffers is None or not all(
            0 <= have - need < 2 * SIZE_STEP for have, need in zip(self._buffers[0].size, size, strict=True)
        ):
            width, height = (-(-side // SIZE_STEP) * SIZE_STEP for side in size)
            samples = min(SAMPLES, context.max_samples)
            colour = context.renderbuffer((width, height), samples=samples)
            depth = context.depth_renderbuffer((width, height), samples=samples)
            self._buffers = (
                context.framebuffer(colour, depth),
                context.framebuffer(context.renderbuffer((width, height))),
            )
        multisampled = self._buffers[0]
        multisampled.use()
        multisampled.viewport = (0, 0, *size)
        multisampled.depth_mask = True
        multisampled.clear()
        context.enable(moderngl.DEPTH_TEST)
        context.blend_func = (moderngl.ONE, moderngl.ONE_MINUS_SRC_ALPHA)
        return self._buffers


def _area_of(corners: Floats, lens: Lens, field: Rectangle) -> Rectangle | None:
    """Where a box, given in OpenCV's camera frame, falls in the ideal image."""
    ahead = corners[:, 2] >= NEAR
    points = corners[ahead]
    if not len(points):
        return None
    if not ahead.all():
        crossing = BOX_EDGES[ahead[BOX_EDGES[:, 0]] != ahead[BOX_EDGES[:, 1]]]
        start, end = corners[crossing[:, 0]], corners[crossing[:, 1]]
        points = np.vstack([points, start + (end - start) * (NEAR - start[:, 2:]) / (end - start)[:, 2:]])
    pixels = points[:, :2] / points[:, 2:] * (lens.fx, lens.fy) + (lens.cx, lens.cy)
    (left, top), (right, bottom) = pixels.min(axis=0), pixels.max(axis=0)
    return Rectangle(int(left) - 2, int(top) - 2, int(right) + 3, int(bottom) + 3).within(field)


def _projection(lens: Lens, area: Rectangle) -> Floats:
    """From OpenCV's camera frame to the area. Its pixel centres are whole numbers, where OpenGL's are halves."""
    width, height = area.size
    return np.array(
        [
            [2 * lens.fx / width, 0, 2 * (lens.cx + 0.5 - area.left) / width - 1, 0],
            [0, 2 * lens.fy / height, 2 * (lens.cy + 0.5 - area.top) / height - 1, 0],
            [0, 0, (FAR + NEAR) / (FAR - NEAR), -2 * FAR * NEAR / (FAR - NEAR)],
            [0, 0, 1, 0],
        ]
    )
