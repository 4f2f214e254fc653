"""Plays a take through the frame pipeline, with the world and the scene as they were at each frame."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from nreal_observer.bridge.content.app_view_source import AppViewSource
from nreal_observer.bridge.content.mesh_source import MeshSource
from nreal_observer.bridge.graphics.paper import Paper
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.matte.person_matte import PersonMatte
from nreal_observer.bridge.offline.camera_path import PathLocator
from nreal_observer.bridge.offline.canvas import Framing, OutputCanvas, Size, scaled
from nreal_observer.bridge.offline.path_look import PathLook
from nreal_observer.bridge.offline.plan import RenderPlan
from nreal_observer.bridge.paint_out.anchor_hider import AnchorHider
from nreal_observer.bridge.pipeline.frame_pipeline import Composite, FramePipeline
from nreal_observer.bridge.pipeline.stages import CameraStages
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.take.app_streams import LayerReplay
from nreal_observer.bridge.take.records import WEARER
from nreal_observer.bridge.take.replay import Replay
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


class FrameSource(Protocol):
    """Chooses one camera's frame for each of the output's times."""

    def frame_at(self, t_ns: int) -> CameraFrame | None: ...


@dataclass(frozen=True)
class Readers:
    """What reads the take for one pass: its world, the apps' own pictures, and each camera's frames."""

    replay: Replay
    layers: Sequence[LayerReplay]
    frames: Mapping[int, FrameSource]

    @staticmethod
    def from_start(plan: RenderPlan, cameras: Iterable[int]) -> "Readers":
        layers = [LayerReplay(plan.timeline.take.folder, stream) for stream in plan.overrides.layer_streams()]
        return Readers(
            plan.overrides.start_replay(), layers, {one: plan.timeline.frame_selector(one) for one in cameras}
        )


class Playback:
    """One pass through a take. Ask it for frames in time order."""

    def __init__(
        self,
        plan: RenderPlan,
        canvas: OutputCanvas,
        readers: Readers,
        *,
        meshes: Mapping[int, MeshSource],
        mattes: Mapping[int, PersonMatte],
        has_logo: bool = True,
    ) -> None:
        """`canvas` is the plan's, or a smaller one for a preview."""
        timeline, overrides = plan.timeline, plan.overrides
        self._plan, self._timeline, self._overrides, self._canvas = plan, timeline, overrides, canvas
        self._meshes, self._mattes = meshes, mattes
        self._replay, self._layers, self._selectors = readers.replay, readers.layers, readers.frames
        world, histories = readers.replay.world, [layers.history for layers in readers.layers]
        self._sources: dict[int, AppViewSource] = {}
        stages = {}
        for camera, own in meshes.items():
            path = timeline.path_of(camera)
            content = self._sources[camera] = AppViewSource(own, world, histories.copy, nudges=overrides.nudges)
            stages[camera] = CameraStages(
                PathLocator(path),
                WorldPredictor(world, began_ns=timeline.began_ns),
                mattes[camera],
                content,
                AnchorHider(timeline.anchor),
                path.uprighter(),
                paper=Paper(timeline.anchor),
                look=PathLook(path, world) if path.look else None,
            )
        self._pipeline = FramePipeline(
            stages,
            overrides.scene_at(timeline.frame_times_ns[0]),
            Quality.BEST,
            logo=overrides.logo if has_logo else None,
            nudges=overrides.nudges,
            moves=overrides.moves,
            inset=plan.inset,
            exports_layers=plan.options.layers is not None,
        )
        self._scene: Scene | None = None
        self._last: dict[int, tuple[CameraFrame, Composite]] = {}  # by camera; used again while its frame repeats

    def draw(self, t_ns: int, *, allows_inset: bool) -> OutputFrame:
        """Returns the output's frame for this time."""
        canvas, (camera, has_inset) = self._canvas, self._timeline.cut_at(t_ns)
        self._pipeline.headset = self._timeline.headset_at(t_ns)
        if frame := self._selectors[camera].frame_at(t_ns):
            place = canvas.place_for(frame.size)
            if camera not in self._last:
                self._recall_light(camera, frame.t_ns, place.size)
            if camera not in self._last or self._last[camera][0] is not frame:
                self._pipeline.is_matte_on = self._overrides.has_matte_at(frame.t_ns)
                self._pipeline.hides_anchor = self._overrides.hides_anchor_at(frame.t_ns)
                resized = replace(frame, pixels=scaled(frame.rgb, place.size))
                self._last[camera] = (frame, self._composite(camera, resized))
            composite = self._last[camera][1]
        else:  # it is the wearer's view, or the camera has no frame at all
            place = Rectangle(0, 0, *canvas.whole)
            composite = replace(self._composite(camera, _black_frame(canvas.whole, t_ns), draws=False), location=None)
        picture = composite.between_bars.moved(place.left, place.top) if composite.between_bars else place
        crop_place = self._plan.crop_place_at(t_ns, canvas.shares_of(picture))
        framing = Framing(canvas, place, crop_place)
        rgb, shown = self._pipeline.make_programme(
            composite, wearer_view=camera == WEARER, inset=has_inset and allows_inset, reframe=framing.reframe
        )
        world = shown.world.nudged(self._overrides.nudges, self._overrides.moves)
        source_ns = frame.t_ns if frame else None
        source, is_located = self._sources[camera], isinstance(shown.location, Located)
        lacks_layer = source.lacks_wearer_layer if camera == WEARER else is_located and 0 in source.shares.values()
        return OutputFrame(t_ns, rgb, shown, framing=framing, world=world, source_ns=source_ns, lacks_layer=lacks_layer)

    def placeholder_keys(self, frame: OutputFrame) -> set[str]:
        """Returns the keys of the shown objects that have no model, neither in the scene nor from their app."""
        camera, world, scene = frame.composite.camera, self._replay.world, self._overrides.scene_at(frame.t_ns)
        unseen = [headset for headset, share in self._sources[camera].shares.items() if share]  # drawn by their apps
        unseen += [one.headset for one in world.streams.values() if frame.world.headset not in (None, one.headset)]
        hidden = {key for key, style in scene.objects.items() if not (style.visible or style.when)}
        return set(filter(self._meshes[camera].is_placeholder, world.keys_without_uploads(unseen) - hidden))

    def _recall_light(self, camera: int, t_ns: int, size: Size) -> None:
        """Measures the light in the last thumbnail that shows the anchor's paper, as a pass from the start has."""
        path, meshes = self._timeline.path_of(camera), self._meshes[camera]
        uprighter, paper = path.uprighter(), Paper(self._timeline.anchor)
        meshes.forget_light()
        for own_ns in sorted((own_ns for own_ns in path.thumbnails if own_ns < t_ns), reverse=True):
            frame = CameraFrame(path.thumbnails[own_ns], own_ns)
            frame, location = uprighter.put_right(frame, PathLocator(path).locate(frame))
            if isinstance(location, Located) and (white := paper.read(frame.rgb, location, own_ns)):
                meshes.measure_light(scaled(frame.rgb, size), self._timeline.scene_time(camera, own_ns), white)
                return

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
