"""Locates a camera from the phone's own poses, by keeping their world aligned with the anchor."""

import math
from typing import NamedTuple

from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.geometry.pose import Pose, angle_between, normalised
from nreal_observer.calibration.geometry.sensors import XrPose
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.calibration.xr.alignment import XrAlignment
from nreal_observer.calibration.xr.fault_rate import FaultRate
from nreal_observer.calibration.xr.jumps import JumpDetector, Step

MIN_UNMARKED_ERROR = 0.01  # in metres
MAX_STEP_SECONDS = 0.25  # after a longer time with no pose, the camera's move counts as unknown
GAP_METRES, GAP_RADIANS = (
    0.015,
    math.radians(0.4),
)  # the doubt that a gap adds to the alignment, and the most for a jump
MAX_MISFIT = math.radians(0.25)  # between the directions in which the phone and the markers put the anchor
MAX_REPEATS = 2  # a pose that is measured is never exactly the same for longer
MIN_DISTANCE = 0.3


class PhoneEstimate(NamedTuple):
    """`anchor_from_camera` by the phone's own pose, before and after this frame's markers corrected the alignment."""

    before: Pose
    after: Pose


class _Reported(NamedTuple):
    t_ns: int
    xr: XrPose
    tracked: Located | None


class PhoneLocator:
    """Turns the phone's poses into `anchor_from_camera`. It takes their jumps out, and refuses faulty ones."""

    def __init__(self) -> None:
        self.alignment: XrAlignment | None = None
        self._last: _Reported | None = None  # however old
        self._follows_gap = False
        self._repeats = 0
        self._is_frozen = False
        self._jumps = JumpDetector()
        self._jump_rate, self._misfit_rate = FaultRate(), FaultRate()

    def locate(self, t_ns: int, xr: XrPose | None, tracked: Located | None) -> PhoneEstimate | None:
        """Returns None if the phone's pose is missing, is not aligned yet, or is worse than our tracker's."""
        last = self._last
        self._repeats = self._repeats + 1 if last and last.xr == xr else 0
        self._is_frozen = self._repeats > MAX_REPEATS and (self._is_frozen or tracked is not None)
        if xr is None or self._is_frozen:
            self._follows_gap = True
            return None
        now = self._last = _Reported(t_ns, xr, tracked)
        if last is None or last.xr.world != xr.world:
            last, self.alignment, self._jump_rate, self._misfit_rate = now, None, FaultRate(), FaultRate()
        seconds = max(abs(t_ns - last.t_ns) / SECOND, 0.001)
        follows_gap = self._follows_gap or last.xr.rotation != xr.rotation or seconds > MAX_STEP_SECONDS
        self._follows_gap = False
        if self.alignment is None:
            if tracked is None:
                return None
            self._jumps.reset()
            self.alignment = XrAlignment(*_measurement(xr, tracked), has_seen_markers=tracked.markers > 0)
        elif follows_gap:
            self._jumps.reset()
            self.alignment.add_doubt(GAP_METRES, GAP_RADIANS)
        else:
            self._follow(self.alignment, last, now, seconds)
        before = self.alignment.world_from_anchor.inverse() @ xr.world_from_camera
        self._misfit_rate.add(bool(tracked and tracked.markers and _is_misfit(before, tracked)), seconds)
        if tracked and (tracked.markers or follows_gap):
            self.alignment = _fitted(self.alignment, xr, tracked)
        if self._jump_rate.is_high or (tracked and self._misfit_rate.is_high):
            return None
        return PhoneEstimate(before, self.alignment.world_from_anchor.inverse() @ xr.world_from_camera)

    def _follow(self, alignment: XrAlignment, last: _Reported, now: _Reported, seconds: float) -> None:
        """Carries the alignment over one move of the camera, and over any jump in it."""
        start, end, tracked_move = last.xr.world_from_camera, now.xr.world_from_camera, None
        if last.tracked and now.tracked:
            tracked_move = last.tracked.anchor_from_camera.inverse() @ now.tracked.anchor_from_camera
        true_move = self._jumps.true_move(Step(start.inverse() @ end, seconds), tracked_move)
        self._jump_rate.add(true_move is not None, seconds)
        true_end = start @ true_move if true_move else end
        alignment.predict(start, true_end, seconds)
        if true_move:
            moved = end @ true_end.inverse() @ alignment.world_from_anchor
            alignment.world_from_anchor = Pose(moved.position, normalised(moved.rotation))
            # The jump may have been a true correction, which the markers will then confirm.
            metres, radians = math.dist(end.position, true_end.position), angle_between(end.rotation, true_end.rotation)
            alignment.add_doubt(min(metres, GAP_METRES), min(radians, GAP_RADIANS))


def _measurement(xr: XrPose, tracked: Located) -> tuple[Pose, float]:
    """Returns `world_from_anchor` by this frame alone, and its error."""
    error = max(tracked.expected_cm / 100, 0 if tracked.markers else MIN_UNMARKED_ERROR)
    return xr.world_from_camera @ tracked.anchor_from_camera.inverse(), error


def _fitted(alignment: XrAlignment, xr: XrPose, tracked: Located) -> XrAlignment:
    """Fits the alignment to the markers. Without markers, the tracker only replaces one that is clearly wrong."""
    measured, error = _measurement(xr, tracked)
    if not alignment.agrees_with(measured, error):
        return XrAlignment(measured, error, has_seen_markers=tracked.markers > 0)
    if tracked.markers:
        alignment.update(measured, error)
    return alignment


def _is_misfit(anchor_from_camera: Pose, tracked: Located) -> bool:
    own, seen = anchor_from_camera.inverse().position, tracked.anchor_from_camera.inverse().position
    own_distance, seen_distance = max(math.hypot(*own), MIN_DISTANCE), max(math.hypot(*seen), MIN_DISTANCE)
    angle = math.dist([value / own_distance for value in own], [value / seen_distance for value in seen])
    return angle > MAX_MISFIT + tracked.expected_cm / 100 / seen_distance
