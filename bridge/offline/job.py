"""Runs one render, from the take to the files. It reads no clock: the same take and options give the same frames."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

import cv2

from nreal_observer.bridge.content.mesh_source import MeshSource
from nreal_observer.bridge.matte.person_matte import PersonMatte
from nreal_observer.bridge.matte.status import WITHOUT_MODELS
from nreal_observer.bridge.offline.canvas import Size
from nreal_observer.bridge.offline.memo import Memo
from nreal_observer.bridge.offline.options import RenderCallbacks, RenderOptions
from nreal_observer.bridge.offline.people import learn_background, render_finder
from nreal_observer.bridge.offline.plan import RenderPlan
from nreal_observer.bridge.offline.playback import Playback, Readers
from nreal_observer.bridge.offline.render_outputs import Exporter
from nreal_observer.bridge.offline.review import RenderReview, frame_warnings
from nreal_observer.bridge.offline.stills import StillRenderer
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.records import WEARER
from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.output_files import OutputFile
from nreal_observer.calibration.base.units import SECOND

CHECK_MODELS_EVERY_FRAMES = 30
LONG_TAKE_S = 60  # for one still of a longer take, only the part round it is solved


@dataclass(frozen=True)
class RenderResult:
    """The summary of a finished render."""

    frames: int
    seconds: float
    size: tuple[int, int]
    faults: list[str]  # what makes the render unfit to use, such as no content or frozen frames


def write_still(take: Take, options: RenderOptions, at_s: float, out: OutputFile, callbacks: RenderCallbacks) -> Size:
    """Writes the frame that is showing at this time in the take, as a PNG file. Returns its size."""
    if at_s >= take.seconds:
        raise UserError(f"--at {at_s:g} is after the end of the take, which is {take.seconds:.2f} s long.")
    is_untrimmed = not (options.solves_whole_take or options.start_s or options.clip) and options.end_s is None
    if is_untrimmed and take.seconds > LONG_TAKE_S:
        options = replace(options, start_s=max(at_s - 1, 0), end_s=at_s + 1)
    with closing(StillRenderer(take, callbacks)) as stills:
        planned = stills.planned(options)
        for text in planned.warnings:
            callbacks.warn(text)
        for text in planned.notes:
            callbacks.inform(text)
        t_ns = stills.frame_time(planned.plan, at_s)
        if abs((own_s := (t_ns - take.start_ns) / SECOND) - at_s) * SECOND > planned.plan.timeline.period_ns:
            callbacks.warn(f"There is no frame at {at_s:g} s, so this is the nearest one, at {own_s:.2f} s.")
        frame = stills.draw(planned.plan, t_ns, planned.plan.canvas)
    for text in frame_warnings(frame):
        callbacks.warn(text)
    out.write(cv2.imencode(".png", frame.rgb[..., ::-1])[1].tobytes())
    return planned.plan.canvas.shown


class RenderJob:
    """Renders one take. It finds everything that can be wrong with the options before the long work starts."""

    def __init__(self, take: Take, options: RenderOptions, callbacks: RenderCallbacks) -> None:
        self._take, self._options, self._callbacks = take, options, callbacks
        self._plan = plan = RenderPlan(take, options, callbacks, Memo())
        self._timeline, self._overrides = plan.timeline, plan.overrides
        self._first_scene = plan.overrides.scene_at(plan.timeline.frame_times_ns[0])

    def run(self) -> RenderResult:
        """Locates the cameras, learns the backgrounds, and then draws and writes each frame."""
        timeline, warn = self._timeline, self._callbacks.warn
        with ExitStack() as stack:
            cameras = dict.fromkeys(timeline.cut_at(t_ns)[0] for t_ns in timeline.frame_times_ns)
            meshes = {one: stack.enter_context(closing(MeshSource(self._first_scene, warn))) for one in cameras}
            mattes = {camera: self._open_matte(camera) for camera in cameras}
            timeline.locate()
            self._plan.crop_place_at(timeline.frame_times_ns[0])  # the first is slow, and has its own progress
            for camera, matte in mattes.items():
                learn_background(timeline, self._overrides, camera, matte)
            for problem in {matte.model_problem for matte in mattes.values()} - {""}:
                self._callbacks.inform(f"{problem} {WITHOUT_MODELS}")
            exporter = Exporter(stack, self._options, timeline)
            faults = self._draw(meshes, mattes, exporter)
            exporter.finish()
        frames = len(timeline.frame_times_ns)
        return RenderResult(frames, float(frames / timeline.rate), self._plan.canvas.shown, faults)

    def _open_matte(self, camera: int) -> PersonMatte:
        finder = None if camera == WEARER else render_finder(self._timeline, self._overrides, camera)
        return PersonMatte(self._first_scene.matte, self._callbacks.warn, finder)

    def _draw(
        self, meshes: Mapping[int, MeshSource], mattes: Mapping[int, PersonMatte], exporter: Exporter
    ) -> list[str]:
        """Draws and writes every frame. Returns the faults of the result."""
        plan, timeline, callbacks = self._plan, self._timeline, self._callbacks
        playback = Playback(plan, plan.canvas, Readers.from_start(plan, meshes), meshes=meshes, mattes=mattes)
        review = RenderReview(self._take, timeline, self._overrides.headsets)
        placeholders, placed = set[str](), set[str]()
        for index, t_ns in enumerate(timeline.frame_times_ns):
            callbacks.progress("Drawing", index / len(timeline.frame_times_ns))
            frame = playback.draw(t_ns, allows_inset=self._options.out is not None)
            exporter.add(frame)
            review.add(frame)
            placed.update(one.key for one in frame.world.placements)
            if index % CHECK_MODELS_EVERY_FRAMES == 0:
                placeholders.update(playback.placeholder_keys(frame))
        for text in review.warnings():
            callbacks.warn(text)
        if placeholders := placeholders & placed:  # an object that was hidden all through needs no model
            keys = ", ".join(map(printable, sorted(placeholders)))
            callbacks.warn(f"No model for {keys}, drawn as placeholders. Give --scene or --models.")
        return list(review.faults())
