"""Writes an AAC track. Each sound is placed by its timestamp, so the track cannot drift from the video."""

from fractions import Fraction

import numpy as np
from av.container import OutputContainer
from numpy.typing import NDArray

from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.media.frames import Sound
from nreal_observer.devices.media.resampling import Resampler, audio_frame, layout_name, silence

RATE = 48_000
MONO_BIT_RATE, STEREO_BIT_RATE = 128_000, 160_000  # the second is the most that Twitch takes
# The encoder puts this many samples first; starting that late keeps every time positive. The MP4 has no edit list
# for them, on purpose. Without one, Apple's players assume 2,112 samples and may play the sound up to 44 ms early.
# But Instagram's API asks for files with no edit lists, and no file can meet both needs.
PRIMING = 1024
# The default coder needs six times the CPU, and is better only at far lower bit rates than ours.
LIVE_OPTIONS: dict[str, object] = {"aac_coder": "fast"}
JITTER_SAMPLES = RATE * 12 // 1000  # a smaller gap or overlap is not corrected, because each correction is a click
SILENT_TIMEOUT_SAMPLES = RATE // 5  # how long a track that is already silent waits for sound


class SoundTrack:
    """Encodes sounds into a container's AAC stream, and fills the gaps between them with silence."""

    def __init__(
        self, container: OutputContainer, start_ns: int, *, timeout_samples: int, is_stereo: bool, is_live: bool = True
    ) -> None:
        """When sound that was flowing stops, the track waits for `timeout_samples` before it writes silence."""
        self._container = container
        self._timeout_samples = timeout_samples
        self.start_ns = start_ns
        self._is_stereo = is_stereo
        bit_rate = STEREO_BIT_RATE if is_stereo else MONO_BIT_RATE
        self._stream = container.add_stream("aac", rate=RATE, layout=layout_name(is_stereo), bit_rate=bit_rate)
        self._stream.options = LIVE_OPTIONS if is_live else {}
        self._written = PRIMING
        self._is_flowing = False
        self._resampler = Resampler(RATE, is_stereo)

    def write(self, sound: Sound) -> None:
        samples = self._resampler.samples_of(sound)
        overlap = self._written - (sound.t_ns - self.start_ns) * RATE // SECOND
        if overlap < -JITTER_SAMPLES:
            self._pad_to(self._written - overlap)
        self._encode(samples[overlap:] if overlap > JITTER_SAMPLES else samples)
        self._is_flowing = True

    def skip(self, seconds: float) -> None:
        """Moves on by this long without writing, for a track that does not start at zero."""
        self._written += round(seconds * RATE)

    def fill_silence_until(self, seconds: float) -> None:
        """Writes silence up to about this time, if the sound for it is overdue."""
        position = round(seconds * RATE)
        if position - self._written > (self._timeout_samples if self._is_flowing else SILENT_TIMEOUT_SAMPLES):
            self._is_flowing = False
            self._pad_to(position - SILENT_TIMEOUT_SAMPLES)

    def close(self, seconds: float) -> None:
        """Pads the track to this length, and flushes the encoder."""
        self._pad_to(round(seconds * RATE))
        self._container.mux(self._stream.encode(None))

    def _pad_to(self, position: int) -> None:
        while self._written < position:
            self._encode(silence(min(position - self._written, RATE), self._is_stereo))

    def _encode(self, samples: NDArray[np.int16]) -> None:
        if len(samples):
            frame = audio_frame(samples, RATE)
            frame.pts, frame.time_base = self._written, Fraction(1, RATE)
            self._container.mux(self._stream.encode(frame))
            self._written += len(samples)
