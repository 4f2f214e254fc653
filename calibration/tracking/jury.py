"""Decides which markers to believe when they disagree with the pose, or with each other."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.scene import Scene
from nreal_observer.calibration.tracking.sights import Sights, side_lengths
from nreal_observer.calibration.tracking.view import View
from nreal_observer.calibration.units import MILLISECOND

RECENT_NS = 500 * MILLISECOND
MOVED_NS = 400 * MILLISECOND  # how long a marker must be off its place, in at least FEWEST_DISSENTS pictures
FEWEST_DISSENTS = 4
LONE_DISSENT_NS = 1000 * MILLISECOND
LAID_OFF = 0.025  # metres by which a sheet laid by hand may miss its place
DRIFT_PX = 40.0  # what adjustment can take back when a marker returns


def tolerances(scene: Scene, printed: Sights) -> tuple[Floats, Floats]:
    """In pixels, for each marker: once its place has been measured, and before."""
    sizes, unit = side_lengths(printed.quads).max(axis=1), scene.optics.unit_px
    corners = np.array([scene.markers.corners[marker] for marker in printed.markers]).reshape(-1, 4, 3)
    laid_off = scene.markers.has_loose * LAID_OFF / side_lengths(corners).max(axis=1)
    close = np.maximum(np.maximum(2.5 * unit, 0.04 * sizes), 4 * printed.noise[printed.of_marker][::4])
    return close, np.maximum(close, np.maximum(0.2, laid_off) * sizes)


def mapped_part(scene: Scene, printed: Sights) -> Sights:
    return printed[printed.of_marker & (scene.markers.rows(printed.ids) >= 0)]


def without_copies(scene: Scene, printed: Sights, view: View) -> Sights:
    """Of two markers with one id, the nearer to its place is meant. If it has no place yet, neither is of use."""
    markers = printed.markers
    if len(set(markers)) == len(markers):
        return printed
    counts = Counter(markers)
    errors = np.zeros(len(markers))
    is_mapped = np.array([marker in scene.markers.corners for marker in markers])
    errors[is_mapped] = scene.marker_errors(mapped_part(scene, printed), view, np.zeros(6))
    best = {markers[index]: index for index in np.argsort(-errors).tolist()}
    kept = np.ones(len(printed), bool)
    chosen = [counts[marker] == 1 or (is_mapped[i] and best[marker] == i) for i, marker in enumerate(markers)]
    kept[printed.of_marker] = np.repeat(chosen, 4)
    return printed[kept]


@dataclass
class Verdict:
    agreeing: set[int] = field(default_factory=set)
    dissenting: set[int] = field(default_factory=set)
    moved: list[int] = field(default_factory=list)
    needs_adjusting: bool = False  # a newcomer agrees only roughly
    overrules: bool = False  # the anchor is right, and the pose is wrong
    was_followed: bool = False  # and it was in sight all along, so the pose has not merely drifted


class Jury:
    def __init__(self) -> None:
        self.ever_agreed: set[int] = set()
        self._agreed_ns: dict[int, int] = {}
        self._latest_ns = 0
        self._dissents: dict[int, tuple[int, int, bool]] = {}  # since when, how often, and whether it was seen to go

    def is_followed(self, marker: int, t_ns: int) -> bool:
        """Also if it agreed in the last picture, however long ago that was."""
        agreed_ns = self._agreed_ns.get(marker)
        return agreed_ns is not None and (t_ns - agreed_ns < RECENT_NS or agreed_ns == self._latest_ns)

    def forget(self) -> None:
        self._agreed_ns.clear()
        self._dissents.clear()

    def admit(self, markers: set[int], t_ns: int) -> None:
        self.ever_agreed |= markers
        self._latest_ns = t_ns
        for marker in markers:
            self._agreed_ns[marker] = t_ns
            self._dissents.pop(marker, None)

    def judge(self, scene: Scene, mapped: Sights, errors: Floats, t_ns: int, is_settling: bool) -> Verdict:
        """`is_settling`: an adjustment for newcomers is under way, so they may still be well off."""
        verdict, of_anchor, markers = Verdict(), scene.markers.of_anchor, mapped.markers
        followed = {marker for marker in markers if self.is_followed(marker, t_ns)}
        drift = DRIFT_PX * scene.optics.unit_px
        for marker, error, close, rough in zip(markers, errors, *tolerances(scene, mapped), strict=True):
            is_alone = not (followed & of_anchor if marker in of_anchor else followed)
            if marker in self._dissents or (marker in followed and not is_settling):
                limit = close
            else:
                limit = max(rough, drift) if is_alone or (is_settling and marker in followed) else rough
            (verdict.agreeing if error < limit else verdict.dissenting).add(marker)
            verdict.needs_adjusting |= bool(
                marker not in followed and error < limit and (is_alone or error > close / 2)
            )
        self.admit(verdict.agreeing, t_ns)
        for marker in verdict.dissenting:
            since_ns, count, was_followed = self._dissents.get(marker, (t_ns, 0, marker in followed))
            self._dissents[marker] = (since_ns, count + 1, was_followed)
        self._conclude(verdict, of_anchor, t_ns)
        return verdict

    def _conclude(self, verdict: Verdict, of_anchor: set[int], t_ns: int) -> None:
        against = [self._dissents[marker] for marker in sorted(verdict.dissenting & of_anchor)]
        in_favour = len(verdict.agreeing & of_anchor)
        if len(against) > in_favour:
            since_ns, _, verdict.was_followed = against[0]
            # One sheet of several that is seen to go was kicked. One that turns up elsewhere may be all there is.
            is_overdue = not verdict.was_followed and t_ns - since_ns > LONE_DISSENT_NS and not verdict.agreeing
            verdict.overrules = len(against) > 1 or len(of_anchor) == 1 or is_overdue
        for marker in sorted(verdict.dissenting):
            since_ns, count, _ = self._dissents[marker]
            is_outvoted = marker not in of_anchor or (bool(verdict.agreeing) and not verdict.overrules)
            if is_outvoted and count >= FEWEST_DISSENTS and t_ns - since_ns >= MOVED_NS:
                verdict.moved.append(marker)
                del self._dissents[marker]
                self._agreed_ns.pop(marker, None)
