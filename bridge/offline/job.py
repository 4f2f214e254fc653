"""Runs one render, from the take to the files. It reads no clock: the same take and options give the same frames."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from nreal_observer.bridge.content.mesh_source import MeshSource
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.matte.person_matte import PersonMatte
from nreal_observer.bridge.matte.status import WITHOUT_MODELS
from nreal_observer.bridge.offline.canvas import OutputCanvas
from nreal_observer.bridge.offline.crop import follow_content
from nreal_observer.bridge.offline.options import RenderOptions
from nreal_observer.bridge.offline.overrides import Overrides
from nreal_observer.bridge.offline.people import render_finder
from nreal_observer.bridge.offline.playback import Playback
from nreal_observer.bridge.offline.render_outputs import Exporter
from nreal_observer.bridge.offline.review import RenderReview
from nreal_observer.bridge.offline.timeline import RenderCallbacks, RenderTimeline
from nreal_observer.bridge.take.damage import damage_lines
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.records import WEARER
from nreal_observer.bridge.world.predictor import WorldPredictor
from nreal_observer.calibration.base.errors import printable
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.devices.media.frames import CameraFrame

CHECK_MODELS_EVERY_FRAMES = 30


@dataclass(frozen=True)
class RenderResult:
    """The summary of a finished render."""

    frames: int
    seconds: float
    size: tuple[int, int]
    faults: list[str]  # what makes the render unfit to use, such as no content or frozen frames


class RenderJob:
    """Renders one take. It finds everything that can be wrong with the options before the long work starts."""

    def __init__(self, take: Take, options: RenderOptions, callbacks: RenderCallbacks) -> None:
        self._take, self._options, self._callbacks = take, options, callbacks
        for line in damage_lines(take.damage):
            callbacks.warn(line)
        self._overrides = Overrides(take, options, callbacks.warn)
        self._timeline = RenderTimeline(take, options, callbacks)
        self._canvas = OutputCanvas.planned(self._timeline.size, options.size, options.crop)
        self._first_scene = self._overrides.scene_at(self._timeline.frame_times_ns[0])

    def run(self) -> RenderResult:
        """Locates the cameras, plans the crop, learns the backgrounds, and then draws and writes each frame."""
        timeline, warn = self._timeline, self._callbacks.warn
        with ExitStack() as stack:
            cameras = dict.fromkeys(timeline.cut_at(t_ns)[0] for t_ns in timeline.frame_times_ns)
            meshes = {one: stack.enter_context(closing(MeshSource(self._first_scene, warn))) for one in cameras}
            mattes = {camera: self._open_matte(camera) for camera in cameras}
            timeline.locate()
            crops = self._plan_crops(mattes)
            for camera, matte in mattes.items():
                self._learn_background(camera, matte)
            for problem in {matte.model_problem for matte in mattes.values()} - {""}:
                self._callbacks.inform(f"{problem} {WITHOUT_MODELS}")
            exporter = Exporter(stack, self._options, timeline)
            faults = self._draw(meshes, mattes, crops, exporter)
            exporter.finish()
        return RenderResult(len(crops), float(len(crops) / timeline.rate), self._canvas.shown, faults)

    def _open_matte(self, camera: int) -> PersonMatte:
        finder = None if camera == WEARER else render_finder(self._timeline, self._overrides, camera)
        return PersonMatte(self._first_scene.matte, self._callbacks.warn, finder)

    def _plan_crops(self, mattes: Mapping[int, PersonMatte]) -> list[Rectangle]:
        """Returns the crop of each frame. A crop follows the content, which a quick first pass finds."""
        timeline, canvas = self._timeline, self._canvas
        if canvas.shown == canvas.whole:
            return [Rectangle(0, 0, *canvas.whole)] * len(timeline.frame_times_ns)
        with closing(MeshSource(self._first_scene, self._callbacks.warn)) as source:
            meshes = dict.fromkeys(mattes, source)
            playback = Playback(timeline, self._overrides, canvas, meshes=meshes, mattes=mattes, quality=Quality.LOWEST)
            return follow_content(timeline, canvas, playback.content_area, self._callbacks.progress)

    def _learn_background(self, camera: int, matte: PersonMatte) -> None:
        """Gives a matte the take's stored background, and thumbnails from the whole take to learn from."""
        path = self._timeline.path_of(camera)
        if stored := self._take.files.backgrounds.get(camera):
            # The first release learned the background without stretching pixels that are not square.
            first = None if self._take.cameras[camera].has_square_pixels else next(iter(path.thumbnails.values()), None)
            matte.load_plate(stored, None if first is None else (first.shape[1], first.shape[0]))
        replay, samples = self._overrides.start_replay(), []
        predictor, uprighter = WorldPredictor(replay.world), path.uprighter()
        for t_ns, rgb in path.thumbnails.items():
            frame, location = uprighter.put_right(CameraFrame(rgb, t_ns), path.at(t_ns))
            if isinstance(location, Located):
                replay.advance_to(scene_ns := self._timeline.scene_time(camera, t_ns))
                samples.append((frame.rgb, location, [head.pose for head in predictor.sample(scene_ns).heads]))
        # The background is learned with the first scene that needs it, which may be a later edit.
        scenes = map(self._overrides.scene_at, self._timeline.frame_times_ns)
        scene = next((one for one in scenes if one.matte.chosen in ("auto", "background", "model")), self._first_scene)
        matte.restyle(scene.matte)
        matte.learn_from_take(samples, scene.floor)

    def _draw(
        self,
        meshes: Mapping[int, MeshSource],
        mattes: Mapping[int, PersonMatte],
        crops: Sequence[Rectangle],
        exporter: Exporter,
    ) -> list[str]:
        """Draws and writes every frame. Returns the faults of the result."""
        timeline, callbacks = self._timeline, self._callbacks
        playback = Playback(
            timeline,
            self._overrides,
            self._canvas,
            meshes=meshes,
            mattes=mattes,
            quality=Quality.BEST,
            exports_layers=self._options.layers is not None,
        )
        review = RenderReview(self._take, timeline, self._overrides.headsets)
        placeholders: set[str] = set()
        for index, (t_ns, crop) in enumerate(zip(timeline.frame_times_ns, crops, strict=True)):
            callbacks.progress("Drawing", index / len(crops))
            frame = playback.draw(t_ns, crop, allows_inset=self._options.out is not None)
            exporter.add(frame)
            review.add(frame)
            if index % CHECK_MODELS_EVERY_FRAMES == 0:
                placeholders.update(playback.placeholder_keys(frame.composite.camera))
        for text in review.warnings():
            callbacks.warn(text)
        if placeholders:
            keys = ", ".join(map(printable, sorted(placeholders)))
            callbacks.warn(f"No model for {keys}, drawn as placeholders. Give --scene or --models.")
        return list(review.faults())
