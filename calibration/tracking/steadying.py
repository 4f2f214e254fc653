"""Takes the jitter and the jumps out of the poses that are shown."""

import math
from functools import lru_cache

import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.view import View, inverse, turn

# The white noise of a hand-held camera's acceleration: radians, then metres, each squared per cubic second.
AGITATION = np.repeat([1.0, 0.2], 3)
SURPRISE = 40.0  # squared standard deviations
BLEND_SECONDS = 0.2
FASTEST_BLEND = math.radians(30)  # per second
SLOWEST_BLEND = 0.004  # radians per second, so that it ends


class Steadier:
    """A Kalman filter. It smooths only the ways in which the picture pins the pose down loosely, so a pan never lags.

    A correction to the map is not motion. It is hidden at first, and let through over a few tenths of a second.
    """

    def __init__(self) -> None:
        self._view: View | None = None
        self._twist = np.zeros(6)
        self._covariance = np.zeros((12, 12))
        self.hidden = np.zeros(6)  # the step from the pose as estimated to the pose as shown, turning about the anchor

    def restart(self, keep_hidden: bool) -> None:
        self._view = None
        self.hidden = self.hidden * keep_hidden

    def hold(self, view: View) -> None:
        """From now on this is the pose."""
        filtered, self._view = self._view, None
        if filtered:
            self.correct(filtered, view)

    def correct(self, before: View, after: View, at_once: bool = False) -> None:
        if self._view:
            self._view = self._view.carried(before, after)
        if not at_once:
            shown = self._shown(before)
            vector = shown.step_from(after)[:3]
            self.hidden = np.concatenate([vector, shown.centre - _turned(after, vector).centre])

    def filter(self, view: View, twist: Floats, information: Floats, seconds: float) -> View:
        noise = inverse(information)
        if self._view is not None:
            motion, wander = _motion(round(seconds, 4))
            covariance = motion @ self._covariance @ motion.T + wander
            predicted = self._view.moved(self._twist * seconds)
            surprise, firmness = view.step_from(predicted), inverse(covariance[:6, :6] + noise)
            if surprise @ firmness @ surprise < SURPRISE:
                gain = covariance[:, :6] @ firmness
                step = gain @ surprise
                covariance -= gain @ covariance[:6]
                self._covariance = (covariance + covariance.T) / 2
                # From the measured pose, as a long step round the anchor is not straight.
                self._view, self._twist = view.moved(step[:6] - surprise), self._twist + step[6:]
                return self._view
        self._view, self._twist, self._covariance = view, twist, np.eye(12)
        self._covariance[:6, :6] = noise
        return view

    def show(self, view: View, seconds: float) -> View:
        if not self.hidden.any():
            return view
        angle = float(np.linalg.norm(self.hidden[:3]))
        size = angle + math.hypot(*self.hidden[3:]) / max(math.hypot(*view.centre), 0.1)
        share = max(1 - math.exp(-seconds / BLEND_SECONDS), SLOWEST_BLEND * seconds / size)
        self.hidden = self.hidden * (1 - min(share, FASTEST_BLEND * seconds / max(angle, 1e-9), 1))
        return self._shown(view)

    def _shown(self, view: View) -> View:
        turned = _turned(view, self.hidden[:3])
        return View(turned.axes, turned.centre + self.hidden[3:])


@lru_cache(32)
def _motion(seconds: float) -> tuple[Floats, Floats]:
    """How pose and twist carry over, and the covariance of what acceleration adds."""
    spread = [[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]]
    return np.eye(12) + seconds * np.eye(12, k=6), np.kron(spread, np.diag(AGITATION)).astype(np.float64)


def _turned(view: View, vector: Floats) -> View:
    rotation = turn(vector)
    return View(view.axes @ rotation.T, rotation @ view.centre)
