"""Draws the content of one tile, without the parts that real furniture and people hide."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import moderngl
import numpy as np
from msgspec import Struct

from nreal_observer.bridge.graphics.antialiasing import smooth_edges
from nreal_observer.bridge.graphics.content_shadows import ReceivedShadow
from nreal_observer.bridge.graphics.draw_list import DrawList
from nreal_observer.bridge.graphics.mesh_drawer import MeshDrawer
from nreal_observer.bridge.graphics.render_targets import RenderTargets
from nreal_observer.bridge.graphics.shaders import ShaderPass, Variant
from nreal_observer.bridge.graphics.shutter import Shutter, mean_of
from nreal_observer.bridge.graphics.view import NEAR, PinholeView
from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.imaging.quality import RenderSettings
from nreal_observer.bridge.models.level_of_detail import simplified
from nreal_observer.bridge.models.model import Mesh, normalized
from nreal_observer.calibration.base.arrays import Floats, Image

PERSON_THICKNESS = 0.08  # metres over which content fades as it passes into a person
MAX_PEOPLE = 4  # in one tile, as each has one channel of a texture
R2_STEPS = (0.754878, 0.569840)  # these spread any number of samples evenly over a pixel
OVER, DEPTH_ONLY = (moderngl.ONE, moderngl.ONE_MINUS_SRC_ALPHA), (moderngl.ZERO, moderngl.ONE)


class _Batch(Struct, frozen=True):  # each mesh of a frame has one, and a named tuple is far slower to make
    """What meshes must have in common to be drawn in one call."""

    mesh: Mesh  # at its level of detail
    is_mirrored: bool
    unlit: bool
    is_behind_people: bool
    shaded: int | None  # the index of a mesh that has a shadow map of its own


@dataclass(frozen=True)
class TileRenderer:
    """Draws the content tiles of one picture."""

    context: moderngl.Context
    targets: RenderTargets
    drawer: MeshDrawer
    draw_list: DrawList
    furniture: DrawList
    cutouts: Sequence[Cutout]  # the nearest first
    view: PinholeView
    settings: RenderSettings
    shadows: Mapping[int, ReceivedShadow]  # by the mesh on which each falls
    shutter: Shutter | None

    def draw(self, area: Rectangle, indices: list[int], streak_px: float) -> Image:
        """Returns the premultiplied RGBA of some of the list's meshes, in an area of the ideal image.

        `streak_px` is how far they move during the exposure. They are drawn at several moments of it, and averaged.
        """
        settings, boxes, shutter = self.settings, self.draw_list.corners[indices], self.shutter
        size = math.ceil(area.size[0] * settings.scale), math.ceil(area.size[1] * settings.scale)
        behind_people = self._bind_people_mattes(area, size, indices)
        occluders = _occluding_furniture(self.furniture, area, boxes, self.view) if len(self.furniture) else []
        drawn = np.vstack([boxes, self.furniture.corners[occluders]])
        point_px = max(self.view.point_px * settings.scale, 1)
        self.drawer.set_uniforms(point_size=point_px)
        self.context.line_width = max(point_px / 2, 1)  # macOS has only lines of one pixel, and ignores this
        moments = shutter.moments(streak_px) if shutter else [0.0]
        # With several moments, MSAA would cost too much. Shifting each within the pixel keeps thin lines whole.
        is_jittered = len(moments) > 1
        samples = 0 if is_jittered else settings.samples_for(size)
        jitters = _jitters(len(moments)) if is_jittered else np.zeros((len(moments), 2))
        clip_from_anchor = self.view.clip_from_anchor(area, drawn)

        def draw_moment(moment_s: float, jitter: Floats) -> Image:
            shifted = clip_from_anchor.copy()
            shifted[:2] += np.outer(2 * jitter / size, clip_from_anchor[3])
            self.drawer.set_uniforms(clip_from_anchor=shifted, **(shutter.uniforms(moment_s) if shutter else {}))
            self._draw_meshes(self.targets.begin(size, samples), indices, occluders, behind_people)
            rgba = self.targets.read()
            if not samples:
                smooth_edges(rgba)
            return rgba

        rgba = mean_of(map(draw_moment, moments, jitters))
        return rgba if settings.scale == 1 else np.asarray(cv2.resize(rgba, area.size), np.uint8)

    def _draw_meshes(
        self, framebuffer: moderngl.Framebuffer, indices: list[int], occluders: list[int], behind_people: set[int]
    ) -> None:
        context = self.context
        context.enable_only(moderngl.DEPTH_TEST | moderngl.PROGRAM_POINT_SIZE)
        context.depth_func = "<="
        if occluders:
            context.polygon_offset = (1.0, 16.0)  # so that content that lies flat on a table does not z-fight with it
            for at in occluders:
                self.drawer.draw(self.furniture, [at], Variant(ShaderPass.OCCLUDER, is_moving=bool(self.shutter)), None)
            context.polygon_offset = (0.0, 0.0)
        self._draw_sorted(framebuffer, indices, behind_people)

    def _draw_sorted(self, framebuffer: moderngl.Framebuffer, indices: list[int], behind_people: set[int]) -> None:
        """Draws the opaque meshes from front to back, and then the transparent ones from back to front."""
        draw_list, batches = self.draw_list, self._batches_by_depth(indices, behind_people)
        is_faded = (draw_list.tints[:, 3] < 1).tolist()
        opaque: dict[_Batch, list[int]] = defaultdict(list)
        faded: dict[int, list[int]] = defaultdict(list)
        blended: list[tuple[_Batch | None, list[int]]] = []  # None is for the parts of an opaque item that fades
        for at, batch in batches.items():
            if (material := batch.mesh.material).is_transparent:
                if blended and blended[-1][0] == batch and not material.double_sided:
                    blended[-1][1].append(at)
                else:
                    blended.append((batch, [at]))
            elif is_faded[at]:
                (parts := faded[draw_list.item_numbers[at]]).append(at)
                blended.append((None, parts))
            else:
                opaque[batch].append(at)
        for batch, instances in opaque.items():
            self._draw_batch(batch, instances, (None,))

        self.context.enable(moderngl.BLEND)
        for transparent, instances in reversed(blended):
            if transparent:
                framebuffer.depth_mask, self.context.blend_func = False, OVER
                self._draw_batch(transparent, instances[::-1], ("front", "back"))
            elif instances:
                # An opaque item fades as a whole. A depth pre-pass keeps its insides from showing.
                framebuffer.depth_mask = True
                for factors in (DEPTH_ONLY, OVER):
                    self.context.blend_func = factors
                    for at in instances:
                        self._draw_batch(batches[at], [at], (None,))
                instances.clear()

    def _batches_by_depth(self, indices: list[int], behind_people: set[int]) -> dict[int, _Batch]:
        """Returns the batch of each mesh, from the nearest to the farthest."""
        draw_list, error_px = self.draw_list, self.settings.lod_error_px
        corners = self.view.to_camera(draw_list.corners[indices])
        # Each mesh's size in pixels where it comes nearest, even if the picture's edge cuts it off.
        edges = np.linalg.norm(corners[:, [1, 2, 4]] - corners[:, :1], axis=2).max(axis=1)
        sizes_px = edges * self.view.lens.fx / corners[..., 2].min(axis=1).clip(NEAR)
        order = np.lexsort((np.negative(indices), corners[..., 2].mean(axis=1)))
        meshes, items, is_mirrored = draw_list.meshes, draw_list.items, draw_list.is_mirrored
        return {
            at: _Batch(
                simplified(meshes[at], size_px, error_px),
                is_mirrored[at],
                items[at].unlit,
                at in behind_people,
                at if at in self.shadows else None,
            )
            for at, size_px in zip(np.take(indices, order).tolist(), sizes_px[order].tolist(), strict=True)
        }

    def _draw_batch(self, batch: _Batch, instances: list[int], cull_faces: tuple[str | None, ...]) -> None:
        """`cull_faces` has one entry for each pass of a mesh that is double-sided."""
        shader_pass = ShaderPass.COLOR_BEHIND_PEOPLE if batch.is_behind_people else ShaderPass.COLOR
        if shadow := self.shadows.get(instances[0]):
            self.drawer.bind_texture("shadow_map", shadow.texture)
            self.drawer.set_uniforms(map_from_anchor=shadow.map_from_anchor)
        variant = Variant(shader_pass, batch.unlit, bool(shadow), bool(self.shutter))
        for cull_face in cull_faces if batch.mesh.material.double_sided else ("back",):
            self.drawer.draw(self.draw_list, instances, variant, cull_face, batch.mesh)

    def _bind_people_mattes(self, area: Rectangle, size: tuple[int, int], indices: list[int]) -> set[int]:
        """Binds the mattes of the people in a tile, and returns the meshes that those people may hide."""
        draw_list, warp = self.draw_list, self.view.warp
        screen_area = warp.distorted_area(area) if self.cutouts else None
        cutouts = [cutout for cutout in self.cutouts if screen_area and cutout.area.within(screen_area)][:MAX_PEOPLE]
        if not cutouts:
            return set()
        planes = occlusion_planes(cutouts, self.view)
        is_behind = (draw_list.corners[indices] @ planes[:, :3].T + planes[:, 3]).max(axis=(1, 2)) > 0
        behind_people = {
            at for at, behind in zip(indices, is_behind, strict=True) if behind and not draw_list.items[at].is_worn
        }
        if behind_people:
            mattes = [warp.undistort(one.area, one.alpha, area, size) for one in cutouts]
            self.drawer.bind_texture("people_mattes", self.drawer.upload(cv2.merge(mattes)))
            self.drawer.set_uniforms(behind_from_anchor=planes)
        return behind_people


def _jitters(count: int) -> Floats:
    """Returns offsets within a pixel. They have no trend in time, which would lengthen or shorten a streak."""
    times = np.arange(count) - (count - 1) / 2
    offsets = np.outer(np.arange(count), R2_STEPS) % 1
    return np.asarray(offsets - offsets.mean(axis=0) - np.outer(times, times @ offsets) / (times @ times))


def occlusion_planes(cutouts: Sequence[Cutout], view: PinholeView) -> Floats:
    """Returns a plane for each person, which gives 0 for a point just in front of them and 1 for one just behind."""
    planes = np.zeros((MAX_PEOPLE, 4))
    for plane, cutout in zip(planes, cutouts, strict=False):
        away = normalized(np.subtract(cutout.standing_at, view.eye) * (1, 0, 1)) / PERSON_THICKNESS
        plane[:] = (*away, 0.5 - away @ cutout.standing_at)
    return planes


def _occluding_furniture(furniture: DrawList, area: Rectangle, boxes: Floats, view: PinholeView) -> list[int]:
    """Returns the furniture that may hide content. It skips the usual case: a table under it, seen from above."""
    lowest = min(boxes[..., 1].min(), view.eye[1])
    return [
        at
        for at, sides in enumerate(view.screen_areas(furniture.corners).tolist())
        if Rectangle(*sides).within(area) and furniture.highs[at, 1] > lowest + 1e-4
    ]
