"""Renders items as a located camera sees them. Only the rectangles that hold them are drawn and read back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import cv2

from nreal_observer.bridge.matte.cutout import Cutout
from nreal_observer.bridge.render.batch import Batch
from nreal_observer.bridge.render.canvases import Canvases
from nreal_observer.bridge.render.context import create_context, is_software
from nreal_observer.bridge.render.drawing import Drawing
from nreal_observer.bridge.render.layer import Layer, Rectangle
from nreal_observer.bridge.render.light import Light
from nreal_observer.bridge.render.model import Item
from nreal_observer.bridge.render.painter import Painter
from nreal_observer.bridge.render.quality import CARD_EFFORTS, EFFORTS, Quality
from nreal_observer.bridge.render.shadows import Room, Shadows, past_wearers
from nreal_observer.bridge.render.tile import Tiles, wearer_planes
from nreal_observer.bridge.render.view import View, around, tiles_of
from nreal_observer.bridge.render.warp import Warp
from nreal_observer.calibration.lens import Lens
from nreal_observer.calibration.pose import Pose

TILE_OVERHEAD = 25_000  # pixels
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
        light, room = setting.light, setting.room
        tiles = tiles_of(batch.areas(view), TILE_OVERHEAD)
        has_shadows = effort.shadow_step and light.style.shadow and not setting.is_additive
        shadow_tiles = self._shadows.tiles(batch, room, light, view) if room and has_shadows else []
        drawn = [area for area, _ in tiles + shadow_tiles]
        cutouts = setting.find_wearers(view.warp.area_showing(around(drawn)) if drawn else None)
        cutouts = sorted(cutouts, key=lambda cutout: math.dist(cutout.standing_at, view.eye))

        layers, shadows = [], []
        with self._context:
            self._painter.set_effort(effort)
            self._painter.share(
                lighting=light.columns().T, eye=view.eye, behind_from_anchor=wearer_planes(cutouts, view)
            )
            for tile in shadow_tiles:
                assert room
                ideal = self._shadows.draw(tile, batch, room, light, view, effort)
                if bent := ideal and view.warp.bend(*ideal):
                    shadows.append(past_wearers(*bent, cutouts))
            furniture = room.furniture if room else NOTHING
            content = Tiles(self._context, self._canvases, self._painter, batch, furniture, cutouts, view, effort)
            for area, members in tiles:
                if bent := view.warp.bend(area, content.draw(area, members)):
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

    def warm_up(self, items: Sequence[Item], room: Room, quality: Quality) -> None:
        """Draws things at the origin in a small tile and in a large one, as each has programs of its own."""
        camera = Pose((0, 0, 2))
        for side in (64, 512):
            self.render(items, Lens.centred(side, side, side), camera, Setting(room=room, quality=quality))

    def close(self) -> None:
        self._context.release()

    def _view(self, lens: Lens, anchor_from_camera: Pose) -> View:
        if not lens.is_distorted:  # as the wearer's is, which must not push the camera's out
            return View(lens, Warp(lens), anchor_from_camera)
        if self._warp is None or self._warp[0] != lens:
            self._warp = (lens, Warp(lens))
        return View(lens, self._warp[1], anchor_from_camera)
