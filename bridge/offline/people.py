"""Gives a render's matte its models, the pictures that they read ahead of the drawing, and its background."""

from collections.abc import Iterator

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.matte.body import bodies_in
from nreal_observer.bridge.matte.learned.hints import Hints
from nreal_observer.bridge.matte.learned.lookahead import HintedPicture, LookaheadFinder
from nreal_observer.bridge.matte.learned.models import PoseModels
from nreal_observer.bridge.matte.learned.outline import Outline
from nreal_observer.bridge.matte.model_store import FULL
from nreal_observer.bridge.matte.person_matte import PersonMatte
from nreal_observer.bridge.matte.view import MatteView
from nreal_observer.bridge.offline.overrides import Overrides
from nreal_observer.bridge.offline.timeline import RenderTimeline
from nreal_observer.bridge.world.predictor import WorldPredictor
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.devices.media.frames import CameraFrame


class StillFinder:
    """An `OutlineFinder` that looks at each picture alone. It remembers nothing, so a matte's copy shares it."""

    worker_ms = None

    def __init__(self, models: PoseModels) -> None:
        self._models = models

    def __deepcopy__(self, memo: object) -> "StillFinder":
        return self

    def request(self, rgb: Image, t_ns: int, hints: Hints, *, effort: float) -> None:
        """Does nothing, as the picture is at hand when it is asked for."""

    def is_ready(self, t_ns: int) -> bool:
        return True

    def outlines(self, rgb: Image, t_ns: int, hints: Hints, *, effort: float) -> list[Outline]:
        finder = LookaheadFinder(self._models, [HintedPicture(rgb, t_ns, hints)])
        return finder.outlines(rgb, t_ns, hints, effort=effort)


def render_finder(timeline: RenderTimeline, overrides: Overrides, camera: int) -> LookaheadFinder | UserError:
    """Returns one camera's finder, or why there is none. It reads no picture until it is asked for one."""
    try:
        return LookaheadFinder(PoseModels.load(FULL), _pictures(timeline, overrides, camera))
    except UserError as error:
        return error


def learn_background(timeline: RenderTimeline, overrides: Overrides, camera: int, matte: PersonMatte) -> None:
    """Gives a matte the take's stored background, and thumbnails from the whole take to learn from."""
    path = timeline.path_of(camera)
    if stored := timeline.take.files.backgrounds.get(camera):
        # The first release learned the background without stretching pixels that are not square.
        first = None if timeline.take.cameras[camera].has_square_pixels else next(iter(path.thumbnails.values()), None)
        matte.load_plate(stored, None if first is None else (first.shape[1], first.shape[0]))
    replay, samples = overrides.start_replay(), []
    predictor, uprighter = WorldPredictor(replay.world), path.uprighter()
    for t_ns, rgb in path.thumbnails.items():
        frame, location = uprighter.put_right(CameraFrame(rgb, t_ns), path.at(t_ns))
        if isinstance(location, Located):
            replay.advance_to(scene_ns := timeline.scene_time(camera, t_ns))
            samples.append((frame.rgb, location, [head.pose for head in predictor.sample(scene_ns).heads]))
    # The background is learned with the first scene that needs it, which may be a later edit.
    scenes = map(overrides.scene_at, timeline.frame_times_ns)
    scene = next(
        (one for one in scenes if one.matte.chosen in ("auto", "background", "model")),
        overrides.scene_at(timeline.frame_times_ns[0]),
    )
    matte.restyle(scene.matte)
    matte.learn_from_take(samples, scene.floor)


def _pictures(timeline: RenderTimeline, overrides: Overrides, camera: int) -> Iterator[HintedPicture]:
    """Yields the frames of one camera that the render shows, upright and with their scene times."""
    path, selector, replay = timeline.path_of(camera), timeline.frame_selector(camera), overrides.start_replay()
    predictor, uprighter, last = WorldPredictor(replay.world), path.uprighter(), None
    for t_ns in timeline.frame_times_ns:
        if timeline.cut_at(t_ns)[0] != camera or (frame := selector.frame_at(t_ns)) is None or frame is last:
            continue
        last, scene = frame, overrides.scene_at(frame.t_ns)
        frame, location = uprighter.put_right(frame, path.at(frame.t_ns))
        located = location if isinstance(location, Located) else None
        replay.advance_to(scene_ns := timeline.scene_time(camera, frame.t_ns))
        heads = [head.pose for head in predictor.sample(scene_ns).heads]
        bodies = bodies_in(MatteView.for_picture(frame.rgb, located), heads, scene.floor)
        hints = Hints.of(frame.size[0], Rectangle(0, 0, *frame.size), scene.matte, located, bodies)
        yield HintedPicture(frame.rgb, scene_ns, hints)
