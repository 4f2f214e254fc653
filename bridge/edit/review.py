"""Looks at each frame of a render, and says what is wrong with the result: no content, or frozen or black frames."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from nreal_observer.bridge.edit.angle import Shot
from nreal_observer.bridge.edit.material import Material
from nreal_observer.bridge.scene import is_head
from nreal_observer.bridge.take.damage import spans_text
from nreal_observer.bridge.take.records import WEARER
from nreal_observer.bridge.take.summary import GAP_FRAMES
from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.tracking.tracker import NotLocated
from nreal_observer.calibration.units import MILLISECOND, SECOND

NOTICED_NS = 200 * MILLISECOND  # a camera that drops a frame or two does not make a render frozen
NOT_LOCATED_ADVICE = "If the anchor is in the picture, give the right --board and --lens."


@dataclass
class _Run:
    """Consecutive frames of the render that show one picture, or none."""

    camera: int
    picture_ns: int | None
    first_ns: int
    frames: int = 0


class Review:
    """Is given every frame in order, and then words the warnings."""

    def __init__(self, material: Material, headsets: list[str]) -> None:
        self._material = material
        self._headsets = headsets
        self._runs: list[_Run] = []
        self._with_content = 0
        self._located = 0
        self._plain: Counter[str] = Counter()

    def add(self, t_ns: int, camera: int, shot: Shot) -> None:
        if camera == WEARER:
            self._located += 1
            self._with_content += bool(shot.plate.any())
            return
        self._located += isinstance(shot.location, Located)
        self._with_content += shot.drawing is not None and shot.drawing.area is not None
        if isinstance(shot.location, NotLocated):
            self._plain[shot.location.reason.partition(". ")[0]] += 1  # the rest is advice for a live shoot
        last = self._runs[-1] if self._runs else None
        if last is None or (last.camera, last.picture_ns) != (camera, shot.picture_ns):
            if last and last.frames == 1 and last.picture_ns is not None:
                self._runs.pop()
            self._runs.append(_Run(camera, shot.picture_ns, t_ns))
        self._runs[-1].frames += 1

    def faults(self) -> Iterator[str]:
        """What makes the render unfit to use. The user is told of these before anything else."""
        total = len(self._material.beats_ns)
        black = [(run.first_ns, run.frames) for run in self._runs if run.picture_ns is None]
        if not self._with_content:
            yield f"The render has no content: {self._why_empty(sum(frames for _, frames in black) == total)}"
        if frozen := list(self._frozen()):
            count = sum(frames for _, frames in frozen)
            yield f"{count} of {total} frames are frozen, as the camera's pictures are missing: {self._spans(frozen)}."
        if black:
            count = sum(frames for _, frames in black)
            yield f"{count} of {total} frames are black, as the camera has no picture: {self._spans(black)}."

    def warnings(self) -> Iterator[str]:
        for reason, count in self._plain.most_common():
            advice = "" if "is black" in reason else f" {NOT_LOCATED_ADVICE}"
            yield f"{count} of {len(self._material.beats_ns)} frames stay plain: {reason}.{advice}"

    def _why_empty(self, is_black: bool) -> str:
        take = self._material.take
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
        """The time and the length of each run of repeats, except those of a camera that is simply slower."""
        material, by_camera = self._material, defaultdict(list)
        for run in self._runs:
            if run.picture_ns is not None and run.frames > 1:
                by_camera[run.camera].append(run)
        for camera, runs in by_camera.items():
            decoded_ns, recorded_ns = material.paths[camera].times_ns, material.recorded_times(camera)
            lost_ns = sorted(set(recorded_ns) - set(decoded_ns))
            steps_ns = [after - before for before, after in pairwise(recorded_ns or decoded_ns)]
            longest_ns = max(GAP_FRAMES * median_low(steps_ns or [0]), NOTICED_NS)
            for run in runs:
                held_ns, half_ns = run.frames * material.beat_ns, material.beat_ns / 2
                first, end = (bisect_left(lost_ns, run.first_ns + t_ns - half_ns) for t_ns in (0, held_ns))
                if held_ns > longest_ns or end > first:
                    yield run.first_ns + round(material.beat_ns), run.frames - 1

    def _spans(self, runs: list[tuple[int, int]]) -> str:
        start_ns, beat_ns = self._material.take.start_ns, self._material.beat_ns
        spans = [(t_ns - start_ns, t_ns - start_ns + frames * beat_ns) for t_ns, frames in sorted(runs)]
        return spans_text([(from_ns / SECOND, until_ns / SECOND) for from_ns, until_ns in spans])
