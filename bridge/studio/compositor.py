"""Draws the stage for one located picture. It reads no clock and no socket."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.matte.cutout import Cutout
from nreal_observer.bridge.matte.wearers import Wearers
from nreal_observer.bridge.render.black_bars import BarFinder
from nreal_observer.bridge.render.drawing import Drawing
from nreal_observer.bridge.render.layer import Rectangle
from nreal_observer.bridge.render.light import Light, LightMeter
from nreal_observer.bridge.render.props import DIAGONAL_FOV_DEGREES
from nreal_observer.bridge.render.quality import Quality
from nreal_observer.bridge.render.renderer import Renderer, Setting
from nreal_observer.bridge.scene import Scene, is_head
from nreal_observer.bridge.studio.content import Content
from nreal_observer.bridge.studio.stage import Placement, Stage
from nreal_observer.calibration.lens import Lens
from nreal_observer.calibration.tracking.solve import Located

__all__ = ["Compositor", "Drawing", "Quality"]


class Compositor:
    """Use it from the thread that made it. Raises UserError if a model that the scene names is broken."""

    def __init__(self, scene: Scene, warn: Callable[[str], None]) -> None:
        self.quality = Quality.LIVE
        self._content = Content(scene, warn)
        self.wearers = Wearers(scene.matte, warn)
        self.bars = BarFinder()
        self._meter = LightMeter()
        self._placed: tuple[Stage, int, list[Placement]] | None = None
        self._renderer = Renderer()

    def set_scene(self, scene: Scene) -> None:
        """Reads only the models that have changed. One that is broken is warned of, and stays as it was."""
        if scene.matte != self._content.scene.matte:
            self.wearers.restyle(scene.matte)
        self._content.set_scene(scene)

    def draw(
        self,
        rgb: NDArray[np.uint8],
        t_ns: int,
        located: Located,
        stage: Stage,
        matte: bool = True,
        whole_matte: bool = False,
    ) -> Drawing:
        """The wearers are outlined only where they may hide something, unless `whole_matte` asks for all of them."""
        content, scene, camera = self._content, self._content.scene, located.anchor_from_camera
        height, width, _ = rgb.shape
        lens = _lens_for(rgb, located)
        placements = stage.placements_at(t_ns)
        self._placed = (stage, t_ns, placements)
        self.keep_learning(rgb, t_ns)
        self.wearers.quality = self.quality
        content.hides_glasses = self.wearers.status.method != "body"  # a guessed shape may be on nobody

        def find_wearers(wanted: Rectangle | None) -> Sequence[Cutout]:
            heads = [one.pose for one in placements if is_head(one.key)]
            wanted = Rectangle(0, 0, width, height) if whole_matte else wanted
            return self.wearers.cutouts(rgb, t_ns, located, heads, scene.floor, wanted) if matte else ()

        # A hologram gives its own light, whatever the room's.
        light = Light(scene.light) if scene.is_hologram else self._meter.light(scene.light)
        setting = Setting(light, content.room, self.quality, located.opacity, scene.is_hologram, find_wearers)
        items = list(content.items(placements, stage.assets, lens, camera))
        return self._between_bars(self._renderer.render(items, lens, camera, setting))

    def draw_aids(self, rgb: NDArray[np.uint8], t_ns: int, located: Located, stage: Stage) -> Drawing | None:
        """The glasses and view cones that the scene leaves to the operator's previews. None if there are none."""
        if not (items := list(self._content.aids(self._placements_at(stage, t_ns)))):
            return None
        setting = Setting(Light(self._content.scene.light), quality=self.quality, opacity=located.opacity)
        return self._between_bars(
            self._renderer.render(items, _lens_for(rgb, located), located.anchor_from_camera, setting)
        )

    def warm_up(self) -> None:
        """Has the graphics driver compile what the scene needs, which would otherwise stall the first live pictures."""
        content = self._content
        self._renderer.warm_up(content.samples(), content.room, self.quality)

    def keep_learning(self, rgb: NDArray[np.uint8], t_ns: int) -> None:
        """Call it for a picture that is not drawn on, so that the light and the black bars are right when one is."""
        self.bars.update(rgb)
        area = self.bars.area
        self._meter.read(rgb[area.slices] if area else rgb, t_ns)

    def draw_wearer_view(
        self, stage: Stage, t_ns: int, size: tuple[int, int], headset: str | None = None
    ) -> NDArray[np.uint8] | None:
        """What the glasses show, on black. None if that headset, or with no name any headset, has no head."""
        placements = self._placements_at(stage, t_ns)
        head = next((one for one in placements if is_head(one.key) and headset in (None, one.headset)), None)
        if head is None:
            return None
        lens = Lens.centred(*size, math.hypot(*size) / 2 / math.tan(math.radians(DIAGONAL_FOV_DEGREES) / 2))
        others = [one for one in placements if not (is_head(one.key) and one.headset == head.headset)]
        items = list(self._content.items(others, stage.assets, lens, head.pose))
        rgb = np.zeros((*size[::-1], 3), np.uint8)
        setting = Setting(Light(self._content.scene.light), quality=self.quality)
        self._renderer.render(items, lens, head.pose, setting).blend_onto(rgb)
        return rgb

    def unmodelled(self, stage: Stage) -> set[str]:
        """The keys that are drawn as placeholders."""
        lives = (life for life in stage.lives.values() if not life.has_had_parts)
        keys = {life.added.key for life in lives if life.added and life.added.parent is None}
        return set(filter(self._content.is_placeholder, keys))

    def close(self) -> None:
        self._renderer.close()

    def _between_bars(self, drawing: Drawing) -> Drawing:
        area = self.bars.area
        return drawing.clipped_to(area) if area else drawing

    def _placements_at(self, stage: Stage, t_ns: int) -> list[Placement]:
        # Asking the stage twice for one time would upset its easing of the next picture.
        if self._placed is None or self._placed[:2] != (stage, t_ns):
            self._placed = (stage, t_ns, stage.placements_at(t_ns))
        return self._placed[2]


def _lens_for(rgb: NDArray[np.uint8], located: Located) -> Lens:
    lens, (height, width, _) = located.lens, rgb.shape
    return lens if (lens.width, lens.height) == (width, height) else lens.resized(width, height)
