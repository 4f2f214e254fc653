"""Projects 3D points through a lens with a rolling shutter, and gives the Jacobians of the pixels."""

from dataclasses import dataclass, field, replace

import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats
from nreal_observer.calibration.geometry.camera_pose import cross
from nreal_observer.calibration.geometry.lens import Lens

# The intrinsic unknowns: the log of the focal length, k1, k2, cx, cy, and the readout times across and down.
FOCAL, K1, K2, CENTRE_X, CENTRE_Y = range(5)
LENS_TERMS = 5
INTRINSIC_TERMS = 7
# In radians or metres a second. Sharp pictures that differ by more are separate stills, with no rolling shutter effect.
MAX_TWIST = 3.0


def unit_px(size: tuple[int, ...]) -> float:
    """Returns the unit of the tolerances: the size of a 720p picture's pixel in this picture, and at least 1."""
    return max(1.0, max(size) / 1280)


@dataclass(frozen=True, eq=False)
class Intrinsics:
    """The camera model: a lens, and the readout time of its rolling shutter."""

    lens: Lens
    # Seconds from edge to edge, across and down. There are two because a phone may be held on its side.
    readout: Floats = field(default_factory=lambda: np.zeros(2))

    @property
    def unit_px(self) -> float:
        return unit_px((self.lens.width, self.lens.height))

    def moved(self, step: Floats) -> "Intrinsics":
        """Returns these intrinsics after a solver's step."""
        lens = self.lens
        if step[:LENS_TERMS].any():
            zoom = float(np.exp(step[FOCAL]))
            k1, k2, x, y = map(float, step[K1:LENS_TERMS])
            old = lens.distortion or (0.0,) * 4
            distortion = (old[0] + k1, old[1] + k2, *old[2:]) if k1 or k2 else lens.distortion
            lens = replace(
                lens, fx=lens.fx * zoom, fy=lens.fy * zoom, cx=lens.cx + x, cy=lens.cy + y, distortion=distortion
            )
        return Intrinsics(lens, self.readout + step[LENS_TERMS:])


@dataclass(frozen=True, slots=True)
class Projection:
    """The pixels of n points, and their Jacobians."""

    pixels: Floats
    in_front: Flags
    point_jacobian: Floats  # n by 2 by 3
    pose_jacobian: Floats  # n by 2 by 6
    intrinsics_jacobian: Floats  # n by 2 by INTRINSIC_TERMS


def project_points(
    intrinsics: Intrinsics, axes: Floats, directions: Floats, inverse_depth: Floats, twist: Floats
) -> Projection:
    """Projects points that lie at `directions / inverse_depth` from the camera, so they may be infinitely far.

    `axes` and `twist` belong to one camera, or have a row for each point.
    """
    lens, count = intrinsics.lens, len(directions)
    in_camera = directions @ axes.T if axes.ndim == 2 else np.einsum("nij,nj->ni", axes, directions)
    in_front = in_camera[:, 2] > 0.05 * np.hypot(in_camera[:, 0], in_camera[:, 1])
    inverse_z = 1 / np.where(in_front, in_camera[:, 2], np.inf)
    rays = in_camera[:, :2] * inverse_z[:, None]
    focal = np.array([lens.fx, lens.fy])
    squared = np.einsum("ni,ni->n", rays, rays)
    jacobian = np.zeros((count, 2, 3))
    if lens.is_distorted:
        gain, gain_slope = _radial(lens, squared)
        distorted = _distorted(lens, rays, squared, gain)
        jacobian[:, :, :2] = (2 * gain_slope[:, None] * rays)[:, :, None] * rays[:, None]
        jacobian[:, 0, 0] += gain
        jacobian[:, 1, 1] += gain
        jacobian[:, :, 2] = -(gain + 2 * gain_slope * squared)[:, None] * rays
    else:
        distorted = rays
        jacobian[:, 0, 0] = jacobian[:, 1, 1] = 1
        jacobian[:, :, 2] = -rays
    jacobian *= (inverse_z[:, None] * focal)[:, :, None]
    point_jacobian = (jacobian.reshape(-1, 3) @ axes).reshape(count, 2, 3) if axes.ndim == 2 else jacobian @ axes
    pose_jacobian = np.concatenate(
        [cross(point_jacobian, directions[:, None]), point_jacobian * -inverse_depth[:, None, None]], axis=2
    )

    offsets = distorted * focal
    twist = twist * (np.abs(twist).max(axis=-1, keepdims=True) < MAX_TWIST)
    pixel_velocity = np.einsum("nij,j->ni" if twist.ndim == 1 else "nij,nj->ni", pose_jacobian, twist)
    readout_share = offsets / (lens.width, lens.height)
    intrinsics_jacobian = np.zeros((count, 2, INTRINSIC_TERMS))
    intrinsics_jacobian[:, :, FOCAL] = offsets
    power = np.arctan(np.sqrt(squared)) ** 2 if lens.model == "fisheye" else squared
    intrinsics_jacobian[:, :, K1] = offsets * power[:, None]
    intrinsics_jacobian[:, :, K2] = intrinsics_jacobian[:, :, K1] * power[:, None]
    intrinsics_jacobian[:, 0, CENTRE_X] = intrinsics_jacobian[:, 1, CENTRE_Y] = 1
    intrinsics_jacobian[:, :, LENS_TERMS:] = pixel_velocity[:, :, None] * readout_share[:, None]
    # The limit is for points far outside the picture.
    seconds = np.minimum(np.maximum(readout_share @ intrinsics.readout, -0.03), 0.03)
    pixels = offsets + (lens.cx, lens.cy) + pixel_velocity * seconds[:, None]
    return Projection(pixels, in_front, point_jacobian, pose_jacobian, intrinsics_jacobian)


def _radial(lens: Lens, squared: Floats) -> tuple[Floats, Floats]:
    """Returns the radial distortion's factor, and its derivative by the squared radius."""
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
    denominator = 1 + squared * (k4 + squared * (k5 + squared * k6))
    return gain / denominator, (slope - gain / denominator * (k4 + squared * (2 * k5 + squared * 3 * k6))) / denominator


def _distorted(lens: Lens, rays: Floats, squared: Floats, gain: Floats) -> Floats:
    """Distorts the rays with all terms. The Jacobians leave out the terms that are not radial, as those are small."""
    if any(lens.distortion[8:]):
        return (lens.project(rays) - (lens.cx, lens.cy)) / (lens.fx, lens.fy)
    if lens.model == "fisheye" or not any(lens.distortion[2:4]):
        return rays * gain[:, None]
    tangential = np.array([lens.distortion[3], lens.distortion[2]])
    return np.asarray(rays * (gain + 2 * rays @ tangential)[:, None] + squared[:, None] * tangential)
