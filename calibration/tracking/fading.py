"""Lets content go when the camera is lost, and brings it back when it is found."""

from dataclasses import replace

import cv2
import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.flow import Shot
from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.tracking.view import View

FADE_OUT_SECONDS = 0.25
FADE_IN_SECONDS = 0.15
CLEAR_PEAK = 0.3


class Fader:
    def __init__(self) -> None:
        self._last: tuple[Located, Shot] | None = None
        self._opacity = 1.0  # the very first location is shown whole

    def forget(self) -> None:
        self._last = None

    def found(self, located: Located, shot: Shot, seconds: float) -> Located:
        self._opacity = min(self._opacity + seconds / FADE_IN_SECONDS, 1.0)
        self._last = (located, shot)
        return located if self._opacity == 1 else replace(located, opacity=self._opacity)

    def lost(self, shot: Shot, twist: Floats, seconds: float) -> Located | None:
        """A guess that turns with the whole picture, blurred as it may be; failing that, as the camera last moved."""
        if self._last is None:
            return None
        self._opacity = max(self._opacity - seconds / FADE_OUT_SECONDS, 0.0)
        (last, before), self._last = self._last, None
        if self._opacity == 0:
            return None
        view, step = View.of(last.anchor_from_camera), twist * seconds
        if min(shot.thumbnail.shape) > 8:
            (x, y), peak = cv2.phaseCorrelate(*(one.thumbnail - one.thumbnail.mean() for one in (before, shot)))
            if peak > CLEAR_PEAK:
                scale = 8 * shot.factor / last.lens.fx
                step = np.concatenate([view.axes.T @ (y * scale, -x * scale, 0), np.zeros(3)])
        guess = replace(last, anchor_from_camera=view.moved(step).pose, markers=0, basis="fading")
        self._last = (guess, shot)
        return replace(guess, opacity=self._opacity)
