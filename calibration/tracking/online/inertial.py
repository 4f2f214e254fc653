"""Accumulates the gyroscope's turns, as priors for the next pose and for bundle adjustment."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.sensors import SensorSample
from nreal_observer.calibration.tracking.backend.bundle import GyroscopeOrientation
from nreal_observer.calibration.tracking.frontend.gyroscope import Gyroscope, GyroscopeTurn

NO_TURN = GyroscopeTurn(np.eye(3), np.zeros(3), 0.0)


class InertialPrior:
    """Follows the camera's rotation through every frame, whether or not that frame is located."""

    def __init__(self) -> None:
        self.gyroscope = Gyroscope()
        self.turn: GyroscopeTurn | None = None  # since the last frame
        self.since_pose: GyroscopeTurn | None = None  # since the last frame that was located
        self.orientation: GyroscopeOrientation | None = None
        self._last_ns: int | None = None

    def forget_sensor(self) -> None:
        """Starts the fit again, as another camera has another delay."""
        self.gyroscope = Gyroscope()

    def on_frame(self, t_ns: int, samples: Sequence[SensorSample], was_located: bool) -> None:
        """Is called first for each frame. `was_located` is about the frame before."""
        self.gyroscope.add_samples(samples)
        turn = self.turn = None if self._last_ns is None else self.gyroscope.turn(self._last_ns, t_ns)
        self._last_ns, before = t_ns, NO_TURN if was_located else self.since_pose
        if turn is None:
            self.since_pose = self.orientation = None
            return
        self.since_pose = before and replace(
            turn, rotation=turn.rotation @ before.rotation, variance=turn.variance + before.variance
        )
        last = self.orientation or GyroscopeOrientation(t_ns, np.eye(3), 0.0)
        self.orientation = replace(last, axes=turn.rotation @ last.axes, variance=last.variance + turn.variance)

    def on_tracked(self, from_ns: int, until_ns: int, seen: Floats) -> None:
        """Gives the gyroscope the turn that the picture showed between two successive frames."""
        self.gyroscope.add_seen_turn(from_ns, until_ns, seen)
