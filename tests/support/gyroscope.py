"""Makes the readings that a phone's browser would give for a known camera path."""

import numpy as np
from scipy.spatial.transform import Slerp

from nreal_observer.calibration.geometry.sensors import SensorSample


def browser_samples(times, rotations, seed=0, bias_degrees=(0.5, -0.3, 0.4)):
    """`rotations` are SciPy's, of a camera that looks along -Z. A timer polls at 60 Hz with jitter, and gets a sample
    that is up to 17 ms old, has noise and a bias, and is rounded to 0.1°/s. One event in 50 is lost.
    """
    random, path = np.random.default_rng(seed), Slerp(times, rotations)
    stamps = np.arange(times[0], times[-1], 1 / 60)
    stamps = np.sort(stamps + random.exponential(0.002, len(stamps)))[random.random(len(stamps)) > 0.02]
    taken = stamps - random.uniform(0, 1 / 60, len(stamps))
    before, after = (path(np.clip(taken + offset, times[0], times[-1])) for offset in (-0.008, 0.008))
    rates = (before.inv() * after).as_rotvec(degrees=True) / 0.016
    rates = np.radians((rates + bias_degrees + random.normal(0, 0.1, rates.shape)).round(1))
    gravity = before.inv().apply((0, 9.8, 0)).round(1)
    return [
        SensorSample(round(t * 1e9), tuple(rate), tuple(up)) for t, rate, up in zip(stamps, rates, gravity, strict=True)
    ]


def with_samples(frames, samples, delay_s):
    """Stamps each frame late by the delay, and gives it the samples that have arrived by then."""
    waiting = list(samples)
    for t_ns, rgb in frames:
        t_ns += round(delay_s * 1e9)
        count = sum(sample.t_ns <= t_ns for sample in waiting[:200])
        yield t_ns, rgb, waiting[:count]
        waiting = waiting[count:]
