"""Finds how two recordings of one scene lie against each other in time, by their sound.

Rises in loudness survive another microphone, noise and a room's echo, and an hour of them is small, so they are matched
first. The waves themselves then confirm the match and make it exact.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.units import SECOND

Samples = NDArray[Any]
Floats = NDArray[np.floating[Any]]

STEPS_A_SECOND, BANDS, LOW_HZ, HIGH_HZ = 100, 12, 150, 4000
STEPS_AT_ONCE = 1000
MIN_S = 1
CANDIDATES, APART_STEPS = 6, 15
COMPARED_S, SEARCH_S = 16, 0.06  # of the waves; short enough that two clocks do not drift apart within it
# A peak's height over what surrounds it, and over the next best. Loudness alone has to be the more convincing.
WAVES_CLEAR, WAVES_LEAD = 6.5, 1.5
LOUDNESS_CLEAR, LOUDNESS_LEAD = 8.0, 2.0

ADVICE = "Both must hear the same speech, music or claps for a few seconds."


def offset_between_sounds(a: Samples, b: Samples, rate: int) -> tuple[int, float]:
    """The time in `a` at which `b` starts, so that `t_a = t_b + offset_ns`, and a confidence from 0 to 1.

    Both are mono at `rate`, of any type of number. They are read a piece at a time, so they may be memory maps.
    """
    if min(len(a), len(b)) < MIN_S * rate:
        raise UserError(f"A recording has under {MIN_S} s of sound, which is too little to match. {ADVICE}")
    hop = max(round(rate / STEPS_A_SECOND), 1)
    rises_a, rises_b = _rises(a, rate, hop), _rises(b, rate, hop)
    if not rises_a.any() or not rises_b.any():
        raise UserError(f"A recording is silent, so it cannot be matched. {ADVICE}")
    lags, heights = _candidates(rises_a, rises_b)
    waves = [_by_waves(a, b, rate, lag * hop, _liveliest(rises_a, rises_b, lag) * hop) for lag in lags]
    best = max(range(len(lags)), key=lambda index: waves[index][1])
    shift, height, clearness = waves[best]
    rival = max((other[1] for other in waves if abs(other[0] - shift) > SEARCH_S * rate), default=0.0)
    if heights[0] >= LOUDNESS_CLEAR and heights[0] >= LOUDNESS_LEAD * heights[1]:
        # The waves differ if a microphone was moving, or heard only echoes.
        shift = waves[0][0] if waves[0][2] >= WAVES_CLEAR else lags[0] * hop
        height, rival = heights[0], heights[1]
    elif clearness < WAVES_CLEAR or height < WAVES_LEAD * rival:
        raise UserError(f"The two recordings' sounds have no clear match. {ADVICE}")
    return round(shift * SECOND / rate), float(1 - max(rival, 0) / height)


def _rises(samples: Samples, rate: int, hop: int) -> Floats:
    """For each band and step, how much louder it has just become."""
    window = np.hanning(4 * hop).astype(np.float32)
    edges = np.unique(np.geomspace(LOW_HZ, min(HIGH_HZ, rate / 2), BANDS + 1) * len(window) // rate).astype(int)
    power = np.empty((len(edges) - 1, (len(samples) - len(window)) // hop + 1), np.float32)
    for first in range(0, power.shape[1], STEPS_AT_ONCE):
        piece = _piece(samples, first * hop, (STEPS_AT_ONCE - 1) * hop + len(window))
        spectra = np.abs(np.fft.rfft(sliding_window_view(piece, len(window))[::hop] * window)[:, : edges[-1]]) ** 2
        power[:, first : first + STEPS_AT_ONCE] = np.add.reduceat(spectra, edges[:-1], axis=1).T
    floor = 1e-5 * power.mean() + 1e-30
    for band in power:  # in place, to keep an hour small
        level = np.log(band + 0.3 * np.median(band) + 0.01 * band.mean() + floor)
        band[:2], band[2:] = 0, np.maximum(level[2:] - level[:-2], 0)
        band -= np.convolve(band, np.full(31, 1 / 31), "same")
        band /= band.std() + 0.02
    return power


def _candidates(a: Floats, b: Floats) -> tuple[list[int], list[float]]:
    """The likeliest lags in steps, and how many standard deviations each stands out."""
    size = 1 << (a.shape[1] + b.shape[1]).bit_length()
    spectrum = sum(
        np.fft.rfft(ours, size) * np.fft.rfft(theirs, size).conj() for ours, theirs in zip(a, b, strict=True)
    )
    lags = np.arange(1 - b.shape[1], a.shape[1])
    overlap = np.minimum(a.shape[1], lags + b.shape[1]) - np.maximum(lags, 0)
    # Chance grows with the root of the overlap. A very short one is not to be believed at all.
    scores = np.fft.irfft(spectrum, size)[lags] / np.sqrt(np.maximum(overlap, min(overlap.max(), 5 * STEPS_A_SECOND)))
    scores /= 1.48 * np.median(np.abs(scores)) + 1e-3 * np.abs(scores).max() + 1e-30
    apart = APART_STEPS + round(1e-4 * overlap.max())  # over a long time, clocks drift and the peak widens
    found, heights = [], []
    for _ in range(CANDIDATES):
        peak = int(scores.argmax())
        found.append(int(lags[peak]))
        heights.append(float(scores[peak]))
        scores[max(peak - apart, 0) : peak + apart + 1] = 0
    return found, heights


def _liveliest(a: Floats, b: Floats, lag: int) -> int:
    """The step of `a` at which the stretch that matches best at this lag starts. The middle is preferred."""
    first, last = max(lag, 0), min(a.shape[1], lag + b.shape[1])
    length = COMPARED_S * STEPS_A_SECOND
    if last - first <= length:
        return first
    total = np.einsum("ij,ij->j", a[:, first:last], b[:, first - lag : last - lag]).cumsum(dtype=np.float64)
    matches = total[length:] - total[:-length]
    return first + int((matches * (2 - np.abs(np.linspace(-1, 1, len(matches))))).argmax())


def _by_waves(a: Samples, b: Samples, rate: int, shift: int, first: int) -> tuple[int, float, float]:
    """The best shift in samples near this one, its peak's height, and how far that stands above its surroundings.

    Every frequency is given the same weight (GCC-PHAT), which makes the direct sound stand out from its echoes.
    """
    size, reach = 1 << (rate // 2).bit_length(), round(SEARCH_S * rate)
    last = min(len(a), len(b) + shift, first + COMPARED_S * rate)
    hertz = np.fft.rfftfreq(2 * size, 1 / rate)
    total = np.zeros(len(hertz), np.complex128)
    for start in range(first, last, size // 2):
        count = min(size, last - start)
        taper = np.minimum(np.hanning(count) * 8, 1)
        ours, theirs = (
            np.fft.rfft(_piece(x, at, count) * taper, 2 * size) for x, at in ((a, start), (b, start - shift))
        )
        cross = ours * theirs.conj()
        total += cross / (np.abs(cross) + 1e-30)
    total[(hertz < LOW_HZ) | (hertz > HIGH_HZ)] = 0
    fit = np.abs(np.roll(np.fft.irfft(total), reach)[: 2 * reach + 1])  # a microphone may be wired the other way round
    peak, near = int(fit.argmax()), reach // 4
    around = np.delete(fit, slice(max(peak - rate // 1000, 0), peak + rate // 1000 + 1))
    spread = np.sqrt(np.mean(around[max(peak - near, 0) : peak + near] ** 2))
    return shift + peak - reach, float(fit[peak]), float(fit[peak] / (spread + 1e-30))


def _piece(samples: Samples, start: int, count: int) -> Floats:
    return np.nan_to_num(np.asarray(samples[start : start + count], np.float32))
