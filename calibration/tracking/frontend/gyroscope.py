"""Fits a gyroscope's delay and bias against the picture's own motion, and integrates it from frame to frame."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.camera_pose import rotation_matrix
from nreal_observer.calibration.geometry.sensors import SensorSample

MAX_SAMPLES, MAX_TURNS = 1500, 300  # some ten seconds or more of each
MAX_RATE = 35.0  # in rad/s: the range of a phone's gyroscope
MAX_GAP_S = 0.1  # between two samples
MAX_EXTRAPOLATION_S = 0.025
DELAYS_S = np.arange(-0.1, 0.6, 0.008)
FIT_EVERY_S = 0.25  # until the fit is trusted, and then four times as long
MIN_TURNS = 20
MAX_UNEXPLAINED = 0.25  # the share of the picture's turning that the gyroscope may leave unexplained, as an RMS
MAX_DELAY_SIGMA_S = 0.004
MAX_BIAS = 0.1  # in rad/s
MIN_NOISE = 0.0004  # in radians for each frame
RECENT_TURNS = 8
SAMPLE_AGE_NS = 8 * MILLISECOND  # a browser polls the sensor at 60 Hz, and stamps the sample with that later time
OPENCV_AXES = np.array([1, -1, -1])


@dataclass(frozen=True)
class GyroscopeFit:
    """How the gyroscope's readings relate to the picture's motion."""

    offset_s: float  # a frame's time less that of the samples which were taken with it
    sigma_s: float
    bias: Floats
    noise: float  # the RMS difference between the two turns in one frame, about one axis, in radians

    @property
    def delay_ns(self) -> int:
        """The time from a frame's exposure to its timestamp."""
        return round(self.offset_s * SECOND) + SAMPLE_AGE_NS

    @property
    def error_ms(self) -> float:
        """The uncertainty of the delay. The samples' age is assumed, and may be anything up to twice that."""
        return math.hypot(1000 * self.sigma_s, SAMPLE_AGE_NS / MILLISECOND / math.sqrt(3))


@dataclass(frozen=True)
class GyroscopeTurn:
    """What the gyroscope says about one frame, in OpenCV's camera axes."""

    rotation: Floats  # the matrix that takes directions in the last frame's camera to this frame's
    rate: Floats  # the angular velocity during the exposure
    variance: float  # of the rotation about each axis


class Gyroscope:
    """Gives each frame's turn, but only while the readings agree with the picture. Nonsense never does."""

    def __init__(self) -> None:
        self.fit: GyroscopeFit | None = None
        self._samples = np.zeros((0, 4))  # seconds since `_start_ns`, and the rates
        self._turns: deque[tuple[float, ...]] = deque(maxlen=MAX_TURNS)  # two times, and the picture's rotation vector
        self._misses: deque[bool] = deque(maxlen=RECENT_TURNS)
        self._start_ns: int | None = None
        self._fitted_s = -math.inf

    def add_samples(self, samples: Sequence[SensorSample]) -> None:
        rows: list[tuple[float, ...]] = []
        last_s = self._samples[-1, 0] if len(self._samples) else -math.inf
        for sample in samples:
            if sample.angular_velocity and all(abs(rate) < MAX_RATE for rate in sample.angular_velocity):
                seconds = self._seconds(sample.t_ns)
                if seconds < last_s - 1:  # the clock was reset, or one sample came from far in the future
                    rows, self._samples = [], self._samples[:0]
                elif seconds <= last_s:
                    continue
                rows.append((seconds, *(OPENCV_AXES * sample.angular_velocity)))
                last_s = seconds
        if rows:
            self._samples = np.concatenate([self._samples, rows])[-MAX_SAMPLES:]

    def add_seen_turn(self, from_ns: int, until_ns: int, vector: Floats) -> None:
        """Adds the rotation vector, in the camera's axes, by which the picture says that the camera has turned."""
        if not len(self._samples):
            return
        begin, end = self._seconds(from_ns), self._seconds(until_ns)
        self._turns.append((begin, end, *vector))
        if self.fit and (own := self._integral(begin, end)) is not None:
            self._misses.append(math.dist(own, vector) > 6 * self.fit.noise + 0.3 * math.hypot(*vector))
        if abs(end - self._fitted_s) > FIT_EVERY_S * (4 if self.fit else 1):
            self._fitted_s = end
            # A camera that rests tells nothing new, so a fit stays until the readings disagree with it.
            self.fit = _fit(self._samples, np.array(self._turns)) or self.fit

    def turn(self, from_ns: int, until_ns: int) -> GyroscopeTurn | None:
        """Returns the turn between two frames' times, or None if the readings cannot be trusted for it."""
        if self.fit is None or 2 * sum(self._misses) >= RECENT_TURNS:
            return None
        begin, end = self._seconds(from_ns), self._seconds(until_ns)
        vector, late = self._integral(begin, end), self._integral(end - 0.012, end + 0.012)
        if vector is None or late is None:
            return None
        return GyroscopeTurn(rotation_matrix(-vector), late / 0.024, self.fit.noise**2)

    def _seconds(self, t_ns: int) -> float:
        self._start_ns = t_ns if self._start_ns is None else self._start_ns
        return (t_ns - self._start_ns) / SECOND

    def _integral(self, begin: float, end: float) -> Floats | None:
        assert self.fit
        begin, end = begin - self.fit.offset_s, end - self.fit.offset_s
        first, last = self._samples[:, 0].searchsorted((begin, end))
        near = self._samples[max(first - 1, 0) : last + 1]
        if not first or not end > begin or near[-1, 0] < end - MAX_EXTRAPOLATION_S:
            return None
        if np.diff(near[:, 0]).max(initial=0) > MAX_GAP_S:
            return None
        middles = begin + (end - begin) * (np.arange(8) + 0.5) / 8
        rates = np.array([np.interp(middles, near[:, 0], near[:, axis]).mean() for axis in (1, 2, 3)])
        return np.asarray((rates - self.fit.bias) * (end - begin))


def _fit(samples: Floats, turns: Floats) -> GyroscopeFit | None:
    """Finds the offset at which the integrated readings best match the picture's turns. None if that is unclear."""
    times = samples[:, 0]
    turns = turns[(turns[:, 0] - DELAYS_S[-1] > times[0]) & (turns[:, 1] < times[-1] + 1)]
    if len(turns) < MIN_TURNS:
        return None
    steps = (samples[1:, 1:] + samples[:-1, 1:]) / 2 * np.diff(times)[:, None]
    angles = np.vstack([np.zeros(3), steps.cumsum(axis=0)])
    seconds, seen = turns[:, 1:2] - turns[:, :1], turns[:, 2:]

    def integrals(offsets: Floats) -> Floats:
        at = turns[:, :2] - offsets[:, None, None]
        return np.stack([np.diff(np.interp(at, times, angles[:, axis]))[..., 0] for axis in range(3)], axis=-1)

    def costs(offsets: Floats) -> Floats:
        errors = integrals(offsets) - seen
        errors -= errors.sum(axis=1, keepdims=True) / seconds.sum() * seconds
        return np.asarray(np.sqrt(np.einsum("oni,oni->on", errors, errors)).mean(axis=1))

    coarse = costs(DELAYS_S)
    fine = DELAYS_S[best := coarse.argmin()] + np.linspace(-0.008, 0.008, 17)
    offset = fine[costs(fine).argmin()]
    own, later = integrals(np.array([offset, offset + 0.016]))
    bias = np.median((own - seen) / seconds, axis=0)
    noise = max(float(np.linalg.norm(own - seen - bias * seconds, axis=1).mean()) / 1.6, MIN_NOISE)
    sigma = noise / max(float(np.linalg.norm(later - own)) / 0.016, 1e-9)
    # Motion that repeats, such as a steady swing, fits at more than one offset.
    has_rival = coarse[np.abs(DELAYS_S - DELAYS_S[best]) > 0.1].min() < 1.5 * coarse[best]
    is_explained = noise < MAX_UNEXPLAINED * float(np.sqrt((seen / seconds).var(axis=0).mean()) * seconds.mean())
    if has_rival or not is_explained or sigma > MAX_DELAY_SIGMA_S or np.abs(bias).max() > MAX_BIAS:
        return None
    return GyroscopeFit(float(offset), sigma, bias, noise)
