"""Where points fall in the picture, and how that changes with the pose and the optics."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.lens import Floats, Lens
from nreal_observer.calibration.tracking.view import cross

# The optics' unknowns: the focal length's logarithm, k1, k2, cx, cy, and the rolling shutter across and down.
FOCAL, K1, K2, CENTRE_X, CENTRE_Y = range(5)
LENS_TERMS = 5
OPTICS_TERMS = 7
FASTEST = 3.0  # radians or metres a second. Sharp pictures that far apart are stills, with no motion in their readout


def unit_px(size: tuple[int, ...]) -> float:
    """A pixel of a 720p picture, in which tolerances are stated."""
    return max(1.0, max(size) / 1280)


@dataclass(frozen=True, eq=False)
class Optics:
    lens: Lens
    readout: Floats = field(default_factory=lambda: np.zeros(2))  # seconds from edge to edge; phones may lie sideways

    @property
    def unit_px(self) -> float:
        return unit_px((self.lens.width, self.lens.height))

    def moved(self, step: Floats) -> "Optics":
        lens = self.lens
        if step[:LENS_TERMS].any():
            zoom = float(np.exp(step[FOCAL]))
            k1, k2, x, y = map(float, step[K1:LENS_TERMS])
            old = lens.distortion or (0.0,) * 4
            distortion = (old[0] + k1, old[1] + k2, *old[2:]) if k1 or k2 else lens.distortion
            lens = replace(
                lens, fx=lens.fx * zoom, fy=lens.fy * zoom, cx=lens.cx + x, cy=lens.cy + y, distortion=distortion
            )
        return Optics(lens, self.readout + step[LENS_TERMS:])


@dataclass(frozen=True, slots=True)
class Projection:
    pixels: Floats
    in_front: NDArray[np.bool_]
    by_point: Floats  # n by 2 by 3
    by_pose: Floats  # n by 2 by 6
    by_optics: Floats  # n by 2 by OPTICS_TERMS


def image_of(optics: Optics, axes: Floats, towards: Floats, nearness: Floats, twist: Floats) -> Projection:
    """Each point lies at `towards / nearness` from its camera, so it may be infinitely far.

    `axes` and `twist` (per second) are one camera's, or one for each point.
    """
    lens, count = optics.lens, len(towards)
    seen = towards @ axes.T if axes.ndim == 2 else np.einsum("nij,nj->ni", axes, towards)
    in_front = seen[:, 2] > 0.05 * np.hypot(seen[:, 0], seen[:, 1])
    inverse = 1 / np.where(in_front, seen[:, 2], np.inf)
    rays = seen[:, :2] * inverse[:, None]
    focal = np.array([lens.fx, lens.fy])
    squared = np.einsum("ni,ni->n", rays, rays)
    slopes = np.zeros((count, 2, 3))
    if lens.is_distorted:
        gain, gain_slope = _radial(lens, squared)
        bent = _bent(lens, rays, squared, gain)
        slopes[:, :, :2] = (2 * gain_slope[:, None] * rays)[:, :, None] * rays[:, None]
        slopes[:, 0, 0] += gain
        slopes[:, 1, 1] += gain
        slopes[:, :, 2] = -(gain + 2 * gain_slope * squared)[:, None] * rays
    else:
        bent = rays
        slopes[:, 0, 0] = slopes[:, 1, 1] = 1
        slopes[:, :, 2] = -rays
    slopes *= (inverse[:, None] * focal)[:, :, None]
    by_point = (slopes.reshape(-1, 3) @ axes).reshape(count, 2, 3) if axes.ndim == 2 else slopes @ axes
    by_pose = np.concatenate([cross(by_point, towards[:, None]), by_point * -nearness[:, None, None]], axis=2)

    offsets = bent * focal
    twist = twist * (np.abs(twist).max(axis=-1, keepdims=True) < FASTEST)
    speed = np.einsum("nij,j->ni" if twist.ndim == 1 else "nij,nj->ni", by_pose, twist)
    lateness = offsets / (lens.width, lens.height)
    by_optics = np.zeros((count, 2, OPTICS_TERMS))
    by_optics[:, :, FOCAL] = offsets
    power = np.arctan(np.sqrt(squared)) ** 2 if lens.model == "fisheye" else squared
    by_optics[:, :, K1] = offsets * power[:, None]
    by_optics[:, :, K2] = by_optics[:, :, K1] * power[:, None]
    by_optics[:, 0, CENTRE_X] = by_optics[:, 1, CENTRE_Y] = 1
    by_optics[:, :, LENS_TERMS:] = speed[:, :, None] * lateness[:, None]
    seconds = np.minimum(np.maximum(lateness @ optics.readout, -0.03), 0.03)  # bounded, for points out of the picture
    pixels = offsets + (lens.cx, lens.cy) + speed * seconds[:, None]
    return Projection(pixels, in_front, by_point, by_pose, by_optics)


def _radial(lens: Lens, squared: Floats) -> tuple[Floats, Floats]:
    """By how much a ray is lengthened, and the slope of that against its squared length."""
    k1, k2, third, fourth, k3, k4, k5, k6 = (*lens.distortion, *(0.0,) * 8)[:8]
    if lens.model == "fisheye":
        squared = np.maximum(squared, 1e-10)
        radius = np.sqrt(squared)
        angle = np.arctan(radius)
        a = angle * angle
        gain = angle * (1 + a * (k1 + a * (k2 + a * (third + a * fourth)))) / radius
        slope = (1 + a * (3 * k1 + a * (5 * k2 + a * (7 * third + a * 9 * fourth)))) / (1 + squared)
        return gain, (slope - gain) / (2 * squared)
    gain, slope = 1 + squared * (k1 + squared * (k2 + squared * k3)), k1 + squared * (2 * k2 + squared * 3 * k3)
    if not (k4 or k5 or k6):
        return gain, slope
    below = 1 + squared * (k4 + squared * (k5 + squared * k6))
    return gain / below, (slope - gain / below * (k4 + squared * (2 * k5 + squared * 3 * k6))) / below


def _bent(lens: Lens, rays: Floats, squared: Floats, gain: Floats) -> Floats:
    """The terms that are not radial are too small to matter to the slopes, but they do move the pixel."""
    if any(lens.distortion[8:]):
        return (lens.project(rays) - (lens.cx, lens.cy)) / (lens.fx, lens.fy)
    if lens.model == "fisheye" or not any(lens.distortion[2:4]):
        return rays * gain[:, None]
    tangential = np.array([lens.distortion[3], lens.distortion[2]])
    return np.asarray(rays * (gain + 2 * rays @ tangential)[:, None] + squared[:, None] * tangential)
