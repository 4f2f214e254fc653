"""Draws single frames of a take, in any order, with the same plan and pipeline as the video."""

from bisect import bisect_right
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial

from nreal_observer.bridge.content.mesh_source import MeshSource
from nreal_observer.bridge.matte.learned.models import PoseModels
from nreal_observer.bridge.matte.model_store import FULL
from nreal_observer.bridge.matte.person_matte import PersonMatte
from nreal_observer.bridge.offline.canvas import OutputCanvas
from nreal_observer.bridge.offline.memo import Memo
from nreal_observer.bridge.offline.options import RenderCallbacks, RenderOptions
from nreal_observer.bridge.offline.people import StillFinder, learn_background
from nreal_observer.bridge.offline.plan import RenderPlan
from nreal_observer.bridge.offline.playback import OutputFrame, Playback, Readers
from nreal_observer.bridge.offline.seeking import HeldFrame, HeldLayers, HeldReplay
from nreal_observer.bridge.scene.files import stamp_of
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.take.edit import SoundEdit
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.records import WEARER
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import MILLISECOND, SECOND

HELD_BEFORE_NS = 120 * SECOND  # of a take that is too long to hold whole, this much is held before a still
OLDEST_FRAME_NS = 5 * SECOND


@dataclass(frozen=True)
class Planned:
    """A solved plan, with what has been said about it."""

    plan: RenderPlan
    warnings: list[str]
    notes: list[str]


class StillRenderer:
    """Opens one take for many stills. Use it on the thread that made it, which owns its OpenGL context.

    A still differs from the video's frame only in what the video learns from the frames round it: the edges of
    people, the paint over the anchor, and a sudden change of light.
    """

    def __init__(self, take: Take, callbacks: RenderCallbacks) -> None:
        self.take = take
        self._callbacks = callbacks
        self._memo = Memo()
        self._meshes = MeshSource(Scene(), callbacks.warn)
        self._layers = HeldLayers(take)
        self._replay: tuple[object, HeldReplay] | None = None

    def close(self) -> None:
        self._meshes.close()

    def planned(self, options: RenderOptions) -> Planned:
        """Returns the plan for these options, with its cameras solved."""

        def plan() -> Planned:
            warnings, notes = list[str](), list[str]()
            callbacks = RenderCallbacks(warnings.append, notes.append, self._callbacks.progress)
            plan = RenderPlan(self.take, options, callbacks, self._memo)
            plan.timeline.locate(beyond_trim=True)
            return Planned(plan, warnings, notes)

        options = replace(options, sound=SoundEdit())
        return self._memo.get("plan", (options, list(map(stamp_of, options.edit_files))), plan)

    def frame_time(self, plan: RenderPlan, at_s: float) -> int:
        """Returns the time of the frame that is showing so long after the take's first, or else of the nearest."""
        times_ns = plan.timeline.solved_times_ns
        return times_ns[max(bisect_right(times_ns, self.take.start_ns + at_s * SECOND + MILLISECOND) - 1, 0)]

    def prepare(self, plan: RenderPlan) -> None:
        """Does the slow work that a later still of this plan might need."""
        timeline = plan.timeline
        plan.overrides.content_log()
        self._replay_at(plan, timeline.frame_times_ns[0], only_if_none=True)
        for camera in dict.fromkeys(timeline.cut_at(t_ns)[0] for t_ns in timeline.solved_times_ns):
            self._learned_matte(plan, camera)

    def draw(self, plan: RenderPlan, t_ns: int, canvas: OutputCanvas, *, is_bare: bool = False) -> OutputFrame:
        """Draws the frame at one of the plan's times. With `is_bare`, it has no inset and no logo."""
        timeline, camera = plan.timeline, plan.timeline.cut_at(t_ns)[0]
        scene_ns = timeline.scene_time(camera, t_ns)
        frame_key = (self._footage_key(plan, camera), t_ns, timeline.path_of(camera).times_ns[:1], timeline.rate)
        frame = self._memo.get("frame", frame_key, partial(HeldFrame, timeline, camera, t_ns))
        layers = [self._layers.replay_for(stream, scene_ns) for stream in plan.overrides.layer_streams()]
        playback = Playback(
            plan,
            canvas,
            Readers(self._replay_at(plan, scene_ns), layers, {camera: frame}),
            meshes={camera: self._meshes},
            mattes={camera: deepcopy(self._learned_matte(plan, camera))},
            has_logo=not is_bare,
        )
        return playback.draw(t_ns, allows_inset=not is_bare)

    @cached_property
    def finder(self) -> StillFinder | UserError:
        """What finds people with the models, or why there is nothing."""
        try:
            return StillFinder(PoseModels.load(FULL))
        except UserError as error:
            return error

    def _footage_key(self, plan: RenderPlan, camera: int) -> object:
        clip = plan.options.clip
        return camera, clip, clip and stamp_of(clip)

    def _learned_matte(self, plan: RenderPlan, camera: int) -> PersonMatte:
        """Returns a matte that knows the background, and has seen no frame."""

        def learn() -> PersonMatte:
            self._callbacks.progress("Learning the background", 0)
            warn, style = self._callbacks.warn, plan.overrides.scene_at(plan.timeline.frame_times_ns[0]).matte
            # A copy of the matte would copy the owner of a bound method too.
            matte = PersonMatte(style, lambda text: warn(text), None if camera == WEARER else self.finder)
            learn_background(plan.timeline, plan.overrides, camera, matte)
            return matte

        return self._memo.get("matte", (self._footage_key(plan, camera), plan.options.lenses), learn)

    def _replay_at(self, plan: RenderPlan, scene_ns: int, *, only_if_none: bool = False) -> HeldReplay:
        key = (plan.overrides.alignments, plan.options.without_headsets)
        replay = self._replay[1] if self._replay and self._replay[0] == key else None
        if replay and (only_if_none or replay.from_ns <= scene_ns - OLDEST_FRAME_NS < scene_ns <= replay.until_ns):
            return replay
        self._callbacks.progress("Reading the poses", 0)
        self._replay = replay = None  # so that two are never held at once
        for before_ns in (scene_ns - self.take.start_ns, HELD_BEFORE_NS, OLDEST_FRAME_NS):
            if scene_ns <= (replay := HeldReplay(self.take, *key, scene_ns - before_ns)).until_ns:
                break
        assert replay
        self._replay = (key, replay)
        return replay
