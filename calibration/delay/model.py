"""Predicts the pixels of the wearer's marker from the delay, the alignment and the marker's place on the glasses."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.delay.marker import CORNERS
from nreal_observer.calibration.delay.samples import HeadPath, MarkerSamples
from nreal_observer.calibration.markers.board import WEARER_MARKER_SIZE

DELAY, YAW, ORIGIN, OFFSET, ROTATION, SCALE = 0, 1, slice(2, 5), slice(5, 8), slice(8, 11), 11
PRIOR_SIGMAS = np.array([np.inf, 10, *[np.inf] * 3, *[0.3] * 3, *[10] * 3])  # the marker is near the head
# Printing and blur change the marker's apparent size, and so its distance. The scale can be measured only if the head
# leans by much more than the noise. Each pair is for a head that does not lean, then for one that does.
SCALE_PRIOR, SCALE_SIGMA = (1e-4, 0.02), (0.015, 0.005)
MIN_LEAN_METRES, MIN_LEAN_NOISES = 0.008, 15.0
FINEST_PX = 0.02
# The residuals' basis: the corners' mean, width, height and shear. Jitter in the camera's pose disturbs only the mean.
_PATTERNS = np.array([(1, 1, 1, 1), (-1, 1, 1, -1), (1, 1, -1, -1), (1, -1, 1, -1)]) / 2


def yaw_matrix(yaw: float) -> Floats:
    return np.array([[np.cos(yaw), 0, np.sin(yaw)], [0, 1, 0], [-np.sin(yaw), 0, np.cos(yaw)]])


@dataclass(frozen=True)
class DelayParameters:
    """The unknowns of the fit.

    The anchor lies flat and the glasses know gravity, so the alignment is a yaw and an origin.
    """

    values: Floats  # indexed by DELAY to SCALE; in seconds, radians and metres
    tilt: Floats  # the marker's first rotation on the head, which ROTATION corrects

    @staticmethod
    def of(delay: float, yaw: float, origin: Floats, offset: Floats, tilt: Floats) -> "DelayParameters":
        return DelayParameters(np.array([delay, yaw, *origin, *offset, 0, 0, 0, 0]), tilt)


@dataclass(frozen=True)
class DelayModel:
    """The least-squares problem that relates the marker's samples to the head's path."""

    pictures: MarkerSamples
    head: HeadPath

    def residuals(self, parameters: DelayParameters) -> Floats:
        """Returns the reprojection residuals in pixels: for each frame, the x and y of the four _PATTERNS."""
        values, pictures = parameters.values, self.pictures
        corners = (1 + values[SCALE]) * CORNERS @ (parameters.tilt @ cv2.Rodrigues(values[ROTATION])[0]).T + values[
            OFFSET
        ]
        in_world = self.head.at(pictures.times - values[DELAY]) @ np.vstack([corners.T, np.ones(4)])
        in_anchor = yaw_matrix(values[YAW]) @ in_world + values[ORIGIN, None]
        seen = pictures.opencv_from_anchor[..., :3] @ in_anchor + pictures.opencv_from_anchor[..., 3:]
        rays = (seen[:, :2] / np.maximum(seen[:, 2:], 0.01)).transpose(0, 2, 1)
        residuals = (_PATTERNS @ (rays - pictures.rays)).reshape(-1, 8) * pictures.focals[:, None]
        # Otherwise a larger, farther marker would win, by making the jitter look smaller.
        residuals[:, :2] *= 1 + values[SCALE]
        return np.asarray(residuals)

    def noise(self, parameters: DelayParameters) -> Floats:
        """Returns each residual column's RMS, with the worst tenth capped. A median would see only the head at rest."""
        sizes = np.abs(self.residuals(parameters))
        capped = np.minimum(sizes, np.quantile(sizes, 0.9, axis=0))
        return np.asarray(np.maximum(1.1 * np.sqrt(np.mean(capped**2, axis=0)), FINEST_PX))

    def refined(self, parameters: DelayParameters, rounds: int) -> tuple[DelayParameters, list[Floats]]:
        """Returns the best fit near `parameters`, and two estimates of its covariance. Trust the larger."""
        from scipy.optimize import least_squares

        leans = self._leans(parameters)
        sigmas = np.append(PRIOR_SIGMAS, SCALE_PRIOR[leans])

        def weighted(values: Floats, noise: Floats) -> Floats:
            residuals = (self.residuals(replace(parameters, values=values)) / noise).ravel()
            robust = residuals / (1 + (residuals / 2) ** 2) ** 0.3  # a blurred or misread picture counts for less
            return np.concatenate([robust, values / sigmas])

        for _ in range(rounds):
            fit = least_squares(
                weighted, parameters.values, args=(self.noise(parameters),), x_scale="jac", ftol=1e-5, max_nfev=25
            )
            parameters = replace(parameters, values=fit.x)
        plain = np.linalg.pinv(fit.jac.T @ fit.jac, rcond=1e-15, hermitian=True)
        # Errors are correlated over many frames, so the second estimate treats each second as one cluster.
        gradients = (fit.jac * fit.fun[:, None])[: -len(fit.x)].reshape(len(self.pictures), 8, -1).sum(axis=1)
        seconds = np.floor(self.pictures.times)
        by_second = np.array([gradients[seconds == second].sum(axis=0) for second in np.unique(seconds)]) @ plain
        clustered = by_second.T @ by_second * len(by_second) / max(len(by_second) - 2, 1)
        scale_effect = plain[SCALE] / plain[SCALE, SCALE] * SCALE_SIGMA[leans]
        return parameters, [covariance + np.outer(scale_effect, scale_effect) for covariance in (plain, clustered)]

    def _leans(self, parameters: DelayParameters) -> bool:
        """Whether the head does more than rotate about one point."""
        poses = self.head.at(self.pictures.times - parameters.values[DELAY])
        poses -= poses.mean(axis=0)
        rotations, positions = poses[..., :3].reshape(-1, 3), poses[..., 3].ravel()
        lean = np.linalg.norm(positions - rotations @ np.linalg.lstsq(rotations, positions)[0]) / np.sqrt(len(poses))
        metres_per_px = WEARER_MARKER_SIZE / np.median(
            np.ptp(self.pictures.rays[..., 1], axis=1) * self.pictures.focals
        )
        return bool(lean > max(MIN_LEAN_METRES, MIN_LEAN_NOISES * self.noise(parameters)[:2].max() / 2 * metres_per_px))
