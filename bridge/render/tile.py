"""Draws one rectangle of the content, less what real furniture and the wearers hide."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import moderngl
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.matte.cutout import Cutout
from nreal_observer.bridge.render.batch import Batch
from nreal_observer.bridge.render.canvases import Canvases
from nreal_observer.bridge.render.edges import smooth_edges
from nreal_observer.bridge.render.layer import Rectangle
from nreal_observer.bridge.render.model import unit
from nreal_observer.bridge.render.painter import Painter
from nreal_observer.bridge.render.programs import Job
from nreal_observer.bridge.render.quality import Effort
from nreal_observer.bridge.render.simplify import stand_in
from nreal_observer.bridge.render.view import NEAR, View
from nreal_observer.calibration.lens import Floats

WEARER_DEPTH = 0.08  # metres over which a thing fades as it passes into a wearer
MAX_WEARERS = 4  # in one tile: a texture's channels
OVER, UNSEEN = (moderngl.ONE, moderngl.ONE_MINUS_SRC_ALPHA), (moderngl.ZERO, moderngl.ONE)


@dataclass(frozen=True)
class Tiles:
    """Those of one picture."""

    context: moderngl.Context
    canvases: Canvases
    painter: Painter
    batch: Batch
    furniture: Batch
    cutouts: Sequence[Cutout]  # the nearest first
    view: View
    effort: Effort

    def draw(self, area: Rectangle, members: list[int]) -> NDArray[np.uint8]:
        """In the ideal image."""
        context, effort, boxes = self.context, self.effort, self.batch.corners[members]
        size = math.ceil(area.size[0] * effort.scale), math.ceil(area.size[1] * effort.scale)
        hidden = self._lend_wearers(area, size, members)
        canvas = self.canvases.begin(size, samples := effort.samples_for(size))
        hiding = _may_hide(self.furniture, area, boxes, self.view) if len(self.furniture) else []
        drawn = np.vstack([boxes, self.furniture.corners[hiding]])
        self.painter.share(clip_from_anchor=self.view.clip_from_anchor(area, drawn))
        context.enable_only(moderngl.DEPTH_TEST)
        context.depth_func = "<="
        if hiding:
            context.polygon_offset = (1.0, 16.0)  # so that what lies flat on a table shows
            self.painter.paint_all(self.furniture, hiding, Job.HIDES)
            context.polygon_offset = (0.0, 0.0)
        self._paint_in_order(canvas, members, hidden)
        rgba = self.canvases.read()
        if not samples:
            smooth_edges(rgba)
        return rgba if effort.scale == 1 else np.asarray(cv2.resize(rgba, area.size), np.uint8)

    def _paint_in_order(self, canvas: moderngl.Framebuffer, members: list[int], hidden: set[int]) -> None:
        """Solid things first and nearest first; then see-through things, farthest first."""

        def paint(at: int, faces: tuple[str | None, ...] = (None,)) -> None:
            mesh = stand_in(batch.meshes[at], sides[at], self.effort.detail_px)
            for culled in faces if mesh.material.double_sided else ("back",):
                self.painter.paint(batch, at, Job.BEHIND_WEARERS if at in hidden else Job.COLOURS, culled, mesh)

        batch = self.batch
        corners = self.view.seen(batch.corners[members])
        depths = dict(zip(members, corners[..., 2].mean(axis=1).tolist(), strict=True))
        # How large each is where it comes nearest, whether or not the picture's edge cuts it off.
        edges = np.linalg.norm(corners[:, [1, 2, 4]] - corners[:, :1], axis=2).max(axis=1)
        sides = dict(zip(members, edges * self.view.lens.fx / corners[..., 2].min(axis=1).clip(NEAR), strict=True))
        nearest_first = sorted(members, key=lambda at: (depths[at], -at))
        glass = {at for at in members if batch.meshes[at].material.alpha_mode == "BLEND"}
        faded: dict[int, list[int]] = {}
        for at in nearest_first:
            if at not in glass and batch.items[at].tint[3] < 1:
                faded.setdefault(id(batch.items[at]), []).append(at)
            elif at not in glass:
                paint(at)

        self.context.enable(moderngl.BLEND)
        for at in reversed(nearest_first):
            if at in glass:
                canvas.depth_mask, self.context.blend_func = False, OVER
                paint(at, ("front", "back"))
            elif parts := faded.pop(id(batch.items[at]), None):
                # A solid thing fades as a whole, without showing its insides: first its depth alone is drawn.
                canvas.depth_mask = True
                for factors in (UNSEEN, OVER):
                    self.context.blend_func = factors
                    for part in parts:
                        paint(part)

    def _lend_wearers(self, area: Rectangle, size: tuple[int, int], members: list[int]) -> set[int]:
        """Gives the shaders the outlines that fall in a tile, and returns the meshes that they may hide."""
        batch, warp = self.batch, self.view.warp
        shown = warp.area_showing(area) if self.cutouts else None
        cutouts = [cutout for cutout in self.cutouts if shown and cutout.area.within(shown)][:MAX_WEARERS]
        if not cutouts:
            return set()
        planes = wearer_planes(cutouts, self.view)
        is_behind = (batch.corners[members] @ planes[:, :3].T + planes[:, 3] > 0).any(axis=(1, 2))
        hidden = {at for at, behind in zip(members, is_behind, strict=True) if behind and not batch.items[at].is_worn}
        if hidden:
            self.painter.lend(
                "wearers", cv2.merge([warp.straighten(one.area, one.alpha, area, size) for one in cutouts])
            )
            self.painter.share(behind_from_anchor=planes)
        return hidden


def wearer_planes(cutouts: Sequence[Cutout], view: View) -> Floats:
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
