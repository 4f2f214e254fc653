"""Other models of a wide lens, restated as OpenCV's fisheye: a polynomial in a ray's angle from the axis."""

from collections.abc import Sequence

import numpy as np

from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.lens import Floats

ANGLES = np.radians(np.linspace(1, 88, 88))
MAX_MISFIT = 0.002  # of the focal length


def from_symmetric(terms: Sequence[float]) -> tuple[float, list[float]]:
    """Kannala and Brandt's own form, whose first term is free. Gives the focal length's factor, and k1 to k4."""
    if not terms or terms[0] < 1e-6:
        raise UserError("'symmetric' should list the fisheye's terms, of which the first is positive.")
    if any(terms[5:]):
        return _fitted(ANGLES * np.polyval(terms[::-1], ANGLES**2))
    return terms[0], [term / terms[0] for term in [*terms[1:], 0.0, 0.0, 0.0, 0.0][:4]]


def from_unified(mirror: float, radial: Sequence[float], reach: float) -> tuple[float, list[float]]:
    """Mei and Rives's model. `reach` is how far the picture's corners are from its centre, in focal lengths."""
    with np.errstate(all="ignore"):
        radii = np.sin(ANGLES) / (np.cos(ANGLES) + mirror)
        bent = radii * np.polyval([*radial[::-1], 1], radii**2)
        is_seen = np.logical_and.accumulate((bent < reach) & (np.diff(bent, prepend=0) > 0))
    return _fitted(bent[is_seen])


def _fitted(radii: Floats) -> tuple[float, list[float]]:
    powers = ANGLES[: len(radii), None] ** np.arange(1, 10, 2)
    if len(radii) >= 10 and np.abs(radii).max() < 1e6:
        terms = np.linalg.lstsq(powers, radii)[0]
        if np.abs(powers @ terms - radii).max() < MAX_MISFIT * terms[0]:
            return float(terms[0]), (terms[1:] / terms[0]).tolist()
    raise UserError("its distortion cannot be restated in OpenCV's fisheye model. Calibrate again with 'calibrate'.")
