"""Finds the time offset between two recordings of one scene, from their sound.

Onsets (rises in loudness) are cross-correlated first: they survive another microphone, noise and echo, and an hour of
them is small. GCC-PHAT on the waveforms then confirms the match and makes it exact.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import SECOND

Samples = NDArray[Any]  # of any number type

STEPS_A_SECOND, BANDS, LOW_HZ, HIGH_HZ = 100, 12, 150, 4000
STEPS_AT_ONCE = 1000
MIN_S = 1
CANDIDATES, APART_STEPS = 6, 15
COMPARED_S, SEARCH_S = 16, 0.06  # of the waves; short enough that two clocks do not drift apart within it
# A peak's height over its surroundings, and over the next best peak. A match by onsets alone must be clearer.
WAVES_PROMINENCE, WAVES_LEAD = 6.5, 1.5
ONSETS_PROMINENCE, ONSETS_LEAD = 8.0, 2.0

ADVICE = "Both must hear the same speech, music or claps for a few seconds."


def offset_between_sounds(a: Samples, b: Samples, rate: int) -> tuple[int, float]:
    """Returns the time in `a` at which `b` starts, so that `t_a = t_b + offset_ns`, and a confidence from 0 to 1.

    Both are mono at `rate`. They are read a piece at a time, so they may be memory maps.
    """
    if min(len(a), len(b)) < MIN_S * rate:
        raise UserError(f"A recording has under {MIN_S} s of sound, which is too little to match. {ADVICE}")
    hop = max(round(rate / STEPS_A_SECOND), 1)
    onsets_a, onsets_b = _onsets(a, rate, hop), _onsets(b, rate, hop)
    if not onsets_a.any() or not onsets_b.any():
        raise UserError(f"A recording is silent, so it cannot be matched. {ADVICE}")
    lags, heights = _candidates(onsets_a, onsets_b)
    waves = [_gcc_phat(a, b, rate, lag * hop, _best_start(onsets_a, onsets_b, lag) * hop) for lag in lags]
    best = max(range(len(lags)), key=lambda index: waves[index][1])
    shift, height, prominence = waves[best]
    rival = max((other[1] for other in waves if abs(other[0] - shift) > SEARCH_S * rate), default=0.0)
    if heights[0] >= ONSETS_PROMINENCE and heights[0] >= ONSETS_LEAD * heights[1]:
        # The waves differ if a microphone was moving, or heard only echoes.
        shift = waves[0][0] if waves[0][2] >= WAVES_PROMINENCE else lags[0] * hop
        height, rival = heights[0], heights[1]
    elif prominence < WAVES_PROMINENCE or height < WAVES_LEAD * rival:
        raise UserError(f"The two recordings' sounds have no clear match. {ADVICE}")
    return round(shift * SECOND / rate), float(1 - max(rival, 0) / height)


def _onsets(samples: Samples, rate: int, hop: int) -> Samples:
    """Returns, for each frequency band and step, how much louder the sound has just become."""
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


def _candidates(a: Samples, b: Samples) -> tuple[list[int], list[float]]:
    """Returns the likeliest lags in steps, and by how many standard deviations each stands out."""
    size = 1 << (a.shape[1] + b.shape[1]).bit_length()
    spectrum = sum(
        np.fft.rfft(ours, size) * np.fft.rfft(theirs, size).conj() for ours, theirs in zip(a, b, strict=True)
    )
    lags = np.arange(1 - b.shape[1], a.shape[1])
    overlap = np.minimum(a.shape[1], lags + b.shape[1]) - np.maximum(lags, 0)
    # Chance correlation grows with the square root of the overlap. A very short overlap is marked down further.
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


def _best_start(a: Samples, b: Samples, lag: int) -> int:
    """Returns the step of `a` at which the best matching part at this lag starts. The middle is preferred."""
    first, last = max(lag, 0), min(a.shape[1], lag + b.shape[1])
    length = COMPARED_S * STEPS_A_SECOND
    if last - first <= length:
        return first
    total = np.einsum("ij,ij->j", a[:, first:last], b[:, first - lag : last - lag]).cumsum(dtype=np.float64)
    matches = total[length:] - total[:-length]
    return first + int((matches * (2 - np.abs(np.linspace(-1, 1, len(matches))))).argmax())


def _gcc_phat(a: Samples, b: Samples, rate: int, shift: int, first: int) -> tuple[int, float, float]:
    """Returns the best shift in samples near `shift`, its peak's height, and the peak's prominence.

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


def _piece(samples: Samples, start: int, count: int) -> Samples:
    return np.nan_to_num(np.asarray(samples[start : start + count], np.float32))
