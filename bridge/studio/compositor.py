"""Draws the stage for one located picture. It reads no clock and no socket."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.render.drawing import Drawing
from nreal_observer.bridge.render.quality import Quality
from nreal_observer.bridge.render.renderer import Renderer
from nreal_observer.bridge.scene import Scene, is_head
from nreal_observer.bridge.studio.content import Content
from nreal_observer.bridge.studio.stage import Stage
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.lens import Lens
from nreal_observer.calibration.tracking.solve import Located

__all__ = ["Compositor", "Drawing", "Quality"]


class Compositor:
    """Use it from the thread that made it."""

    def __init__(self, scene: Scene, warn: Callable[[str], None]) -> None:
        self.quality = Quality.LIVE
        self._warn = warn
        self._scene = scene
        self._content = Content(scene, warn)
        self._renderer = Renderer()

    def set_scene(self, scene: Scene) -> None:
        try:
            self._content, self._scene = Content(scene, self._warn), scene
        except UserError as error:
            self._warn(str(error))

    def draw(self, rgb: NDArray[np.uint8], t_ns: int, located: Located, stage: Stage, matte: bool = True) -> Drawing:
        lens, camera = located.lens, located.anchor_from_camera
        placements = [replace(one, opacity=one.opacity * located.opacity) for one in stage.placements_at(t_ns)]
        layer = self._renderer.draw(list(self._content.items(placements, stage.assets, lens, camera)), lens, camera)
        return Drawing((lens.width, lens.height), [layer] if layer else [], [], layer.area if layer else None)

    def keep_learning(self, rgb: NDArray[np.uint8], t_ns: int) -> None:
        """For a picture that is not located."""

    def draw_wearer_view(
        self, stage: Stage, t_ns: int, size: tuple[int, int], headset: str | None = None
    ) -> NDArray[np.uint8] | None:
        placements = stage.placements_at(t_ns)
        head = next((one for one in placements if is_head(one.key)), None)
        if head is None:
            return None
        lens = Lens.centred(*size, 1.025 * float(np.hypot(*size)))
        items = self._content.items([one for one in placements if one is not head], stage.assets, lens, head.pose)
        rgb = np.zeros((*size[::-1], 3), np.uint8)
        if layer := self._renderer.draw(list(items), lens, head.pose):
            layer.blend_onto(rgb)
        return rgb

    def unmodelled(self, stage: Stage) -> set[str]:
        """The keys that are drawn as placeholders."""
        lives = (life for life in stage.lives.values() if not life.has_had_parts)
        keys = {life.added.key for life in lives if life.added and life.added.parent is None}
        return {key for key in keys if not is_head(key) and not getattr(self._scene.style_of(key), "model", None)}

    def close(self) -> None:
        self._renderer.close()
