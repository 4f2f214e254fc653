"""Plays a take through the frame pipeline, with the world and the scene as they were at each frame."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from nreal_observer.bridge.content.app_view_source import AppViewSource
from nreal_observer.bridge.content.mesh_source import MeshSource
from nreal_observer.bridge.graphics.paper import Paper
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.matte.person_matte import PersonMatte
from nreal_observer.bridge.offline.camera_path import PathLocator
from nreal_observer.bridge.offline.canvas import Framing, OutputCanvas, Size, scaled
from nreal_observer.bridge.offline.overrides import Overrides
from nreal_observer.bridge.offline.path_look import PathLook
from nreal_observer.bridge.offline.timeline import RenderTimeline
from nreal_observer.bridge.paint_out.anchor_hider import AnchorHider
from nreal_observer.bridge.pipeline.frame_pipeline import Composite, FramePipeline
from nreal_observer.bridge.pipeline.stages import CameraStages
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.take.records import WEARER
from nreal_observer.bridge.world.predictor import WorldPredictor, WorldSample
from nreal_observer.bridge.world.state import LOOKBACK_NS
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.devices.media.frames import CameraFrame


@dataclass(frozen=True)
class OutputFrame:
    """One finished frame of a render, and what it was made from."""

    t_ns: int
    rgb: Image
    composite: Composite
    framing: Framing
    world: WorldSample  # as it was drawn, so with the nudges
    source_ns: int | None  # the time of the camera's frame that it shows, if there is one
    lacks_layer: bool  # it shows the meshes of a headset that also drew itself, but not for this frame


class Playback:
    """One pass through a take. Ask it for frames in time order."""

    def __init__(
        self,
        timeline: RenderTimeline,
        overrides: Overrides,
        canvas: OutputCanvas,
        *,
        meshes: Mapping[int, MeshSource],
        mattes: Mapping[int, PersonMatte],
        quality: Quality,
        exports_layers: bool = False,
    ) -> None:
        self._timeline, self._overrides, self._canvas = timeline, overrides, canvas
        self._meshes, self._mattes = meshes, mattes
        self._replay = replay = overrides.start_replay()
        self._layers = overrides.start_layer_replays()
        histories = [layers.history for layers in self._layers]
        self._sources: dict[int, AppViewSource] = {}
        stages = {}
        for camera, own in meshes.items():
            path = timeline.path_of(camera)
            content = self._sources[camera] = AppViewSource(own, replay.world, histories.copy, nudges=overrides.nudges)
            stages[camera] = CameraStages(
                PathLocator(path),
                WorldPredictor(replay.world, began_ns=timeline.began_ns),
                mattes[camera],
                content,
                AnchorHider(timeline.anchor),
                path.uprighter(),
                paper=Paper(timeline.anchor),
                look=PathLook(path, replay.world) if path.look_meter and quality is Quality.BEST else None,
            )
        scene = overrides.scene_at(timeline.frame_times_ns[0])
        self._pipeline = FramePipeline(
            stages, scene, quality, logo=overrides.logo, nudges=overrides.nudges, exports_layers=exports_layers
        )
        self._scene: Scene | None = None
        self._selectors = {camera: timeline.frame_selector(camera) for camera in meshes}
        self._last: dict[int, tuple[CameraFrame, Composite]] = {}  # by camera; used again while its frame repeats

    def draw(self, t_ns: int, crop: Rectangle, *, allows_inset: bool) -> OutputFrame:
        """Returns the output's frame for this time."""
        canvas, (camera, has_inset) = self._canvas, self._timeline.cut_at(t_ns)
        if frame := self._selectors[camera].frame_at(t_ns):
            place = canvas.place_for(frame.size)
            if camera not in self._last or self._last[camera][0] is not frame:
                self._pipeline.is_matte_on = self._overrides.has_matte_at(frame.t_ns)
                self._pipeline.hides_anchor = self._overrides.hides_anchor_at(frame.t_ns)
                resized = replace(frame, pixels=scaled(frame.rgb, place.size))
                self._last[camera] = (frame, self._composite(camera, resized))
            composite = self._last[camera][1]
        else:  # it is the wearer's view, or the camera has no frame at all
            place = Rectangle(0, 0, *canvas.whole)
            composite = replace(self._composite(camera, _black_frame(canvas.whole, t_ns), draws=False), location=None)
        framing = Framing(canvas, place, crop)
        rgb, shown = self._pipeline.make_programme(
            composite, wearer_view=camera == WEARER, inset=has_inset and allows_inset, reframe=framing.reframe
        )
        world, source_ns = shown.world.nudged(self._overrides.nudges), frame.t_ns if frame else None
        source, is_located = self._sources[camera], isinstance(shown.location, Located)
        lacks_layer = source.lacks_wearer_layer if camera == WEARER else is_located and 0 in source.shares.values()
        return OutputFrame(t_ns, rgb, shown, framing=framing, world=world, source_ns=source_ns, lacks_layer=lacks_layer)

    def content_area(self, camera: int, t_ns: int) -> Rectangle | None:
        """Finds where on the canvas the content is, without decoding the camera's frame."""
        if not isinstance(location := self._timeline.path_of(camera).at(t_ns), Located):
            return None
        place = self._canvas.place_for((location.lens.width, location.lens.height))
        self._pipeline.is_matte_on = self._pipeline.hides_anchor = False
        drawing = self._composite(camera, _black_frame(place.size, t_ns)).drawing
        return drawing.area.moved(place.left, place.top) if drawing and drawing.area else None

    def placeholder_keys(self, camera: int) -> set[str]:
        """Returns the keys of the present objects that have no model, neither in the scene nor from their app."""
        shown_as_layers = [headset for headset, share in self._sources[camera].shares.items() if share]
        return set(
            filter(self._meshes[camera].is_placeholder, self._replay.world.keys_without_uploads(shown_as_layers))
        )

    def _composite(self, camera: int, frame: CameraFrame, *, draws: bool = True) -> Composite:
        if (scene := self._overrides.scene_at(frame.t_ns)) is not self._scene:
            self._scene = scene
            self._pipeline.set_scene(scene)
            for matte in self._mattes.values():
                matte.restyle(scene.matte)
        # After a cut to a camera that is in a long gap, its last frame is older than the world still remembers.
        scene_ns = max(self._timeline.scene_time(camera, frame.t_ns), self._replay.forgotten_ns - LOOKBACK_NS // 2)
        self._replay.advance_to(scene_ns)
        for layers in self._layers:
            layers.advance_to(scene_ns)
        return self._pipeline.composite(self._pipeline.locate(camera, frame, scene_ns), draws=draws)


def _black_frame(size: Size, t_ns: int) -> CameraFrame:
    return CameraFrame(np.zeros((size[1], size[0], 3), np.uint8), t_ns)
