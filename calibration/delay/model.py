"""Where the marker's corners should be seen, given the delay, the alignment and the marker's place on the glasses."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nreal_observer.calibration.board import WEARER_MARKER_SIZE
from nreal_observer.calibration.delay.marker import CORNERS
from nreal_observer.calibration.delay.recording import HeadPath, Pictures
from nreal_observer.calibration.lens import Floats

DELAY, YAW, ORIGIN, OFFSET, TURN, GROWTH = 0, 1, slice(2, 5), slice(5, 8), slice(8, 11), 11
EXPECTED_SPREADS = np.array([np.inf, 10, *[np.inf] * 3, *[0.3] * 3, *[10] * 3])  # the marker is near the head
# Printing and blur change the marker's size, and so its distance. Only a head that leans, by much more than the
# noise, shows by how much. Each pair is for one that does not, then for one that does.
GROWTH_FREEDOM, GROWTH_DOUBT = (1e-4, 0.02), (0.015, 0.005)
MIN_LEAN_METRES, MIN_LEAN_NOISES = 0.008, 15.0
FINEST_PX = 0.02
# The corners' mean, stretch across, stretch down and twist. A trembling camera pose disturbs only the first.
_PATTERNS = np.array([(1, 1, 1, 1), (-1, 1, 1, -1), (1, 1, -1, -1), (1, -1, 1, -1)]) / 2


def about_vertical(yaw: float) -> Floats:
    return np.array([[np.cos(yaw), 0, np.sin(yaw)], [0, 1, 0], [-np.sin(yaw), 0, np.cos(yaw)]])


@dataclass(frozen=True)
class Guess:
    """The anchor lies flat and the glasses know which way is down, so the alignment is a yaw and an origin."""

    values: Floats  # seconds, radians and metres
    tilt: Floats  # of the marker on the head, before its TURN

    @staticmethod
    def of(delay: float, yaw: float, origin: Floats, offset: Floats, tilt: Floats) -> "Guess":
        return Guess(np.array([delay, yaw, *origin, *offset, 0, 0, 0, 0]), tilt)


@dataclass(frozen=True)
class Model:
    pictures: Pictures
    head: HeadPath

    def misses(self, guess: Guess) -> Floats:
        """In pixels: for each picture, the x and y of four patterns."""
        values, pictures = guess.values, self.pictures
        corners = (1 + values[GROWTH]) * CORNERS @ (guess.tilt @ cv2.Rodrigues(values[TURN])[0]).T + values[OFFSET]
        in_world = self.head.at(pictures.times - values[DELAY]) @ np.vstack([corners.T, np.ones(4)])
        in_anchor = about_vertical(values[YAW]) @ in_world + values[ORIGIN, None]
        seen = pictures.opencv_from_anchor[..., :3] @ in_anchor + pictures.opencv_from_anchor[..., 3:]
        rays = (seen[:, :2] / np.maximum(seen[:, 2:], 0.01)).transpose(0, 2, 1)
        misses = (_PATTERNS @ (rays - pictures.rays)).reshape(-1, 8) * pictures.focals[:, None]
        misses[:, :2] *= 1 + values[GROWTH]  # or a larger marker, farther off, would win by making jitter look smaller
        return np.asarray(misses)

    def noise(self, guess: Guess) -> Floats:
        """Of each pattern. The worst tenth of the pictures has no say, but a head at rest must not have all of it."""
        sizes = np.abs(self.misses(guess))
        capped = np.minimum(sizes, np.quantile(sizes, 0.9, axis=0))
        return np.asarray(np.maximum(1.1 * np.sqrt(np.mean(capped**2, axis=0)), FINEST_PX))

    def refined(self, guess: Guess, rounds: int) -> tuple[Guess, list[Floats]]:
        """The best fit near the guess, with two estimates of its covariance, of which the larger is to be trusted."""
        from scipy.optimize import least_squares

        leans = self._leans(guess)
        spreads = np.append(EXPECTED_SPREADS, GROWTH_FREEDOM[leans])

        def weighted(values: Floats, noise: Floats) -> Floats:
            misses = (self.misses(replace(guess, values=values)) / noise).ravel()
            softened = misses / (1 + (misses / 2) ** 2) ** 0.3  # a blurred or misread picture counts for less
            return np.concatenate([softened, values / spreads])

        for _ in range(rounds):
            fit = least_squares(
                weighted, guess.values, args=(self.noise(guess),), x_scale="jac", ftol=1e-5, max_nfev=25
            )
            guess = replace(guess, values=fit.x)
        plain = np.linalg.pinv(fit.jac.T @ fit.jac, rcond=1e-15, hermitian=True)
        # Errors last for many pictures, so each second of them is also counted as one.
        pulls = (fit.jac * fit.fun[:, None])[: -len(fit.x)].reshape(len(self.pictures), 8, -1).sum(axis=1)
        seconds = np.floor(self.pictures.times)
        by_second = np.array([pulls[seconds == second].sum(axis=0) for second in np.unique(seconds)]) @ plain
        lasting = by_second.T @ by_second * len(by_second) / max(len(by_second) - 2, 1)
        if_grown = plain[GROWTH] / plain[GROWTH, GROWTH] * GROWTH_DOUBT[leans]
        return guess, [covariance + np.outer(if_grown, if_grown) for covariance in (plain, lasting)]

    def _leans(self, guess: Guess) -> bool:
        """Whether the head does more than turn about one point."""
        poses = self.head.at(self.pictures.times - guess.values[DELAY])
        poses -= poses.mean(axis=0)
        turns, places = poses[..., :3].reshape(-1, 3), poses[..., 3].ravel()
        lean = np.linalg.norm(places - turns @ np.linalg.lstsq(turns, places)[0]) / np.sqrt(len(poses))
        metres_per_px = WEARER_MARKER_SIZE / np.median(
            np.ptp(self.pictures.rays[..., 1], axis=1) * self.pictures.focals
        )
        return bool(lean > max(MIN_LEAN_METRES, MIN_LEAN_NOISES * self.noise(guess)[:2].max() / 2 * metres_per_px))
