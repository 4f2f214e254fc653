"""Detects a change of zoom or crop, and follows the focal length until it is steady."""

import math
from dataclasses import replace

from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.tracking.frontend.frame_fit import FrameFit, fit_frame
from nreal_observer.calibration.tracking.map.map import Map
from nreal_observer.calibration.tracking.map.observations import upper_median
from nreal_observer.calibration.tracking.map.projection import Intrinsics

SUSPICIOUS_SIGMAS = 5.0
MIN_CHANGE = 0.012  # this and the next three are relative to the focal length or the depth
STEADY_CHANGE = 0.01
MAX_FOCAL_SIGMA = 0.03
MAX_DEPTH_SIGMA = 0.03
MIN_POINTS = 30
STEADY_NS = 300 * MILLISECOND
PAUSE_NS = 2 * SECOND  # after a false alarm, because no keyframe is made during a zoom


class ZoomDetector:
    """Holds the temporary intrinsics of a zoom. The map keeps its own until the zoom has ended."""

    def __init__(self) -> None:
        self.intrinsics: Intrinsics | None = None  # None except during a zoom
        self._steady = (0, 1.0)  # since when, and at what focal length
        self._paused_until_ns: int | None = None

    def better_fit(
        self, map_: Map, fit: FrameFit, since: tuple[CameraPose, float] | None, t_ns: int
    ) -> FrameFit | None:
        """Starts a zoom and returns the new fit, if another focal length explains the frame far better."""
        if self._paused_until_ns is not None and t_ns < self._paused_until_ns:
            return None
        # Wrong depths look just like a zoom, so only mapped fiducials and well triangulated landmarks are used.
        matches, is_known = fit.matches, fit.matches.in_marker_map.copy()
        is_known[~matches.in_marker_map] = map_.landmarks.relative_depth_sigma(matches.landmark_rows) < MAX_DEPTH_SIGMA
        known = matches.observations[is_known]
        if len(known.markers) < 2 and len(known) < MIN_POINTS:
            return None
        plain, zoomed = (fit_frame(map_, known, fit.pose, fit.twist, since, zoom) for zoom in (False, True))
        if not plain or not zoomed or zoomed.focal_sigma > MAX_FOCAL_SIGMA / 2:
            return None
        change = abs(math.log(zoomed.intrinsics.lens.fx / fit.lens.fx))
        if change < MIN_CHANGE or zoomed.cost > 0.55 * plain.cost - 5 or upper_median(zoomed.chi2) > 6:
            return None
        self.intrinsics, self._steady = zoomed.intrinsics, (t_ns, zoomed.intrinsics.lens.fx)
        return fit_frame(self.zoomed(map_), matches.observations, zoomed.pose, zoomed.twist)

    def zoomed(self, map_: Map) -> Map:
        """Returns the map with the zoom's intrinsics, if a zoom is under way."""
        return replace(map_, intrinsics=self.intrinsics) if self.intrinsics else map_

    def has_finished(self, fit: FrameFit, t_ns: int) -> bool:
        """Adopts the fit's focal length. Returns whether it is steady now, or can no longer be measured."""
        self.intrinsics = fit.intrinsics
        if abs(math.log(fit.lens.fx / self._steady[1])) > STEADY_CHANGE:
            self._steady = (t_ns, fit.lens.fx)
        return t_ns - self._steady[0] >= STEADY_NS or fit.focal_sigma > MAX_FOCAL_SIGMA

    def end(self, was_real: bool, t_ns: int) -> None:
        self.intrinsics, self._paused_until_ns = None, None if was_real else t_ns + PAUSE_NS
