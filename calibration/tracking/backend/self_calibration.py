"""Self-calibration: decides when a solved lens can be trusted, and when the frames no longer fit a lens."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.tracking.map.projection import FOCAL, INTRINSIC_TERMS, K1, K2, LENS_TERMS, Intrinsics

READOUT_SIGMA = 0.01  # seconds
TRUSTED_SIGMA = 0.006  # of the relative focal length; it leaves out correlated errors
STEADY_RANGE = 0.006  # of the relative focal length over the last keyframes
ZOOM_CHANGE = 0.04  # the least relative change in focal length that counts as another zoom or crop
WORTH_CHANGING_PX = 1.5  # the renderer must prepare for each new lens


@dataclass
class SelfCalibration:
    """What is known about one lens. A zoom or another camera starts a new instance."""

    intrinsics: Intrinsics  # the latest estimate
    is_given: bool
    is_trusted: bool = False
    has_fitted: bool = False  # whether the frames have ever confirmed the lens
    offset: Floats = field(default_factory=lambda: np.zeros(INTRINSIC_TERMS))  # from the first guess
    _focals: deque[float] = field(default_factory=lambda: deque(maxlen=5))
    _rejections: int = 0

    @property
    def is_established(self) -> bool:
        return self.is_given or self.is_trusted

    @property
    def sigma(self) -> Floats:
        """The standard deviations of the prior on the first guess."""
        centre = 0.008 * max(self.intrinsics.lens.width, self.intrinsics.lens.height)
        return np.array([0.3, 0.12, 0.1, centre, centre, READOUT_SIGMA, READOUT_SIGMA])

    def is_worth_changing(self, step: Floats) -> bool:
        """Whether this step would move the picture by enough to justify a new lens."""
        lens = self.intrinsics.lens
        rays = np.array([[0.45, 0.3], [-0.25, -0.15]]) * (lens.width, lens.height) / lens.fx
        shift = self.intrinsics.moved(step[:INTRINSIC_TERMS]).lens.project(rays) - lens.project(rays)
        return bool(np.abs(shift).max() > WORTH_CHANGING_PX * self.intrinsics.unit_px)

    def keep_invertible(self, step: Floats) -> None:
        """Raises the step's k2 in place, if the distortion would otherwise fold back inside the picture."""
        for _ in range(50):
            if not step[:LENS_TERMS].any() or _reaches_corners(self.intrinsics.moved(step[:INTRINSIC_TERMS]).lens):
                return
            step[K2] += 0.005

    def record(self, focal_sigma: float) -> None:
        """Notes the focal length after a keyframe, and trusts the lens once that is steady and certain."""
        self._focals.append(self.offset[FOCAL])
        is_steady = len(self._focals) == self._focals.maxlen and max(self._focals) - min(self._focals) < STEADY_RANGE
        if is_steady and focal_sigma < TRUSTED_SIGMA and not self.is_given:
            self.is_trusted = self.has_fitted = True

    def is_rejected_by(self, change: float, sigma: float) -> bool:
        """Counts the change in focal length that the latest keyframes ask for. Returns True if it stays too large."""
        self.has_fitted |= abs(change) + 2 * sigma < ZOOM_CHANGE
        excess = (abs(change) - ZOOM_CHANGE) / sigma
        self._rejections = 0 if excess < 3 else self._rejections + (1 if excess < 10 else 2)
        return self._rejections >= 4


def _reaches_corners(lens: Lens) -> bool:
    if lens.model == "fisheye" or any(lens.distortion[4:]) or not lens.distortion:
        return True
    corner = np.hypot(max(lens.cx, lens.width - lens.cx) / lens.fx, max(lens.cy, lens.height - lens.cy) / lens.fy)
    radii = np.linspace(0, 2 * corner, 40)
    distorted = radii * (1 + lens.distortion[K1 - 1] * radii**2 + lens.distortion[K2 - 1] * radii**4)
    rising = np.logical_and.accumulate(np.diff(distorted) > 0.25 * radii[1])
    return bool(distorted[1:][rising].max(initial=0) > corner)
