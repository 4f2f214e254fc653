"""Converts other models of a wide lens to OpenCV's fisheye, which is a polynomial in a ray's angle from the axis.

Each function returns a factor for the focal length, and the terms k1 to k4.
"""

from collections.abc import Sequence

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.errors import UserError

ANGLES = np.radians(np.linspace(1, 88, 88))
MAX_FIT_ERROR = 0.002  # as a share of the focal length


def from_symmetric(terms: Sequence[float]) -> tuple[float, list[float]]:
    """Converts Kannala and Brandt's original form, whose first term need not be 1."""
    if not terms or terms[0] < 1e-6:
        raise UserError("'symmetric' should list the fisheye's terms, of which the first is positive.")
    if any(terms[5:]):
        return _fit_polynomial(ANGLES * np.polyval(terms[::-1], ANGLES**2))
    return terms[0], [term / terms[0] for term in [*terms[1:], 0.0, 0.0, 0.0, 0.0][:4]]


def from_unified(mirror: float, radial: Sequence[float], corner_radius: float) -> tuple[float, list[float]]:
    """Converts Mei and Rives's model. `corner_radius` is from the picture's centre to its corners, in focal lengths."""
    with np.errstate(all="ignore"):
        radii = np.sin(ANGLES) / (np.cos(ANGLES) + mirror)
        distorted = radii * np.polyval([*radial[::-1], 1], radii**2)
        is_seen = np.logical_and.accumulate((distorted < corner_radius) & (np.diff(distorted, prepend=0) > 0))
    return _fit_polynomial(distorted[is_seen])


def _fit_polynomial(radii: Floats) -> tuple[float, list[float]]:
    powers = ANGLES[: len(radii), None] ** np.arange(1, 10, 2)
    if len(radii) >= 10 and np.abs(radii).max() < 1e6:
        terms = np.linalg.lstsq(powers, radii)[0]
        if np.abs(powers @ terms - radii).max() < MAX_FIT_ERROR * terms[0]:
            return float(terms[0]), (terms[1:] / terms[0]).tolist()
    raise UserError("its distortion cannot be restated in OpenCV's fisheye model. Calibrate again with 'calibrate'.")
