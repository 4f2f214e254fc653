"""Watches for a picture that is stretched, so that the user hears of that cause and gets no wrong poses."""

from collections import deque

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.tracking.frontend.frame_fit import FrameFit
from nreal_observer.calibration.tracking.frontend.stretch import MarkerView, fit_stretch
from nreal_observer.calibration.tracking.map.observations import Observations

STRETCHED = (
    "the picture is stretched, so no lens fits it. Switch off the camera's SuperView, HyperView or stretch mode, "
    "or choose its Linear or Wide lens"
)
SUSPICIOUS_PX = 0.6  # the markers' reprojection error, in unit pixels
MIN_MARKERS = 3
VIEWS = 4
MIN_COST = 1.0  # without a stretch
DECISIVE_RATIO = 3.0  # between the costs of the two fits
MIN_STRETCH = 0.08
FIRST_WAIT_NS, LONGEST_WAIT_NS = 200 * MILLISECOND, 10 * SECOND


class StretchMonitor:
    """Tests keyframes whose markers fit badly. A test takes 10 ms, so each one that passes doubles the wait."""

    def __init__(self, corners: dict[int, Floats]) -> None:
        self._corners = corners
        self._stretch: Floats | None = None
        self._views: deque[MarkerView] = deque(maxlen=VIEWS)
        self._tested_ns: int | None = None
        self._wait_ns = FIRST_WAIT_NS

    @property
    def is_stretched(self) -> bool:
        return self._stretch is not None

    def on_keyframe(self, fit: FrameFit, fiducials: Observations, t_ns: int) -> None:
        markers = fiducials.markers
        quads = {one: quad for one, quad in zip(markers, fiducials.quads, strict=True) if one in self._corners}
        if len(quads) < MIN_MARKERS or len(set(markers)) < len(markers):
            return
        self._views.append(MarkerView(fit.pose, fit.twist, quads))
        is_due = self._tested_ns is None or abs(t_ns - self._tested_ns) >= self._wait_ns
        if not is_due or not (self.is_stretched or fit.error_px > SUSPICIOUS_PX * fit.intrinsics.unit_px):
            return
        views = [self._views[-1]] if self.is_stretched else list(self._views)
        plain, stretched = (
            fit_stretch(views, self._corners, fit.intrinsics, one) for one in (np.zeros(3), self._stretch)
        )
        if self.is_stretched:
            self._stretch = None if DECISIVE_RATIO * plain.cost < stretched.cost else self._stretch
        elif max(DECISIVE_RATIO * stretched.cost, MIN_COST) < plain.cost and stretched.cost < 2 * MIN_COST:
            self._stretch = stretched.stretch if np.abs(stretched.stretch).max() > MIN_STRETCH else None
        self._tested_ns = t_ns
        self._wait_ns = SECOND if self.is_stretched else min(2 * self._wait_ns, LONGEST_WAIT_NS)
