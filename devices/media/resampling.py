"""Converts sound to one sample rate and one number of channels."""

import av
import numpy as np
from numpy.typing import NDArray

from nreal_observer.devices.media.frames import Sound


class Resampler:
    """Converts consecutive sounds to one rate and channel count. Mono goes to both sides of stereo at full level."""

    def __init__(self, rate: int, is_stereo: bool = False) -> None:
        self._rate = rate
        self._is_stereo = is_stereo
        self._converter: tuple[int, av.AudioResampler] | None = None

    def samples_of(self, sound: Sound) -> NDArray[np.int16]:
        samples = sound.samples
        if sound.is_stereo != self._is_stereo:
            samples = np.column_stack([samples, samples]) if self._is_stereo else samples.mean(axis=1).astype(np.int16)
        if sound.rate == self._rate or not len(samples):
            return samples
        if self._converter is None or self._converter[0] != sound.rate:
            self._converter = (sound.rate, av.AudioResampler("s16", layout_name(self._is_stereo), self._rate))
        frames = self._converter[1].resample(audio_frame(samples, sound.rate))
        return np.concatenate([samples[:0], *map(frame_samples, frames)])


def layout_name(is_stereo: bool) -> str:
    return "stereo" if is_stereo else "mono"


def silence(count: int, is_stereo: bool) -> NDArray[np.int16]:
    return np.zeros((count, 2) if is_stereo else count, np.int16)


def audio_frame(samples: NDArray[np.int16], rate: int) -> av.AudioFrame:
    interleaved = np.ascontiguousarray(samples).reshape(1, -1)
    frame = av.AudioFrame.from_ndarray(interleaved, format="s16", layout=layout_name(samples.ndim == 2))
    frame.sample_rate = rate
    return frame


def frame_samples(frame: av.AudioFrame) -> NDArray[np.int16]:
    """Copies the samples out of a mono or stereo frame in the format "s16"."""
    samples = np.array(frame.to_ndarray().ravel(), np.int16)
    return samples.reshape(-1, 2) if frame.layout.nb_channels == 2 else samples
