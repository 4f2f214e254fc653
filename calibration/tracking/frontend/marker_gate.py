"""Outlier rejection for markers: decides which to trust when they disagree with the pose or with each other."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.units import MILLISECOND
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.tracking.map.map import Map
from nreal_observer.calibration.tracking.map.observations import Observations, side_lengths

RECENT_NS = 500 * MILLISECOND
MOVED_NS = 400 * MILLISECOND  # a marker has moved once it is off its place for this long, and in MOVED_FRAMES frames
MOVED_FRAMES = 4
LONE_MARKER_NS = 1000 * MILLISECOND
HAND_LAID_METRES = 0.025  # how far a sheet that was laid by hand may be from its nominal place
DRIFT_PX = 40.0  # the drift that bundle adjustment can correct when a marker returns


def tolerances(map_: Map, fiducials: Observations) -> tuple[Floats, Floats]:
    """Returns two limits for each marker's reprojection error: after its place has been measured, and before."""
    sizes, unit = side_lengths(fiducials.quads).max(axis=1), map_.unit_px
    corners = np.array([map_.markers.corners[marker] for marker in fiducials.markers]).reshape(-1, 4, 3)
    misplacement = map_.markers.has_loose * HAND_LAID_METRES / side_lengths(corners).max(axis=1)
    close = np.maximum(np.maximum(2.5 * unit, 0.04 * sizes), 4 * fiducials.noise[fiducials.is_marker_corner][::4])
    return close, np.maximum(close, np.maximum(0.2, misplacement) * sizes)


def mapped_markers(map_: Map, fiducials: Observations) -> Observations:
    """Returns the corners of the markers that are in the map."""
    return fiducials[fiducials.is_marker_corner & (map_.markers.rows(fiducials.ids) >= 0)]


def without_duplicates(map_: Map, fiducials: Observations, pose: CameraPose) -> Observations:
    """Of two markers with one id, keeps the one nearer to its mapped place. If the id is not mapped, drops both."""
    markers = fiducials.markers
    if len(set(markers)) == len(markers):
        return fiducials
    counts = Counter(markers)
    errors = np.zeros(len(markers))
    is_mapped = np.array([marker in map_.markers.corners for marker in markers])
    errors[is_mapped] = map_.marker_errors(mapped_markers(map_, fiducials), pose, np.zeros(6))
    best = {markers[index]: index for index in np.argsort(-errors).tolist()}
    kept = np.ones(len(fiducials), bool)
    chosen = [counts[marker] == 1 or (is_mapped[i] and best[marker] == i) for i, marker in enumerate(markers)]
    kept[fiducials.is_marker_corner] = np.repeat(chosen, 4)
    return fiducials[kept]


@dataclass
class GateResult:
    """Which markers of a frame agree with its pose, and what follows from that."""

    agreeing: set[int] = field(default_factory=set)
    disagreeing: set[int] = field(default_factory=set)
    moved: list[int] = field(default_factory=list)
    needs_adjusting: bool = False  # a marker that has just come into view needs bundle adjustment
    overrides_pose: bool = False  # the anchor is right, and the pose is wrong
    was_followed: bool = False  # the anchor was in view all along, so the cause is not drift


class MarkerGate:
    """Remembers since when each marker has agreed or disagreed with the tracked pose."""

    def __init__(self) -> None:
        self.ever_agreed: set[int] = set()
        self._agreed_ns: dict[int, int] = {}
        self._latest_ns = 0
        # For each marker: since when it disagrees, in how many frames, and whether it was followed until then.
        self._disagreements: dict[int, tuple[int, int, bool]] = {}

    def is_followed(self, marker: int, t_ns: int) -> bool:
        """Whether the marker agreed recently, or in the last frame, however long ago that was."""
        agreed_ns = self._agreed_ns.get(marker)
        return agreed_ns is not None and (t_ns - agreed_ns < RECENT_NS or agreed_ns == self._latest_ns)

    def reset(self) -> None:
        self._agreed_ns.clear()
        self._disagreements.clear()

    def accept(self, markers: set[int], t_ns: int) -> None:
        """Records that these markers agree with the pose."""
        self.ever_agreed |= markers
        self._latest_ns = t_ns
        for marker in markers:
            self._agreed_ns[marker] = t_ns
            self._disagreements.pop(marker, None)

    def check(self, map_: Map, mapped: Observations, errors: Floats, t_ns: int, is_converging: bool) -> GateResult:
        """Sorts the mapped markers by their reprojection errors.

        `is_converging` means that bundle adjustment for new markers is under way, so their errors may still be large.
        """
        result, of_anchor, markers = GateResult(), map_.markers.of_anchor, mapped.markers
        followed = {marker for marker in markers if self.is_followed(marker, t_ns)}
        drift = DRIFT_PX * map_.unit_px
        for marker, error, close, rough in zip(markers, errors, *tolerances(map_, mapped), strict=True):
            is_alone = not (followed & of_anchor if marker in of_anchor else followed)
            if marker in self._disagreements or (marker in followed and not is_converging):
                limit = close
            else:
                limit = max(rough, drift) if is_alone or (is_converging and marker in followed) else rough
            (result.agreeing if error < limit else result.disagreeing).add(marker)
            result.needs_adjusting |= bool(marker not in followed and error < limit and (is_alone or error > close / 2))
        self.accept(result.agreeing, t_ns)
        for marker in result.disagreeing:
            since_ns, count, was_followed = self._disagreements.get(marker, (t_ns, 0, marker in followed))
            self._disagreements[marker] = (since_ns, count + 1, was_followed)
        self._decide(result, of_anchor, t_ns)
        return result

    def _decide(self, result: GateResult, of_anchor: set[int], t_ns: int) -> None:
        """Decides by majority whether the anchor overrides the pose, and which markers have moved."""
        against = [self._disagreements[marker] for marker in sorted(result.disagreeing & of_anchor)]
        in_favour = len(result.agreeing & of_anchor)
        if len(against) > in_favour:
            since_ns, _, result.was_followed = against[0]
            # One sheet of several that moves while in view was kicked. But a sheet that comes into view at an
            # unexpected place may be the only evidence that the pose is wrong.
            is_overdue = not result.was_followed and t_ns - since_ns > LONE_MARKER_NS and not result.agreeing
            result.overrides_pose = len(against) > 1 or len(of_anchor) == 1 or is_overdue
        for marker in sorted(result.disagreeing):
            since_ns, count, _ = self._disagreements[marker]
            is_outvoted = marker not in of_anchor or (bool(result.agreeing) and not result.overrides_pose)
            if is_outvoted and count >= MOVED_FRAMES and t_ns - since_ns >= MOVED_NS:
                result.moved.append(marker)
                del self._disagreements[marker]
                self._agreed_ns.pop(marker, None)
