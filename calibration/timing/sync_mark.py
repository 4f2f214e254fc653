"""Finds the sync mark in a clip: the beep and the flash that the dashboard gives when a take has no camera.

The beep is a sine wave that sweeps up, a pause, and the same sweep down. The screen is white during each sweep, and
black before, between and after them. Every time here is that of the start of the first sweep.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

LOW_HZ, HIGH_HZ = 1000, 3500
SWEEP_S, PAUSE_S, BLACK_S = 0.4, 0.2, 0.3
MARK_S = 2 * SWEEP_S + PAUSE_S
EDGES_S = (0.0, SWEEP_S, SWEEP_S + PAUSE_S, MARK_S)

BLOCK_S, WINDOW_S = 60, 0.064
MIN_PROMINENCE = 4.0  # of each sweep over chance. Noise reaches it for both at once less often than once in a year
ECHO_S, DIRECT_SHARE = 0.15, 0.5  # a peak this shortly before the highest, and of this share of it, is the direct sound

GRID = (64, 36)  # the columns and rows of the small pictures in which the flash is looked for
MIN_CONTRAST, MIN_CELLS = 40, 6  # in grey levels, and in cells of the grid
SCREEN_JITTER_S = 0.02

Array = NDArray[Any]


def find_beeps(samples: Array, rate: int) -> list[float]:
    """Returns the time in seconds of each beep in mono sound, whose rate is at least 8 kHz."""
    found: list[tuple[float, float]] = []
    for first in range(0, len(samples), BLOCK_S * rate):
        block = np.pad(samples[first : first + (BLOCK_S + 2) * rate].astype(np.float32), (0, 2 * rate))
        prominence = _beep_prominence(block, rate)
        while (height := float(prominence[peak := int(prominence.argmax())])) >= MIN_PROMINENCE:
            start = max(peak - round(ECHO_S * rate), 0)
            direct = start + int(np.argmax(prominence[start : peak + 1] >= max(DIRECT_SHARE * height, MIN_PROMINENCE)))
            found.append(((first + direct) / rate, height))
            prominence[max(peak - round(MARK_S * rate), 0) : peak + round(MARK_S * rate)] = 0
    return _strongest_apart(found)


def find_flashes(pictures: Iterable[tuple[float, Array]]) -> list[float]:
    """Returns the time of each flash in grey pictures of the size `GRID`, which come with their times in seconds."""
    return _strongest_apart(list(filter(None, (_flash_in(*window) for window in _windows(pictures)))))


def _beep_prominence(samples: Array, rate: int) -> Array:
    """Returns, for each sample, by how many standard deviations the weaker of the two sweeps stands out there."""
    from scipy import signal  # imported late, as it takes a second to load

    # Each frequency gets the same weight at each moment, so that a voice, a whistle or a clap cannot drown the beep.
    size = round(WINDOW_S * rate)
    hertz, _, spectra = signal.stft(samples, rate, nperseg=size)
    spectra *= ((hertz >= LOW_HZ) & (hertz <= HIGH_HZ))[:, None] / (np.abs(spectra) + 0.01)
    white = signal.istft(spectra, rate, nperseg=size)[1][: len(samples)].astype(np.float64)

    t = np.arange(round(SWEEP_S * rate)) / rate
    turns = (HIGH_HZ - LOW_HZ) / SWEEP_S / 2 * t**2
    total = np.concatenate([[0], np.cumsum(white**2)])
    energy = total[len(t) :] - total[: -len(t)]
    # Beside digital silence, a few samples would make up a window's whole energy.
    chance = np.sqrt(np.maximum(energy, energy.max() / 4 + 1e-9) * rate / (2 * (HIGH_HZ - LOW_HZ)))
    up, down = (
        np.abs(signal.oaconvolve(white, np.exp(-2j * np.pi * phase)[::-1], "valid")) / chance
        for phase in (LOW_HZ * t + turns, HIGH_HZ * t - turns)
    )
    later, slack = round((SWEEP_S + PAUSE_S) * rate), rate // 2000  # the camera may move between the sweeps
    down = np.lib.stride_tricks.sliding_window_view(down[later - slack :], 2 * slack + 1).max(axis=1)
    return np.asarray(np.minimum(up[: len(down)], down))


def _windows(pictures: Iterable[tuple[float, Array]]) -> Iterator[tuple[Array, Array]]:
    """Yields the times and the cells of each run of pictures that is as long as a flash with its black ends."""
    window: deque[tuple[float, Array]] = deque()
    for t_s, grey in pictures:
        window.append((t_s, grey.ravel()))
        while t_s - window[0][0] >= MARK_S + 2 * BLACK_S:
            yield np.array([one[0] for one in window]), np.array([one[1] for one in window])
            window.popleft()


def _flash_in(times_s: Array, cells: Array) -> tuple[float, float] | None:
    """Returns the time and the number of cells of a flash that starts about `BLACK_S` after the first picture."""
    since_s = times_s - times_s[0] - BLACK_S
    margin_s = min(float(np.median(np.diff(times_s))) + SCREEN_JITTER_S, 0.4 * PAUSE_S)
    is_clear = np.abs(since_s[:, None] - (-BLACK_S, *EDGES_S, MARK_S + BLACK_S)).min(axis=1) > margin_s
    phase = np.searchsorted(EDGES_S, since_s)
    if len(set(phase[is_clear])) <= len(EDGES_S):
        return None
    white, black = cells[is_clear & (phase % 2 == 1)], cells[is_clear & (phase % 2 == 0)]
    flashing = _is_brighter(white, black)
    # Something that moves to and fro darkens about as many cells as it brightens.
    if flashing.sum() < max(MIN_CELLS, 3 * _is_brighter(black, white).sum()):
        return None
    level = cells[:, flashing].mean(axis=1) - (white[:, flashing].mean() + black[:, flashing].mean()) / 2
    inside = (since_s > -BLACK_S / 2) & (since_s < MARK_S + BLACK_S / 2)
    before = np.flatnonzero((np.diff(level > 0) & inside[1:]) & inside[:-1])
    if len(before) != len(EDGES_S):
        return None
    share = level[before] / (level[before] - level[before + 1])
    crossings_s = times_s[before] + share * np.diff(times_s)[before]
    return float(np.mean(crossings_s - EDGES_S)), float(flashing.sum())


def _is_brighter(bright: Array, dark: Array) -> Array:
    """Returns for each cell whether all its bright pictures are well above all its dark ones, and both are steady."""
    contrast = bright.min(axis=0).astype(int) - dark.max(axis=0)
    return np.asarray(contrast >= np.maximum(MIN_CONTRAST, np.maximum(np.ptp(bright, axis=0), np.ptp(dark, axis=0))))


def _strongest_apart(found: list[tuple[float, float]]) -> list[float]:
    """Takes times with their strengths, and returns the times in order. Of those that overlap, the strongest stays."""
    kept: list[float] = []
    for t_s, _ in sorted(found, key=lambda one: -one[1]):
        if all(abs(t_s - other_s) >= MARK_S for other_s in kept):
            kept.append(t_s)
    return sorted(kept)
