"""Reads a take at any time and in any order, for stills. A video reads it once, from the start."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from nreal_observer.bridge.offline.timeline import RenderTimeline
from nreal_observer.bridge.take.app_streams import LayerReplay
from nreal_observer.bridge.take.damage import MAX_TIME_NS, MIN_TIME_NS
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.records import AppStream
from nreal_observer.bridge.take.replay import Replay
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.trajectory.history import MAX_ENTRIES
from nreal_observer.devices.media.frames import CameraFrame

MAX_SAMPLES = 600_000  # about 300 MB
LOAD_STEP_NS = 10 * SECOND
RUN_UP_FRAMES = 2


class HeldReplay(Replay):
    """Holds the world of many minutes at once, so that it can be sampled at any time in them."""

    def __init__(
        self, take: Take, alignments: Mapping[int, Pose | None], without_headsets: Collection[str], from_ns: int
    ) -> None:
        super().__init__(take, alignments, without_headsets)
        self.from_ns = from_ns if from_ns > take.start_ns else MIN_TIME_NS
        super().advance_to(self.from_ns)
        ahead_ns, self._ahead_ns = self._ahead_ns, 4 * MAX_TIME_NS  # from here on nothing is forgotten
        loaded_ns = max(from_ns, take.start_ns) + ahead_ns
        while True:
            for _ in self.entries_until(loaded_ns := loaded_ns + LOAD_STEP_NS):
                pass
            lengths = [len(track.history) for track in self.world.objects.values()]
            if not self._upcoming or sum(lengths) > MAX_SAMPLES or max(lengths, default=0) > 0.9 * MAX_ENTRIES:
                break
        self.until_ns = loaded_ns - ahead_ns if self._upcoming else MAX_TIME_NS

    def advance_to(self, t_ns: int) -> None:
        """Does nothing, as all of its span is ready."""


class HeldFrame:
    """The `FrameSource` of one still. It decodes the frame that the video shows at that time."""

    def __init__(self, timeline: RenderTimeline, camera: int, t_ns: int) -> None:
        selector = timeline.frame_selector(camera)
        # Which of two frames fills a time depends on the frames before it.
        for back in range(RUN_UP_FRAMES, -1, -1):
            self._frame = selector.frame_at(t_ns - round(back * timeline.period_ns))

    def frame_at(self, t_ns: int) -> CameraFrame | None:
        """Returns a copy, as the pipeline draws on a frame's own pixels."""
        return self._frame and replace(self._frame, pixels=self._frame.rgb.copy())


class HeldLayers:
    """Keeps the replay of each app's pictures while the stills go forward, and starts it again when they go back."""

    def __init__(self, take: Take) -> None:
        self._take = take
        self._replays: dict[int, tuple[int, LayerReplay]] = {}  # by stream: the latest time that it was asked for

    def replay_for(self, stream: AppStream, scene_ns: int) -> LayerReplay:
        latest_ns, replay = self._replays.get(stream.number, (MIN_TIME_NS, None))
        if replay is None or scene_ns < latest_ns:
            replay = LayerReplay(self._take.folder, stream)
        self._replays[stream.number] = (scene_ns, replay)
        return replay
