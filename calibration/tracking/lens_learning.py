"""How much is known of the lens, and whether the pictures still agree with it."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from nreal_observer.calibration.lens import Floats, Lens
from nreal_observer.calibration.tracking.imaging import FOCAL, K1, K2, LENS_TERMS, OPTICS_TERMS, Optics

READOUT_DOUBT = 0.01  # seconds
TRUSTED = 0.006  # the focal length's standard deviation, which leaves out what errors have in common
STEADY = 0.006  # its range over the last keyframes
MISFIT = 0.04  # the least change in focal length that is taken for another zoom or crop
WORTH_CHANGING_PX = 1.5  # the renderer must prepare for each new lens


@dataclass
class LensLearning:
    """It lasts as long as one lens does."""

    optics: Optics  # the latest estimate
    is_given: bool
    is_trusted: bool = False
    has_fitted: bool = False  # whether the pictures have ever confirmed it
    offset: Floats = field(default_factory=lambda: np.zeros(OPTICS_TERMS))  # from the first guess
    _focals: deque[float] = field(default_factory=lambda: deque(maxlen=5))
    _strikes: int = 0

    @property
    def is_established(self) -> bool:
        return self.is_given or self.is_trusted

    @property
    def doubt(self) -> Floats:
        """Of the first guess."""
        centre = 0.008 * max(self.optics.lens.width, self.optics.lens.height)
        return np.array([0.3, 0.12, 0.1, centre, centre, READOUT_DOUBT, READOUT_DOUBT])

    def is_worth(self, step: Floats) -> bool:
        """Whether to change the lens by this step."""
        lens = self.optics.lens
        rays = np.array([[0.45, 0.3], [-0.25, -0.15]]) * (lens.width, lens.height) / lens.fx
        shift = self.optics.moved(step[:OPTICS_TERMS]).lens.project(rays) - lens.project(rays)
        return bool(np.abs(shift).max() > WORTH_CHANGING_PX * self.optics.unit_px)

    def keep_invertible(self, step: Floats) -> None:
        """Raises the step's k2 if the picture would otherwise fold over before its corners."""
        for _ in range(50):
            if not step[:LENS_TERMS].any() or _reaches_corners(self.optics.moved(step[:OPTICS_TERMS]).lens):
                return
            step[K2] += 0.005

    def record(self, focal_doubt: float) -> None:
        """After each keyframe."""
        self._focals.append(self.offset[FOCAL])
        is_steady = len(self._focals) == self._focals.maxlen and max(self._focals) - min(self._focals) < STEADY
        if is_steady and focal_doubt < TRUSTED and not self.is_given:
            self.is_trusted = self.has_fitted = True

    def is_refuted_by(self, change: float, doubt: float) -> bool:
        """Given the change in focal length that the latest keyframes alone ask for."""
        self.has_fitted |= abs(change) + 2 * doubt < MISFIT
        excess = (abs(change) - MISFIT) / doubt
        self._strikes = 0 if excess < 3 else self._strikes + (1 if excess < 10 else 2)
        return self._strikes >= 4


def _reaches_corners(lens: Lens) -> bool:
    if lens.model == "fisheye" or any(lens.distortion[4:]) or not lens.distortion:
        return True
    corner = np.hypot(max(lens.cx, lens.width - lens.cx) / lens.fx, max(lens.cy, lens.height - lens.cy) / lens.fy)
    radii = np.linspace(0, 2 * corner, 40)
    bent = radii * (1 + lens.distortion[K1 - 1] * radii**2 + lens.distortion[K2 - 1] * radii**4)
    rising = np.logical_and.accumulate(np.diff(bent) > 0.25 * radii[1])
    return bool(bent[1:][rising].max(initial=0) > corner)
