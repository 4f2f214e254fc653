"""Mixes sounds into a track of a fixed length, with a level for each, fades, and a limiter in place of clipping."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from nreal_observer.bridge.encoding.sound_track import JITTER_SAMPLES, RATE
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.media.frames import Sound
from nreal_observer.devices.media.resampling import Resampler

Samples = NDArray[np.float32]  # a row for each moment and a column for each channel, at the scale of int16

PIECE = RATE // 5  # samples that are mixed at a time
REACH = RATE // 20  # the limiter's gain falls for this many samples before a peak, and rises for as many after it
CEILING = 32767 * 10 ** (-1 / 20)  # -1 dBFS, because AAC overshoots a little


@dataclass(frozen=True)
class MixInput:
    """One source of a mix: its sounds in order of time, and the factor by which they are made louder."""

    sounds: Iterable[Sound]
    level: float
    is_stereo: bool


def mix_down(
    inputs: Sequence[MixInput], start_ns: int, seconds: float, *, fade_in_s: float = 0, fade_out_s: float = 0
) -> Iterator[Sound]:
    """Yields exactly this much sound, with no gap. It is stereo if any input is."""
    length, is_stereo = round(seconds * RATE), any(one.is_stereo for one in inputs)
    readers = [(_Reader(one.sounds, start_ns, is_stereo), one.level) for one in inputs]
    can_clip = sum(one.level for one in inputs) > 1
    window = np.zeros((REACH, 1 + is_stereo), np.float32)  # a piece, with the samples on each side that limit it
    for first in range(0, length, PIECE):
        count = min(PIECE, length - first)
        new = np.zeros((count + 2 * REACH - len(window), window.shape[1]), np.float32)
        for reader, level in readers:
            new += level * reader.read(len(new))
        window = np.concatenate([window, new])
        mixed = (_limited(window) if can_clip else window)[REACH:-REACH]
        at = np.arange(first, first + count)
        gain = _fade(at, min(fade_in_s * RATE, length)) * _fade(length - 1 - at, min(fade_out_s * RATE, length))
        samples = np.rint(mixed * gain[:, None]).astype(np.int16)
        yield Sound(samples if is_stereo else samples[:, 0], RATE, start_ns + first * SECOND // RATE)
        window = window[count:]


def _limited(samples: Samples) -> Samples:
    """Lowers the level smoothly round each peak that is over the ceiling. Both sides get the same gain."""
    allowed = CEILING / np.maximum(np.abs(samples).max(axis=1), CEILING)
    # Each minimum that is averaged for a sample has that sample in its window, so the mean is low enough too.
    gain = uniform_filter1d(minimum_filter1d(allowed, REACH + 1), REACH + 1)
    return np.asarray(samples * gain[:, None], np.float32)


def _fade(distance: NDArray[np.int_], length: float) -> NDArray[np.float64]:
    """Returns the gain at each distance from the silent end of a fade. Both are in samples."""
    return np.sin(np.pi / 2 * np.minimum(distance / length, 1)) ** 2 if length >= 1 else np.ones(len(distance))


class _Reader:
    """Reads sounds as one track that starts at `start_ns`. It is silent wherever there is no sound."""

    def __init__(self, sounds: Iterable[Sound], start_ns: int, is_stereo: bool) -> None:
        self._channels = 1 + is_stereo
        self._pieces = _placed(sounds, start_ns, is_stereo)
        self._piece = next(self._pieces, None)
        self._position = 0

    def read(self, count: int) -> Samples:
        first, last = self._position, self._position + count
        track, self._position = np.zeros((count, self._channels), np.float32), last
        while self._piece and self._piece[0] < last:
            start, samples = self._piece
            part = samples[max(first - start, 0) : last - start]
            track[(at := max(start - first, 0)) : at + len(part)] = part.reshape(-1, self._channels)
            if start + len(samples) > last:
                break
            self._piece = next(self._pieces, None)
        return track


def _placed(sounds: Iterable[Sound], zero_ns: int, is_stereo: bool) -> Iterator[tuple[int, NDArray[np.int16]]]:
    """Yields each sound's samples with the number of the first. Jitter is removed, as each correction is a click."""
    resampler, end = Resampler(RATE, is_stereo), -(1 << 62)
    for sound in sounds:
        if sound.end_ns > zero_ns:
            samples, start = resampler.samples_of(sound), round((sound.t_ns - zero_ns) * RATE / SECOND)
            start = end if abs(start - end) <= JITTER_SAMPLES else start
            yield max(start, end), samples[max(end - start, 0) :]
            end = max(end, start + len(samples))
