"""Renders items as a located camera sees them. Only the rectangles that hold them are drawn and read back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import cv2
import moderngl
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.matte.cutout import Cutout
from nreal_observer.bridge.render.batch import Batch
from nreal_observer.bridge.render.canvases import Canvases
from nreal_observer.bridge.render.context import create_context, is_software
from nreal_observer.bridge.render.drawing import Drawing
from nreal_observer.bridge.render.edges import smooth_edges
from nreal_observer.bridge.render.layer import Layer, Rectangle
from nreal_observer.bridge.render.light import Light
from nreal_observer.bridge.render.model import Item, unit
from nreal_observer.bridge.render.painter import Painter
from nreal_observer.bridge.render.programs import Job
from nreal_observer.bridge.render.quality import CARD_EFFORTS, EFFORTS, Effort, Quality
from nreal_observer.bridge.render.shadows import Room, Shadows, past_wearers
from nreal_observer.bridge.render.simplify import stand_in
from nreal_observer.bridge.render.view import NEAR, View, around, tiles_of
from nreal_observer.bridge.render.warp import Warp
from nreal_observer.calibration.lens import Floats, Lens
from nreal_observer.calibration.pose import Pose

TILE_OVERHEAD = 25_000  # pixels
WEARER_DEPTH = 0.08  # metres over which a thing fades as it passes into a wearer
MAX_WEARERS = 4  # in one tile: a texture's channels
NOTHING = Batch([])


@dataclass(frozen=True)
class Setting:
    """All that bears on a picture besides its content and its camera."""

    light: Light = field(default_factory=Light)
    room: Room | None = None  # with none there are no shadows
    quality: Quality = Quality.BEST
    opacity: float = 1.0
    is_additive: bool = False
    # It is told the part of the picture in which a wearer would matter, if there is any.
    find_wearers: Callable[[Rectangle | None], Sequence[Cutout]] = field(default=lambda _: ())


class Renderer:
    """Use it from the thread that made it."""

    def __init__(self) -> None:
        self._context = context = create_context()
        with context:
            self.description = str(context.info["GL_RENDERER"])
            in_software = is_software(context)
        self._efforts = EFFORTS if in_software else CARD_EFFORTS
        self._painter = Painter(context, self._efforts[Quality.BEST], anisotropy=1 if in_software else 8)
        self._canvases = Canvases(context)
        self._shadows = Shadows(context, self._canvases, self._painter)
        self._warp: tuple[Lens, Warp] | None = None

    def draw(self, items: Sequence[Item], lens: Lens, anchor_from_camera: Pose) -> Layer | None:
        """The items alone, in plain light. None if nothing is in view."""
        drawing = self.render(items, lens, anchor_from_camera, Setting())
        if drawing.area is None or len(drawing.layers) == 1:
            return next(iter(drawing.layers), None)
        return Layer(drawing.area, drawing.content_rgba()[drawing.area.slices])

    def render(self, items: Sequence[Item], lens: Lens, anchor_from_camera: Pose, setting: Setting) -> Drawing:
        view, batch, effort = self._view(lens, anchor_from_camera), Batch(items), self._efforts[setting.quality]
        light, room, areas = setting.light, setting.room, batch.areas(view)
        tiles = tiles_of(areas, TILE_OVERHEAD)
        has_shadows = effort.shadow_step and light.style.shadow and not setting.is_additive
        shadow_tiles = self._shadows.tiles(batch, room, light, view) if room and has_shadows else []
        drawn = [area for area, _ in tiles + shadow_tiles]
        cutouts = setting.find_wearers(view.warp.area_showing(around(drawn)) if drawn else None)
        cutouts = sorted(cutouts, key=lambda cutout: math.dist(cutout.standing_at, view.eye))

        layers, shadows = [], []
        with self._context:
            self._painter.set_effort(effort)
            self._painter.share(lighting=light.columns().T, eye=view.eye, behind_from_anchor=_planes(cutouts, view))
            for tile in shadow_tiles:
                assert room
                ideal = self._shadows.draw(tile, batch, room, light, view, effort)
                if bent := ideal and view.warp.bend(*ideal):
                    shadows.append(past_wearers(*bent, cutouts))
            for area, members in tiles:
                rgba = self._draw_tile(area, {at: areas[at] or area for at in members}, batch, view, setting, cutouts)
                if bent := view.warp.bend(area, rgba):
                    layers.append(Layer(*bent))
            self._context.gc()

        for layer in layers:
            for shadow in shadows:
                shadow.move_into(layer)
            if setting.is_additive:
                layer.rgba[..., 3] = 0
        if setting.opacity < 1:
            for pixels in [layer.rgba for layer in layers] + [shadow.darkness for shadow in shadows]:
                pixels[:] = cv2.convertScaleAbs(pixels, alpha=max(setting.opacity, 0))
        return Drawing((lens.width, lens.height), layers, shadows, cutouts, setting.is_additive)

    def close(self) -> None:
        self._context.release()

    def _view(self, lens: Lens, anchor_from_camera: Pose) -> View:
        if not lens.is_distorted:  # as the wearer's is, which must not push the camera's out
            return View(lens, Warp(lens), anchor_from_camera)
        if self._warp is None or self._warp[0] != lens:
            self._warp = (lens, Warp(lens))
        return View(lens, self._warp[1], anchor_from_camera)

    def _draw_tile(
        self,
        area: Rectangle,
        members: dict[int, Rectangle],
        batch: Batch,
        view: View,
        setting: Setting,
        cutouts: Sequence[Cutout],
    ) -> NDArray[np.uint8]:
        context, painter, effort = self._context, self._painter, self._efforts[setting.quality]
        width, height = (math.ceil(side * effort.scale) for side in area.size)
        hidden = self._lend_wearers(area, (width, height), members, batch, view, cutouts)
        canvas = self._canvases.begin((width, height), samples := effort.samples_for((width, height)))
        furniture, boxes = setting.room.furniture if setting.room else NOTHING, batch.corners[list(members)]
        hiding = _may_hide(furniture, area, boxes, view) if len(furniture) else []
        painter.share(clip_from_anchor=view.clip_from_anchor(area, np.vstack([boxes, furniture.corners[hiding]])))
        context.enable_only(moderngl.DEPTH_TEST)
        context.depth_func = "<="
        if hiding:
            context.polygon_offset = (1.0, 16.0)  # so that what lies flat on a table shows
            painter.paint_all(furniture, hiding, Job.HIDES)
            context.polygon_offset = (0.0, 0.0)
        self._paint_in_order(canvas, members, hidden, batch, view, effort)
        rgba = self._canvases.read()
        if not samples:
            smooth_edges(rgba)
        return rgba if effort.scale == 1 else np.asarray(cv2.resize(rgba, area.size), np.uint8)

    def _paint_in_order(
        self,
        canvas: moderngl.Framebuffer,
        members: dict[int, Rectangle],
        hidden: set[int],
        batch: Batch,
        view: View,
        effort: Effort,
    ) -> None:
        def paint(at: int, culled: str | None) -> None:
            job = Job.BEHIND_WEARERS if at in hidden else Job.COLOURS
            self._painter.paint(batch, at, job, culled, stand_in(batch.meshes[at], sides[at], effort.detail_px))

        def culled(at: int) -> str | None:
            return None if batch.meshes[at].material.double_sided else "back"

        corners = view.seen(batch.corners[list(members)])
        depths = corners[..., 2].mean(axis=1).tolist()
        # How large each is where it comes nearest, whether or not the picture's edge cuts it off.
        edges = np.linalg.norm(corners[:, [1, 2, 4]] - corners[:, :1], axis=2).max(axis=1)
        sides = dict(zip(members, edges * view.lens.fx / corners[..., 2].min(axis=1).clip(NEAR), strict=True))
        nearest_first = [
            at for _, at in sorted(zip(depths, members, strict=True), key=lambda pair: (pair[0], -pair[1]))
        ]
        glass = {at for at in members if batch.meshes[at].material.alpha_mode == "BLEND"}
        faded = {at for at in members if batch.items[at].tint[3] < 1} - glass
        for at in nearest_first:
            if at not in glass and at not in faded:
                paint(at, culled(at))

        self._context.enable(moderngl.BLEND)
        for at in reversed(nearest_first):
            if at in faded:
                # A solid thing fades as a whole, without showing its insides: first its depth alone is drawn.
                parts = sorted(other for other in faded if batch.items[other] is batch.items[at])
                faded.difference_update(parts)
                canvas.depth_mask = True
                for factors in ((moderngl.ZERO, moderngl.ONE), (moderngl.ONE, moderngl.ONE_MINUS_SRC_ALPHA)):
                    self._context.blend_func = factors
                    for part in parts:
                        paint(part, culled(part))
            elif at in glass:
                canvas.depth_mask = False
                self._context.blend_func = (moderngl.ONE, moderngl.ONE_MINUS_SRC_ALPHA)
                for face in ("back",) if culled(at) else ("front", "back"):
                    paint(at, face)

    def _lend_wearers(
        self,
        area: Rectangle,
        size: tuple[int, int],
        members: dict[int, Rectangle],
        batch: Batch,
        view: View,
        cutouts: Sequence[Cutout],
    ) -> set[int]:
        """Gives the shaders the outlines that fall in a tile, and returns the meshes that they may hide."""
        shown = view.warp.area_showing(area) if cutouts else None
        cutouts = [cutout for cutout in cutouts if shown and cutout.area.within(shown)][:MAX_WEARERS]
        if not cutouts:
            return set()
        planes = _planes(cutouts, view)
        is_behind = (batch.corners[list(members)] @ planes[:, :3].T + planes[:, 3] > 0).any(axis=(1, 2))
        hidden = {at for at, behind in zip(members, is_behind, strict=True) if behind and not batch.items[at].is_worn}
        if hidden:
            outlines = [view.warp.straighten(cutout.area, cutout.alpha, area, size) for cutout in cutouts]
            self._painter.lend("wearers", cv2.merge(outlines))
            self._painter.share(behind_from_anchor=planes)
        return hidden


def _planes(cutouts: Sequence[Cutout], view: View) -> Floats:
    """A row for each wearer, which gives 0 for a point just in front of them, and 1 for one just behind."""
    planes = np.zeros((MAX_WEARERS, 4))
    for plane, cutout in zip(planes, cutouts, strict=False):
        away = unit(np.subtract(cutout.standing_at, view.eye) * (1, 0, 1)) / WEARER_DEPTH
        plane[:] = (*away, 0.5 - away @ cutout.standing_at)
    return planes


def _may_hide(furniture: Batch, area: Rectangle, boxes: Floats, view: View) -> list[int]:
    """Leaves out the usual case, of content that stands on a table that is seen from above."""
    lowest = min(boxes[..., 1].min(), view.eye[1])
    return [
        at
        for at, shown in enumerate(view.areas_of(furniture.corners))
        if shown and shown.within(area) and furniture.corners[at, :, 1].max() > lowest + 1e-4
    ]
