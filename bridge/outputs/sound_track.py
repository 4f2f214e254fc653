"""An MP4's AAC track. Each piece of sound goes where its time says, so it cannot drift from the picture."""

from fractions import Fraction

import numpy as np
from av.container import OutputContainer
from numpy.typing import NDArray

from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import Sound
from nreal_observer.devices.cameras.resampling import Resampler, audio_frame, layout_name, silence

RATE = 48_000
MONO_BIT_RATE, STEREO_BIT_RATE = 128_000, 160_000  # the second is the most that Twitch takes
# The encoder puts this many samples first; starting that late keeps every time positive. The MP4 has no edit list
# for them, on purpose. Without one, Apple's players assume 2,112 samples and may play the sound up to 44 ms early.
# But Instagram's API asks for files with no edit lists, and no file can meet both needs.
PRIMING = 1024
SLACK = RATE * 12 // 1000  # nearer than this, pieces are joined as they are, since each correction is a click
WAIT_WHILE_SILENT = RATE // 5


class SoundTrack:
    """Missing sound is soon filled with silence. Sound that was flowing is awaited for `patience` samples."""

    def __init__(self, container: OutputContainer, start_ns: int, patience: int, is_stereo: bool = False) -> None:
        self._container = container
        self._patience = patience
        self.start_ns = start_ns
        self._is_stereo = is_stereo
        bit_rate = STEREO_BIT_RATE if is_stereo else MONO_BIT_RATE
        self._stream = container.add_stream("aac", rate=RATE, layout=layout_name(is_stereo), bit_rate=bit_rate)
        self._written = PRIMING
        self._is_flowing = False
        self._resampler = Resampler(RATE, is_stereo)

    def write(self, sound: Sound) -> None:
        samples = self._resampler.samples_of(sound)
        early = self._written - (sound.t_ns - self.start_ns) * RATE // SECOND
        if early < -SLACK:
            self._pad_to(self._written - early)
        self._encode(samples[early:] if early > SLACK else samples)
        self._is_flowing = True

    def skip(self, seconds: float) -> None:
        """For a track that does not start at zero."""
        self._written += round(seconds * RATE)

    def keep_up_with(self, seconds: float) -> None:
        position = round(seconds * RATE)
        if position - self._written > (self._patience if self._is_flowing else WAIT_WHILE_SILENT):
            self._is_flowing = False
            self._pad_to(position - WAIT_WHILE_SILENT)

    def close(self, seconds: float) -> None:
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
