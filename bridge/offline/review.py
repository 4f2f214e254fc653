"""Checks each frame of a render, and says what is wrong with the result: no content, or frozen or black frames."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from nreal_observer.bridge.offline.playback import OutputFrame
from nreal_observer.bridge.offline.timeline import RenderTimeline
from nreal_observer.bridge.scene.reader import is_head
from nreal_observer.bridge.take.damage import spans_text
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.records import WEARER
from nreal_observer.bridge.take.summary import GAP_FRAMES
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.markers.pnp import Located, NotLocated

MIN_FREEZE_NS = 200 * MILLISECOND  # a camera that drops a frame or two does not make a render frozen
NOT_LOCATED_ADVICE = "If the anchor is in the picture, give the right --board and --lens."


def frame_warnings(frame: OutputFrame) -> Iterator[str]:
    """Yields what is wrong with a still."""
    location = frame.composite.location
    if frame.composite.camera != WEARER and frame.source_ns is None:
        yield "This frame is black, as the camera has no picture."
    if isinstance(location, NotLocated):
        yield f"This frame stays plain: {location.reason.partition('. ')[0].rstrip('.')}."
    if frame.lacks_layer:
        yield "This frame shows meshes in place of app view, as the app did not draw this view at this time."


@dataclass
class _Run:
    """Consecutive frames of the render that show the same frame of a camera, or none."""

    camera: int
    source_ns: int | None
    first_ns: int
    frames: int = 0


class RenderReview:
    """Collects facts about every frame of a render, and then puts its faults and warnings into words."""

    def __init__(self, take: Take, timeline: RenderTimeline, headsets: list[str]) -> None:
        self._take = take
        self._timeline = timeline
        self._headsets = headsets
        self._runs: list[_Run] = []
        self._with_content = 0
        self._located = 0
        self._without_layer = 0
        self._not_located: Counter[str] = Counter()

    def add(self, frame: OutputFrame) -> None:
        composite, camera, source_ns = frame.composite, frame.composite.camera, frame.source_ns
        self._without_layer += frame.lacks_layer
        if camera == WEARER:
            self._located += 1
            self._with_content += bool(composite.plate.any())
            return
        self._located += isinstance(composite.location, Located)
        self._with_content += composite.drawing is not None and composite.drawing.area is not None
        if isinstance(composite.location, NotLocated):
            self._not_located[composite.location.reason.partition(". ")[0]] += 1  # the rest is advice for a live shoot
        last = self._runs[-1] if self._runs else None
        if last is None or (last.camera, last.source_ns) != (camera, source_ns):
            if last and last.frames == 1 and last.source_ns is not None:
                self._runs.pop()
            self._runs.append(_Run(camera, source_ns, frame.t_ns))
        self._runs[-1].frames += 1

    def faults(self) -> Iterator[str]:
        """Yields what makes the render unfit to use. These are shown before any warning."""
        total = len(self._timeline.frame_times_ns)
        black = [(run.first_ns, run.frames) for run in self._runs if run.source_ns is None]
        if not self._with_content:
            yield f"The render has no content: {self._why_empty(sum(frames for _, frames in black) == total)}"
        if frozen := list(self._frozen()):
            count = sum(frames for _, frames in frozen)
            yield f"{count} of {total} frames are frozen, as the camera's pictures are missing: {self._spans(frozen)}."
        if black:
            count = sum(frames for _, frames in black)
            yield f"{count} of {total} frames are black, as the camera has no picture: {self._spans(black)}."

    def warnings(self) -> Iterator[str]:
        if self._without_layer:
            yield (
                f"{self._without_layer} of {len(self._timeline.frame_times_ns)} frames show meshes in place of app "
                "view. The app drew only the view that was on air, from where it was, and while its pictures arrived."
            )
        for reason, count in self._not_located.most_common():
            advice = "" if "is black" in reason else f" {NOT_LOCATED_ADVICE}"
            yield f"{count} of {len(self._timeline.frame_times_ns)} frames stay plain: {reason}.{advice}"

    def _why_empty(self, is_black: bool) -> str:
        take = self._take
        if is_black:
            return "it has no picture either, and is black all through."
        if not take.headset_names:
            is_lost = take.damaged_records or not take.has_log
            return "no headset is left in the take's log." if is_lost else "no headset was connected during the take."
        if not self._headsets:
            return "every headset is left out."
        if not self._located:
            return "the camera could not be located in any frame."
        if not self._runs and not any(map(is_head, take.keys_of(self._headsets))):
            return "it shows the wearer's view, and no headset sent the pose of its head."
        return "no object was in view. See 'info' for the headsets' objects, gaps and alignment."

    def _frozen(self) -> Iterator[tuple[int, int]]:
        """Yields the time and the length of each run of repeats, except those of a camera that is simply slower."""
        timeline, by_camera = self._timeline, defaultdict(list)
        for run in self._runs:
            if run.source_ns is not None and run.frames > 1:
                by_camera[run.camera].append(run)
        for camera, runs in by_camera.items():
            decoded_ns, recorded_ns = timeline.path_of(camera).times_ns, timeline.recorded_times(camera)
            lost_ns = sorted(set(recorded_ns) - set(decoded_ns))
            steps_ns = [after - before for before, after in pairwise(recorded_ns or decoded_ns)]
            longest_ns = max(GAP_FRAMES * median_low(steps_ns or [0]), MIN_FREEZE_NS)
            for run in runs:
                held_ns, half_ns = run.frames * timeline.period_ns, timeline.period_ns / 2
                first, end = (bisect_left(lost_ns, run.first_ns + t_ns - half_ns) for t_ns in (0, held_ns))
                if held_ns > longest_ns or end > first:
                    yield run.first_ns + round(timeline.period_ns), run.frames - 1

    def _spans(self, runs: list[tuple[int, int]]) -> str:
        start_ns, period_ns = self._take.start_ns, self._timeline.period_ns
        spans = [(t_ns - start_ns, t_ns - start_ns + frames * period_ns) for t_ns, frames in sorted(runs)]
        return spans_text([(from_ns / SECOND, until_ns / SECOND) for from_ns, until_ns in spans])
