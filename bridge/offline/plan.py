"""Plans a render before anything is drawn. The video and the editor's stills are drawn from the same plan."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from nreal_observer.bridge.imaging.inset import Inset
from nreal_observer.bridge.imaging.logo_corners import CORNERS
from nreal_observer.bridge.offline.canvas import OutputCanvas, Shares
from nreal_observer.bridge.offline.crop import crop_path, framed_area
from nreal_observer.bridge.offline.memo import Memo
from nreal_observer.bridge.offline.options import RenderCallbacks, RenderOptions
from nreal_observer.bridge.offline.overrides import Overrides
from nreal_observer.bridge.offline.subjects import Subjects, subjects_of
from nreal_observer.bridge.offline.timeline import RenderTimeline
from nreal_observer.bridge.scene.reader import is_head
from nreal_observer.bridge.take.damage import damage_lines
from nreal_observer.bridge.take.edit import CropPlace
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.records import WEARER
from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.pose import Pose

LEADING_WEIGHT = 5  # covering a head or the main object is so much worse than covering another object
NEGLIGIBLE_COVER = 0.05  # of one object. So little does not move the inset from the corner where it is live


@dataclass
class _Shot:
    """The frames between two cuts. Each shot has its own crop, so that the crop jumps at a cut and does not glide."""

    camera: int
    times_ns: list[int]
    subjects: Subjects | None = None
    starts: Floats | None = None  # the crop's left and top in each frame


class RenderPlan:
    """A render's timeline, content, canvas, crop and inset. Making it checks the options, and solves nothing.

    The crop does not depend on the trim. Call `timeline.locate` before asking for it, or for the inset.
    """

    def __init__(self, take: Take, options: RenderOptions, callbacks: RenderCallbacks, memo: Memo) -> None:
        self.options = options
        for line in damage_lines(take.damage):
            callbacks.warn(line)
        self.timeline = timeline = RenderTimeline(take, options, callbacks, memo)
        self.overrides = Overrides(take, options, callbacks, memo, timeline.content_span)
        self.canvas = OutputCanvas.planned(timeline.size, options.size, options.crop)
        runs = groupby(timeline.solved_times_ns, lambda t_ns: timeline.cut_at(t_ns)[0])
        self._shots = [_Shot(camera, list(times_ns)) for camera, times_ns in runs]
        for text in self._wearer_view_warnings():
            callbacks.warn(text)

    def crop_place_at(self, t_ns: int, picture: Shares = (0, 0, 1, 1)) -> CropPlace:
        """`picture` is the part of the canvas between any black bars. A crop that follows does not leave it."""
        travel = np.subtract(self.canvas.whole, self.canvas.shown)
        if self.options.crop_place or not travel.any():
            return self.options.crop_place or CropPlace()
        shot = self._shots[max(bisect_right(self._shots, t_ns, key=lambda one: one.times_ns[0]) - 1, 0)]
        start = self._starts(shot)[max(bisect_right(shot.times_ns, t_ns) - 1, 0)]
        least, most = np.reshape(picture, (2, 2)) * self.canvas.whole - ((0, 0), self.canvas.shown)
        start = np.where(least <= most, start.clip(least, most), (least + most) / 2).clip(0, travel)
        return CropPlace(*np.where(travel > 0, start / np.maximum(travel, 1), 0.5).tolist())

    @cached_property
    def inset(self) -> Inset:
        """The inset, in the corner that was asked for, or else in the one where it covers least of the subjects."""
        options, timeline, overrides = self.options, self.timeline, self.overrides
        if options.inset_corner or not any(timeline.cut_at(t_ns)[1] for t_ns in timeline.frame_times_ns):
            return Inset(options.inset_corner or Inset().corner, options.inset_size)
        corners = dict.fromkeys((Inset().corner, *CORNERS))
        insets = [
            Inset(one, options.inset_size) for one in corners if not overrides.logo or one != overrides.logo_corner
        ]
        covers = self._covers(insets)
        return insets[0 if covers[0] <= covers.min() + NEGLIGIBLE_COVER else int(covers.argmin())]

    def _wearer_view_warnings(self) -> Iterator[str]:
        """Yields why a choice has no effect on the wearer's view, or why there is no such view."""
        timeline, overrides = self.timeline, self.overrides
        is_shown = any(timeline.cut_at(t_ns)[0] == WEARER for t_ns in timeline.frame_times_ns)
        if is_shown and (overrides.nudges or any(move != Pose() for move in overrides.moves.values())):
            yield "The wearer's view shows the content where the wearer saw it, so nothing is moved in it."
        has_view = overrides.layer_streams() or any(map(is_head, timeline.take.keys_of(overrides.headsets)))
        if (is_shown or self.options.inset) and not has_view:
            yield "There is no wearer's view to show, as no headset that is shown sent the pose of its head."

    def _covers(self, insets: Sequence[Inset]) -> Floats:
        """Returns how many subjects each inset hides on average, in the frames that have the inset."""
        timeline, areas = self.timeline, np.array([inset.area(*self.canvas.shown) for inset in insets])
        first_ns, last_ns = timeline.frame_times_ns[0], timeline.frame_times_ns[-1]
        covered, count = np.zeros(len(insets)), 0
        for shot in self._shots:
            if shot.camera == WEARER or shot.times_ns[0] > last_ns or shot.times_ns[-1] < first_ns:
                continue
            subjects = self._subjects(shot)
            wanted_ns = [t_ns for t_ns in shot.times_ns if first_ns <= t_ns <= last_ns and timeline.cut_at(t_ns)[1]]
            steps = np.unique(subjects.times_ns.searchsorted(wanted_ns).clip(max=len(subjects.times_ns) - 1))
            frames = np.searchsorted(shot.times_ns, subjects.times_ns[steps]).clip(max=len(shot.times_ns) - 1)
            boxes = (subjects.boxes[:, steps] - np.tile(self._starts(shot)[frames], 2))[:, :, None]
            sides = np.minimum(boxes[..., 2:], areas[:, 2:]) - np.maximum(boxes[..., :2], areas[:, :2])
            own_areas = (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1)
            by_subject = np.nansum(sides.clip(min=0).prod(axis=-1) / own_areas, axis=1)
            by_subject[: subjects.leading] *= LEADING_WEIGHT
            covered += by_subject.sum(axis=0)
            count += len(steps)
        return np.asarray(covered / max(count, 1))

    def _subjects(self, shot: _Shot) -> Subjects:
        if shot.subjects is None:
            span = (shot.times_ns[0], shot.times_ns[-1])
            shot.subjects = subjects_of(self.timeline, self.overrides, self.canvas, shot.camera, span)
        return shot.subjects

    def _starts(self, shot: _Shot) -> Floats:
        canvas, place = self.canvas, self.options.crop_place
        if shot.starts is None and (place or canvas.shown == canvas.whole):
            shot.starts = np.tile(np.array(canvas.crop_at(place or CropPlace())[:2], float), (len(shot.times_ns), 1))
        if shot.starts is None:
            subjects = self._subjects(shot)
            areas = framed_area(subjects.times_ns, subjects.boxes, canvas.shown)
            # A frame between two steps gets a blend of their areas, or the one that there is.
            after = subjects.times_ns.searchsorted(shot.times_ns).clip(max=len(areas) - 1)
            before = (after - 1).clip(min=0)
            gaps_ns = np.maximum(subjects.times_ns[after] - subjects.times_ns[before], 1)
            shares = ((shot.times_ns - subjects.times_ns[before]) / gaps_ns).clip(0, 1)[:, None]
            blends = areas[before] + shares * (areas[after] - areas[before])
            blends = np.where(np.isnan(blends), np.fmax(areas[before], areas[after]), blends)
            crops = crop_path(shot.times_ns, blends.tolist(), canvas.whole, canvas.shown[0] / canvas.shown[1])
            shot.starts = np.minimum(np.array(crops, float)[:, :2], np.subtract(canvas.whole, canvas.shown))
        return shot.starts
