"""Gives a render's matte its models, and the pictures that they read ahead of the drawing."""

from collections.abc import Iterator

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.matte.body import bodies_in
from nreal_observer.bridge.matte.learned.hints import Hints
from nreal_observer.bridge.matte.learned.lookahead import HintedPicture, LookaheadFinder
from nreal_observer.bridge.matte.learned.models import PoseModels
from nreal_observer.bridge.matte.model_store import FULL
from nreal_observer.bridge.matte.view import MatteView
from nreal_observer.bridge.offline.overrides import Overrides
from nreal_observer.bridge.offline.timeline import RenderTimeline
from nreal_observer.bridge.world.predictor import WorldPredictor
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.markers.pnp import Located


def render_finder(timeline: RenderTimeline, overrides: Overrides, camera: int) -> LookaheadFinder | UserError:
    """Returns one camera's finder, or why there is none. It reads no picture until it is asked for one."""
    try:
        return LookaheadFinder(PoseModels.load(FULL), _pictures(timeline, overrides, camera))
    except UserError as error:
        return error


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
