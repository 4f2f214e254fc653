"""How far off its place content is likely to be drawn."""

import math

import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.imaging import CENTRE_X, CENTRE_Y, FOCAL, K1, OPTICS_TERMS, Optics
from nreal_observer.calibration.tracking.view import View, cross

CONTENT = np.array([0.0, 1.0, 0.0])
NEAREST = 0.3  # metres
UNMODELLED_PX = 0.3


def content_in_view(view: View) -> Floats:
    """1 m above the anchor; when that is out of sight, as far away but straight ahead."""
    towards = CONTENT - view.centre
    distance = math.hypot(*towards)
    if distance > NEAREST and towards @ view.axes[2] > 0.75 * distance:
        return CONTENT
    return np.asarray(view.centre + max(min(distance, float(np.linalg.norm(view.centre))), NEAREST) * view.axes[2])


def expected_error(optics: Optics, view: View, covariance: Floats) -> tuple[float, float]:
    """RMS, in pixels and in centimetres across the line of sight. `covariance` is the pose's, after any optics'."""
    lens = optics.lens
    towards = content_in_view(view) - view.centre
    right, down, depth = (view.axes @ towards).tolist()
    x, y = right / depth, down / depth
    by_point = np.array([[1, 0, -x], [0, 1, -y]]) @ view.axes * (lens.fx / depth)  # as through a pinhole
    slopes = np.zeros((2, OPTICS_TERMS + 6))
    slopes[:, FOCAL], slopes[:, -6:-3], slopes[:, -3:] = (x * lens.fx, y * lens.fx), cross(by_point, towards), -by_point
    slopes[:, K1], slopes[0, CENTRE_X], slopes[1, CENTRE_Y] = slopes[:, FOCAL] * (x * x + y * y), 1, 1
    slopes = slopes[:, -len(covariance) :]
    pixels = math.sqrt(abs((slopes @ covariance * slopes).sum()) + (UNMODELLED_PX * optics.unit_px) ** 2)
    return pixels, 100 * pixels * depth / lens.fx
