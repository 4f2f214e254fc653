"""The types for a frame and a piece of sound, and the interface of every camera."""

from collections import deque
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Protocol, runtime_checkable

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.geometry.encoder_crop import NO_CROP, EncoderCrop
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.sensors import SensorSample, XrPose
from nreal_observer.devices.media.colour import rgb_of

USUAL_RATE = Fraction(30)
MAX_SIDE, MAX_PIXELS = 8192, 8192 * 4320  # 8K, either way up
MAX_SOUNDS = 500  # that wait to be taken: some ten seconds. The oldest are dropped, and become silence


@dataclass(frozen=True)
class CameraFrame:
    """One picture from a camera, with all that the camera knows about it."""

    pixels: Image | av.VideoFrame  # an RGB array, or a decoder's frame in its own format. Upright, with square pixels
    t_ns: int  # when it was captured
    view: str = ""  # names the device, lens and zoom; empty if their calibration is not worth remembering
    crop: EncoderCrop = NO_CROP  # what a phone's encoder cut from the lens's whole view
    lens: Lens | None = None  # only from a camera that measures its own
    sensors: tuple[SensorSample, ...] = ()  # the readings since the frame before
    xr_pose: XrPose | None = None  # only from a phone in a WebXR session, while it knows its place
    jpeg: bytes | None = None  # the picture as a webcam compressed it

    @property
    def size(self) -> tuple[int, int]:
        pixels = self.pixels
        return (
            (pixels.width, pixels.height) if isinstance(pixels, av.VideoFrame) else (pixels.shape[1], pixels.shape[0])
        )

    @cached_property
    def rgb(self) -> Image:
        """The pixels as 8-bit RGB, rows first. Another format is converted once, when this is first read."""
        return rgb_of(self.pixels, VideoReformatter()) if isinstance(self.pixels, av.VideoFrame) else self.pixels


@dataclass(frozen=True)
class Sound:
    """A short piece of sound."""

    samples: NDArray[np.int16]  # of the shape (count,) for mono, and (count, 2) for left and right
    rate: int
    t_ns: int  # of the first sample

    @property
    def is_stereo(self) -> bool:
        return self.samples.ndim == 2

    @property
    def end_ns(self) -> int:
        return self.t_ns + len(self.samples) * SECOND // self.rate


class CameraLostError(Exception):
    """A live camera stopped giving pictures. It may come back."""


class Camera(Protocol):
    """A source of frames: a webcam, a stream or a file."""

    name: str
    rate: Fraction  # frames a second, as the source declares it
    is_live: bool  # a file can wait for a slow reader; a live camera cannot

    def read(self) -> CameraFrame | None:
        """Waits for the next frame. Returns None at the end of a file."""

    def close(self) -> None: ...


@runtime_checkable
class SoundSource(Protocol):
    """A camera that may have sound too."""

    has_sound: bool
    is_stereo: bool

    def drain_sounds(self) -> list[Sound]:
        """Returns the sound that has come since the last call, on the frames' clock."""


def drained(sounds: deque[Sound]) -> list[Sound]:
    """Empties the queue, even while another thread adds to it."""
    return [sounds.popleft() for _ in range(len(sounds))]


def check_size(name: str, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise UserError(
            f"{name}: its {width}x{height} pictures are larger than 8K ({MAX_SIDE}x4320). Use a smaller size."
        )


def plausible_rate(*declared: Fraction | float | None) -> Fraction:
    """Returns the first believable rate. A source that does not know its rate reports 0, -1 or its time base."""
    for rate in declared:
        if rate and 1 <= rate <= 240:
            return Fraction(rate).limit_denominator(1001)
    return USUAL_RATE
