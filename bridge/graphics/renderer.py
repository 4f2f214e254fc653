"""Renders items as a located camera sees them. Only the rectangles that hold them are drawn and read back."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.graphics.content_shadows import ContentShadowRenderer
from nreal_observer.bridge.graphics.context import create_context, is_software
from nreal_observer.bridge.graphics.draw_list import DrawList
from nreal_observer.bridge.graphics.drawing import Drawing
from nreal_observer.bridge.graphics.furniture_depth import FurnitureDepthRenderer
from nreal_observer.bridge.graphics.light import Light
from nreal_observer.bridge.graphics.mesh_drawer import MeshDrawer
from nreal_observer.bridge.graphics.render_targets import RenderTargets
from nreal_observer.bridge.graphics.shadows import Room, ShadowRenderer, find_shadow_tiles, remove_from_people
from nreal_observer.bridge.graphics.shutter import Shutter
from nreal_observer.bridge.graphics.tile_renderer import TileRenderer, occlusion_planes
from nreal_observer.bridge.graphics.view import PinholeView, Tile, merge_into_tiles
from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.layer import Layer, Rectangle
from nreal_observer.bridge.imaging.quality import GPU_SETTINGS, SOFTWARE_SETTINGS, Quality
from nreal_observer.bridge.imaging.warp import Warp, warp_of
from nreal_observer.bridge.look.camera_look import PIXEL_VARIANCE, RESAMPLING_VARIANCE, FrameLook
from nreal_observer.bridge.models.model import Item, matrix_of
from nreal_observer.bridge.models.primitives import plane
from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose

logger = logging.getLogger(__name__)

TILE_OVERHEAD = 25_000  # one more tile costs as much as this many pixels
EMPTY = DrawList([])


@dataclass(frozen=True)
class Environment:
    """Everything that affects a rendering, besides its content and its camera."""

    light: Light = field(default_factory=Light)
    room: Room | None = None  # without a room, there are no shadows
    quality: Quality = Quality.BEST
    opacity: float = 1.0
    is_additive: bool = False  # the hologram look: the content only adds light, so its alpha is 0
    look: FrameLook | None = None  # without one, the content is sharp and clean


@dataclass(frozen=True)
class RenderPlan:
    """The tiles that one picture needs. They are known before the drawing, so that people are looked for only there."""

    view: PinholeView
    lens: Lens
    draw_list: DrawList
    environment: Environment
    tiles: list[Tile]
    shadow_tiles: list[Tile]
    has_shadows: bool
    shutter: Shutter | None
    streaks_px: Floats  # how far each mesh moves during the exposure

    @property
    def area(self) -> Rectangle | None:
        """The part of the camera's picture that holds the content and its shadows."""
        areas = [area for area, _ in self.tiles + self.shadow_tiles]
        return self.view.warp.distorted_area(Rectangle.around(areas)) if areas else None


class Renderer:
    """Draws content and its shadows with an OpenGL context of its own. Use it only on the thread that made it."""

    def __init__(self) -> None:
        self._context = context = create_context()
        with context:
            self.description = str(context.info["GL_RENDERER"])
            in_software = is_software(context)
        logger.info("OpenGL renderer: %s", self.description)
        self._settings = SOFTWARE_SETTINGS if in_software else GPU_SETTINGS
        self._drawer = MeshDrawer(context, self._settings[Quality.BEST], anisotropy=1 if in_software else 8)
        self._targets = RenderTargets(context)
        self._warp: tuple[Lens, Warp] | None = None
        self._furniture_depth: FurnitureDepthRenderer | None = None

    def render(self, items: Sequence[Item], lens: Lens, anchor_from_camera: Pose, environment: Environment) -> Drawing:
        """Draws items that no person hides."""
        return self.render_plan(self.plan(items, lens, anchor_from_camera, environment), ())

    def plan(
        self,
        items: Sequence[Item],
        lens: Lens,
        anchor_from_camera: Pose,
        environment: Environment,
        *,
        has_tiles: bool = True,
    ) -> RenderPlan:
        """Finds the tiles that the items and their shadows cover, or only the shadows'. It draws nothing."""
        view, draw_list = self.view_of(lens, anchor_from_camera), DrawList(items) if items else EMPTY
        has_tiles &= bool(items)
        light, room, settings = environment.light, environment.room, self._settings[environment.quality]
        shutter = Shutter.of(environment.look, view)
        streaks_px, reaches_px = shutter.mesh_motion(draw_list) if shutter else (np.zeros(len(draw_list)), None)
        tiles = merge_into_tiles(draw_list.areas(view, reaches_px), TILE_OVERHEAD) if has_tiles else []
        has_shadows = bool(
            room and items and settings.shadow_step and light.style.shadow and not environment.is_additive
        )
        shadow_tiles = find_shadow_tiles(draw_list, room, light, view) if room and has_shadows else []
        return RenderPlan(view, lens, draw_list, environment, tiles, shadow_tiles, has_shadows, shutter, streaks_px)

    def render_plan(self, plan: RenderPlan, cutouts: Sequence[Cutout]) -> Drawing:
        """Draws a plan's tiles, without the parts that the people in `cutouts` hide."""
        view, draw_list, environment = plan.view, plan.draw_list, plan.environment
        light, room, settings = environment.light, environment.room, self._settings[environment.quality]
        cutouts = sorted(cutouts, key=lambda cutout: math.dist(cutout.standing_at, view.eye))

        if not (plan.tiles or plan.shadow_tiles):
            return Drawing((plan.lens.width, plan.lens.height), cutouts=cutouts)
        layers, shadows = [], []
        with self._context:
            tools = self._context, self._targets, self._drawer, draw_list
            self._drawer.set_settings(settings)
            self._drawer.set_uniforms(
                lighting=light.uniform().T, eye=view.eye, behind_from_anchor=occlusion_planes(cutouts, view)
            )
            if room:
                shadow_renderer = ShadowRenderer(*tools, room, light, view, settings, plan.shutter)
                for area, casters in plan.shadow_tiles:
                    if (ideal := shadow_renderer.draw(area, casters)) and (distorted := view.warp.distort(*ideal)):
                        shadows.append(remove_from_people(*distorted, cutouts))
            furniture = room.furniture if room else EMPTY
            in_view = [at for _, indices in plan.tiles for at in indices]
            received = ContentShadowRenderer(*tools, light, view, settings).draw(in_view) if plan.has_shadows else {}
            tile_renderer = TileRenderer(*tools, furniture, cutouts, view, settings, received, plan.shutter)
            for area, indices in plan.tiles:
                rgba = tile_renderer.draw(area, indices, plan.streaks_px[indices].max())
                if distorted := view.warp.distort(area, rgba):
                    layers.append(Layer(*distorted))
            self._context.gc()

        if look := environment.look:
            own_variance = PIXEL_VARIANCE + RESAMPLING_VARIANCE * plan.lens.is_distorted
            layers = [look.finish(layer, view.picture, own_variance) for layer in layers]
        for layer in layers:
            for shadow in shadows:
                shadow.move_into(layer)
            if environment.is_additive:
                layer.rgba[..., 3] = 0
        if environment.opacity < 1:
            for pixels in [layer.rgba for layer in layers] + [shadow.darkness for shadow in shadows]:
                pixels[:] = cv2.convertScaleAbs(pixels, alpha=max(environment.opacity, 0))
        return Drawing((plan.lens.width, plan.lens.height), layers, shadows, cutouts)

    def furniture_depth(self, furniture: DrawList, view: PinholeView, area: Rectangle) -> NDArray[np.float32]:
        """Returns the furniture's inverse depth in an area of the ideal image. It is 0 where there is none."""
        with self._context:
            if self._furniture_depth is None or self._furniture_depth.furniture is not furniture:
                self._furniture_depth = FurnitureDepthRenderer(self._context, self._targets, furniture)
            return self._furniture_depth.draw(view, area)

    def warm_up(self, items: Sequence[Item], room: Room, quality: Quality) -> None:
        """Draws items at the origin in a small tile and in a large one, as each size has its own shader variants.

        So has an item in another's shadow, so each is also drawn under a roof.
        """
        camera, environment = Pose((0, 0, 2)), Environment(room=room, quality=quality)
        roof = Item((plane(),), matrix_of(Pose((0, 1, 0)), 4), unlit=True, shadow=True)
        for side, item, others in product((64, 512), items, ([], [roof])):
            self.render([item, *others], Lens.centred(side, side, side), camera, environment)

    def close(self) -> None:
        self._context.release()

    def view_of(self, lens: Lens, anchor_from_camera: Pose) -> PinholeView:
        if not lens.is_distorted:  # as the wearer's view is, which must not evict the camera's cached warp
            return PinholeView(lens, Warp(lens), anchor_from_camera)
        if self._warp is None or self._warp[0] != lens:
            self._warp = (lens, warp_of(lens))
        return PinholeView(lens, self._warp[1], anchor_from_camera)
