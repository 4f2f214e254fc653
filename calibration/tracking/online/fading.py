"""Fades the content out when tracking is lost, and in again when it is back."""

from dataclasses import replace

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.camera_pose import CameraPose, rotation_vector
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.calibration.tracking.frontend.gyroscope import GyroscopeTurn
from nreal_observer.calibration.tracking.frontend.optical_flow import TrackingFrame

FADE_OUT_SECONDS = 0.25
FADE_IN_SECONDS = 0.15
MIN_CORRELATION_PEAK = 0.3


class Fader:
    """Sets each location's opacity, and extrapolates the pose while the content fades out."""

    def __init__(self) -> None:
        self._last: tuple[Located, TrackingFrame] | None = None
        self._opacity = 1.0  # the first location does not fade in

    def reset(self) -> None:
        self._last = None

    def on_found(self, located: Located, frame: TrackingFrame, seconds: float) -> Located:
        self._opacity = min(self._opacity + seconds / FADE_IN_SECONDS, 1.0)
        self._last = (located, frame)
        return located if self._opacity == 1 else replace(located, opacity=self._opacity)

    def on_lost(
        self, frame: TrackingFrame, twist: Floats, seconds: float, turn: GyroscopeTurn | None
    ) -> Located | None:
        """Returns an extrapolated location, or None once the content has faded out.

        The rotation comes from the gyroscope, or else from phase correlation, which works on a blurred picture. If that
        fails, the last twist is used.
        """
        if self._last is None:
            return None
        self._opacity = max(self._opacity - seconds / FADE_OUT_SECONDS, 0.0)
        (last, before), self._last = self._last, None
        if self._opacity == 0:
            return None
        pose, step = CameraPose.of(last.anchor_from_camera), twist * seconds
        if turn:
            step = np.concatenate([rotation_vector(turn.rotation.T) @ pose.axes, step[3:]])
        elif min(frame.thumbnail.shape) > 8:
            (x, y), peak = cv2.phaseCorrelate(*(one.thumbnail - one.thumbnail.mean() for one in (before, frame)))
            if peak > MIN_CORRELATION_PEAK:
                scale = 8 * frame.factor / last.lens.fx
                step = np.concatenate([pose.axes.T @ (y * scale, -x * scale, 0), np.zeros(3)])
        guess = replace(last, anchor_from_camera=pose.moved(step).anchor_from_camera, markers=0, basis="fading")
        self._last = (guess, frame)
        return replace(guess, opacity=self._opacity)
