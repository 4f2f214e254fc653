"""Brings a run of sound to one sample rate."""

import av
import numpy as np
from numpy.typing import NDArray

from nreal_observer.devices.cameras.camera import Sound


class Resampler:
    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._converter: tuple[int, av.AudioResampler] | None = None

    def samples_of(self, sound: Sound) -> NDArray[np.int16]:
        if sound.rate == self._rate or not len(sound.samples):
            return sound.samples
        if self._converter is None or self._converter[0] != sound.rate:
            self._converter = (sound.rate, av.AudioResampler("s16", "mono", self._rate))
        frames = self._converter[1].resample(audio_frame(sound.samples, sound.rate))
        return np.concatenate([np.zeros(0, np.int16), *(frame.to_ndarray().ravel() for frame in frames)])


def audio_frame(samples: NDArray[np.int16], rate: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples)[None], format="s16", layout="mono")
    frame.sample_rate = rate
    return frame
