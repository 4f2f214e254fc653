"""Draws the objects as meshes on this machine, with OpenGL."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from msgspec import structs

from nreal_observer.bridge.content.background_loader import BackgroundLoader
from nreal_observer.bridge.content.meshes import MeshContent
from nreal_observer.bridge.content.motion import Later
from nreal_observer.bridge.content.source import ContentView, PreparedContent
from nreal_observer.bridge.graphics.drawing import Drawing
from nreal_observer.bridge.graphics.light import Light, LightMeter, PaperWhite
from nreal_observer.bridge.graphics.renderer import Environment, Renderer
from nreal_observer.bridge.graphics.reprojection import FurnitureDepth
from nreal_observer.bridge.graphics.view import PinholeView
from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.layer import Layer, Rectangle
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.models.props import wearer_lens
from nreal_observer.bridge.scene.model_summary import ModelSummary
from nreal_observer.bridge.scene.reader import Scene, is_head
from nreal_observer.bridge.world.predictor import Placement, WorldSample
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.devices.shim.batches import is_input


class MeshSource:
    """Draws the scene's models and the meshes that apps upload, for one camera.

    Use it on the thread that made it, which owns its OpenGL context. It raises UserError for a broken first scene.
    """

    def __init__(self, scene: Scene, warn: Callable[[str], None], loader: BackgroundLoader | None = None) -> None:
        self._meshes = MeshContent(scene, warn, loader)
        self._meter = LightMeter()
        self._renderer = Renderer()

    def measure_light(self, rgb: Image, scene_ns: int, paper: PaperWhite | None) -> None:
        self._meter.read(rgb, scene_ns, paper)

    def forget_light(self) -> None:
        """Starts the light's estimate anew, so that a still does not depend on the frames that were drawn before."""
        self._meter = LightMeter()

    def match_white(self, layer: Layer) -> None:
        """Scales the colours that an app has drawn, in place, so that its white looks like the anchor's paper."""
        scene, white = self._meshes.scene, self._meter.white
        if scene.light.match and not scene.is_hologram and white.min() < 254 / 255:
            layer.rgba[:] = cv2.transform(layer.rgba, np.diag([*white, 1]))

    def prepare(self, view: ContentView, opacities: Mapping[str, float] | None = None) -> PreparedContent:
        """`opacities` names the headsets whose apps draw themselves. Their meshes fade, but still cast shadows."""
        meshes, scene, located, opacities = self._meshes, self._meshes.scene, view.located, opacities or {}
        meshes.hides_glasses = not view.is_matte_guessed
        self._meter.is_in_use = True
        # A hologram gives its own light, whatever the room's.
        light = Light(scene.light) if scene.is_hologram else self._meter.light(scene.light)
        environment = Environment(light, meshes.room, view.quality, located.opacity, scene.is_hologram, view.look)
        groups: dict[float, list[Placement]] = {1.0: []}
        for one in view.world.placements:
            opacity = 1.0 if is_head(one.key) or is_input(one.key) else opacities.get(one.headset, 1.0)
            if opacity or one.parts is not None or not meshes.is_placeholder(one.key):
                groups.setdefault(opacity, []).append(one)
        meshes.check_camera(groups[1.0], located.anchor_from_camera.position)
        casters, visible, later = [], [], None
        if view.later_world:
            seconds = (view.later_world.t_ns - view.world.t_ns) / SECOND
            later = Later({one.id: one for one in view.later_world.placements}, seconds)
        for opacity, placements in groups.items():
            for item in meshes.items(placements, view.world.assets, located.lens, located.anchor_from_camera, later):
                casters.append(item)
                if opacity:
                    visible.append(
                        structs.replace(item, tint=(*item.tint[:3], opacity * item.tint[3])) if opacity < 1 else item
                    )
        plan = self._renderer.plan(visible, located.lens, located.anchor_from_camera, environment)
        if len(groups) == 1:
            return PreparedContent(plan.area, partial(self._renderer.render_plan, plan))
        shadows = self._renderer.plan(casters, located.lens, located.anchor_from_camera, environment, has_tiles=False)
        plan = replace(plan, shadow_tiles=[])

        def draw(people: Sequence[Cutout]) -> Drawing:
            drawing = self._renderer.render_plan(plan, people)
            return replace(drawing, shadows=self._renderer.render_plan(shadows, people).shadows)

        areas = list(filter(None, [plan.area, shadows.area]))
        return PreparedContent(Rectangle.around(areas) if areas else None, draw)

    def view_of(self, located: Located) -> PinholeView:
        return self._renderer.view_of(located.lens, located.anchor_from_camera)

    def furniture_depth(self, view: PinholeView, lowest: float) -> FurnitureDepth | None:
        """Returns a function for the furniture's depth, unless all of it is below the camera and this height."""
        furniture = self._meshes.room.furniture
        may_hide = len(furniture) and furniture.corners[..., 1].max() > min(lowest, view.eye[1])
        return partial(self._renderer.furniture_depth, furniture, view) if may_hide else None

    @property
    def is_hologram(self) -> bool:
        return self._meshes.scene.is_hologram

    def draw_aids(self, view: ContentView) -> Drawing | None:
        if not (items := list(self._meshes.aids(view.world.placements))):
            return None
        environment = Environment(self._plain_light(), quality=view.quality, opacity=view.located.opacity)
        return self._renderer.render(items, view.located.lens, view.located.anchor_from_camera, environment)

    def draw_wearer_view(self, world: WorldSample, size: tuple[int, int], quality: Quality) -> Image | None:
        if (head := next(iter(world.heads), None)) is None:
            return None
        lens = wearer_lens(size)
        others = [one for one in world.placements if not (is_head(one.key) and one.headset == head.headset)]
        items = self._meshes.items(others, world.assets, lens, head.pose)
        rgb = np.zeros((*size[::-1], 3), np.uint8)
        self._renderer.render(items, lens, head.pose, Environment(self._plain_light(), quality=quality)).blend_onto(rgb)
        return rgb

    def preload(self, scene: Scene) -> None:
        self._meshes.preload(scene)

    def set_scene(self, scene: Scene) -> None:
        """Reads only the models that have changed. A model that is now broken gives a warning, and stays as it was."""
        self._meshes.set_scene(scene)

    def is_placeholder(self, key: str) -> bool:
        """Tells whether an object of this key is drawn as a placeholder, unless its app uploads meshes."""
        return self._meshes.is_placeholder(key)

    def summaries(self) -> list[ModelSummary]:
        return self._meshes.summaries()

    def broken_models(self) -> list[tuple[str, str]]:
        return self._meshes.broken_models()

    def warm_up(self, quality: Quality) -> None:
        """Makes the graphics driver compile the scene's shaders now, as that would stall the first live frames."""
        self._renderer.warm_up(self._meshes.warm_up_items(), self._meshes.room, quality)

    def close(self) -> None:
        self._renderer.close()

    def _plain_light(self) -> Light:
        return Light(self._meshes.scene.light)
