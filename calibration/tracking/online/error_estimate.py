"""The expected error of the live pose, from bundle adjustment's covariance and from the drift that it cannot see."""

import math

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.camera_pose import inverse
from nreal_observer.calibration.tracking.frontend.frame_fit import FrameFit
from nreal_observer.calibration.tracking.map.expected_error import CONTENT, expected_error

# The solver's noise and priors are wider than the truth, on purpose. So only these shares of its error count:
GIVEN_LENS_SHARE, SOLVED_LENS_SHARE = 0.55, 0.35  # of the error with markers in view
GROWTH_SHARE = 0.25  # of what it has gained since


class ErrorEstimate:
    """Turns the solver's uncertainty into the figure that the user sees."""

    def __init__(self) -> None:
        self.content = CONTENT  # the point whose error is stated
        self._anchored_px = math.inf

    def of(
        self, fit: FrameFit, map_covariance: Floats, pending: Floats, *, drift: float, is_lens_given: bool
    ) -> tuple[float, float]:
        """Returns pixels and centimetres. `pending` is the step to the pose that is shown, and `drift` is an angle."""
        map_px, _ = expected_error(fit.intrinsics, fit.pose, map_covariance, self.content)
        if fit.matches.in_marker_map.any():
            self._anchored_px = map_px
        anchored = min((self._anchored_px / map_px) ** 2, 1)
        share = GIVEN_LENS_SHARE if is_lens_given else SOLVED_LENS_SHARE
        covariance = map_covariance * (anchored * share**2 + (1 - anchored) * GROWTH_SHARE**2)
        covariance[-6:, -6:] += inverse(fit.information) + pending * pending[:, None] + drift_covariance(drift)
        return expected_error(fit.intrinsics, fit.pose, covariance, self.content)


def drift_covariance(drift: float) -> Floats:
    """Returns the covariance of a pose that puts content off by this angle."""
    return np.diag(np.repeat([drift**2 / 2, 0], 3))
